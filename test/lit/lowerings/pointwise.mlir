// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// A number joins the expression, and a row that is broadcast is held once on each tile.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 4]
// CHECK-NEXT:  %a = mid.compute "scale" "pointwise"(%x) {expression = "mul.f16($0, 2.0)"}
// CHECK-NEXT:  %s = mid.parameter "bias" {{.*}} : !mid.tensor<1x128xf16, grid [replica 4]
// CHECK-NEXT:  %y = mid.compute "bias" "pointwise"(%a, %s) {expression = "add.f16($0, $1)"} absorbs [0]
func.func @main() {
  %x = graph.input "x" : tensor<8x128xf16>
  %s = graph.parameter "s", seed = 1 : tensor<128xf16>
  %two = graph.constant 2.0 : tensor<f16>
  %a = graph.mul %x, %two {label = "scale", plan = {layout = "rows"}} : tensor<8x128xf16>
  %y = graph.add %a, %s {label = "bias", plan = {layout = "operand0", fuse = "yes"}} : tensor<8x128xf16>
  graph.output "y", %y
  func.return
}
