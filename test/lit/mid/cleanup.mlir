// RUN: ipu-opt %s --pass-pipeline='mid-canonicalise' | filecheck %s --check-prefix=CANON
// RUN: ipu-opt %s --pass-pipeline='mid-cse' | filecheck %s --check-prefix=CSE
// RUN: ipu-opt %s --pass-pipeline='mid-dce' | filecheck %s --check-prefix=DCE

// CANON:      %unused = mid.input
// CANON-NEXT: %turned = mid.move "turn" %x<reshape [4, 2, 16] transpose [1, 0, 2]>
// CANON-NEXT: %relayed = mid.move "relay" %turned
// CANON-NEXT: %a = mid.compute "a" "pointwise"(%x)

// CSE:      %a = mid.compute "a"
// CSE-NOT:  mid.compute "b"
// CSE:      mid.output "b" %a

// DCE:      %unused = mid.input
// DCE-NOT:  "dead"
func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  %unused = mid.input "unused" <[4]> : !mid.tensor<4xf16>
  %same = mid.move "same" %x : !mid.tensor<8x16xf16, grid [d0 2]>
  %alias = mid.move "alias" %x<reshape [4, 2, 16]> : !mid.tensor<4x2x16xf16, grid [d0 2]>
  %turned = mid.move "turn" %alias<transpose [1, 0, 2]> : !mid.tensor<2x4x16xf16, grid [d0 2]>
  %relayed = mid.move "relay" %turned : !mid.tensor<2x4x16xf16, grid [replica 4]>
  %a = mid.compute "a" "pointwise"(%same) {expression = "neg.f16($0)"} : !mid.tensor<8x16xf16, grid [d0 2]>
  %b = mid.compute "b" "pointwise"(%same) {expression = "neg.f16($0)"} : !mid.tensor<8x16xf16, grid [d0 2]>
  %dead = mid.compute "dead" "pointwise"(%b) {expression = "abs.f16($0)"} : !mid.tensor<8x16xf16, grid [d0 2]>
  mid.output "a" %a
  mid.output "b" %b
  mid.output "relayed" %relayed
  func.return
}
