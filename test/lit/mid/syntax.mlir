// RUN: ipu-opt %s | ipu-opt | filecheck %s
// RUN: ipu-opt %s --print-op-generic | ipu-opt | filecheck %s

// CHECK:      %x = mid.input "x" <[2, 4, 20] reshape [8, 20]> : !mid.tensor<8x20xf16, grid [d0 2 by 2, d1 2], order [d1 by 16, d0, d1], grain [1, 16], zeroed>
// CHECK-NEXT: %w = mid.parameter "scale" <kind = "seeded", dtype = "f16", shape = [3, 20], seed = 7> : !mid.tensor<20xf16, grid [share 2], grain [4], at 2, stack 3, standard>
// CHECK-NEXT: %t = mid.move "turn" %x<transpose [1, 0] pad [0, 0] [0, 8]>, %x<transpose [1, 0] pad [0, 8] [0, 0]> : !mid.tensor<20x16xf16, grid [replica 3]>
// CHECK-NEXT: %s = mid.input "s" <[]> : !mid.tensor<f32>
// CHECK-NEXT: %y = mid.repeat "loop" 3 carried(%h = %t) invariant(%k = %s) stacked(%e = %w) {
// CHECK-NEXT:   %n = mid.compute "negate" "pointwise"(%h) {expression = "neg.f16($0)"} absorbs [0] : !mid.tensor<20x16xf16, grid [replica 3]>
// CHECK-NEXT:   mid.checkpoint "negate" %n
// CHECK-NEXT:   mid.yield %n
// CHECK:      mid.output "y" %y<reshape [320]>
func.func @main() {
  %x = mid.input "x" <[2, 4, 20] reshape [8, 20]> : !mid.tensor<8x20xf16, grid [d0 2 by 2, d1 2], order [d1 by 16, d0, d1], grain [1, 16], zeroed>
  %w = mid.parameter "scale" <"['seeded','f16',[3,20],7,0,1]"> : !mid.tensor<20xf16, grid [share 2], grain [4], at 2, stack 3, standard>
  %t = mid.move "turn" %x<transpose [1, 0] pad [0, 0] [0, 8]>, %x<transpose [1, 0] pad [0, 8] [0, 0]> : !mid.tensor<20x16xf16, grid [replica 3]>
  %s = mid.input "s" <[]> : !mid.tensor<f32>
  %y = mid.repeat "loop" 3 carried(%h = %t) invariant(%k = %s) stacked(%e = %w) {
    %n = mid.compute "negate" "pointwise"(%h) {expression = "neg.f16($0)"} absorbs [0] : !mid.tensor<20x16xf16, grid [replica 3]>
    mid.checkpoint "negate" %n
    mid.yield %n
  }
  mid.output "y" %y<reshape [320]>
  func.return
}
