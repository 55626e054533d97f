// RUN: ipu-opt %s --pass-pipeline=mid-outline-kernels | filecheck %s

// A chain of absorbed producers becomes one kernel. One that something else reads too stays, and is not absorbed.
// CHECK:      %x = mid.input "x"
// CHECK-NEXT: %c = mid.compute "c" "pointwise"(%x) {expression = "abs.f16(relu.f16(neg.f16($0)))"} :
// CHECK-NEXT: %d = mid.compute "d" "pointwise"(%c) {expression = "neg.f16($0)"} :
// CHECK-NEXT: mid.output "c" %c
func.func @main() {
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  %a = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  %b = mid.compute "b" "pointwise"(%a) {expression = "relu.f16($0)"} absorbs [0] : !mid.tensor<8x64xf16, grid [d0 2]>
  %c = mid.compute "c" "pointwise"(%b) {expression = "abs.f16($0)"} absorbs [0] : !mid.tensor<8x64xf16, grid [d0 2]>
  %d = mid.compute "d" "pointwise"(%c) {expression = "neg.f16($0)"} absorbs [0] : !mid.tensor<8x64xf16, grid [d0 2]>
  mid.output "c" %c
  mid.output "d" %d
  func.return
}
