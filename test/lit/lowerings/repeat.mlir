// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// The body's weights become one stacked parameter outside the loop, and a tensor that it only reads is passed in.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x"
// CHECK-NEXT:  %w = mid.parameter "p" <{{.*}}stacked{{.*}}stack 3>
// CHECK-NEXT:  %b = mid.input "b"
// CHECK-NEXT:  %y = mid.repeat "loop" 3 carried(%h = %x) invariant(%[[C:\w+]] = %b) stacked(%[[ROW:\w+]] = %w) {
// CHECK-NEXT:  %p = mid.compute "p" "pointwise"(%h, %[[ROW]])
// CHECK-NEXT:  %next = mid.compute "next" "pointwise"(%p, %[[C]])
// CHECK-NEXT:  mid.yield %next
func.func @main() {
  %x = graph.input "x" : tensor<8x128xf16>
  %b = graph.input "b" : tensor<8x128xf16>
  %w = graph.parameter "w", seed = 1 : tensor<3x8x128xf16>
  %y = graph.repeat 3 carried(%h = %x : tensor<8x128xf16>) invariant(%c = %b : tensor<8x128xf16>) stacked(%row = %w : tensor<8x128xf16>) attributes {label = "loop", plan = {carry = "rows"}} {
    %p = graph.mul %h, %row {label = "p", plan = {layout = "operand0"}} : tensor<8x128xf16>
    %next = graph.add %p, %c {label = "next", plan = {layout = "operand0", fuse = "no"}} : tensor<8x128xf16>
    graph.yield %next
  }
  graph.output "y", %y
  func.return
}
