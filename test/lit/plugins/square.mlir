// RUN: ipu-opt %s --load-plugin=%examples/plugins/square.py --pass-pipeline='builtin.module(square-by-product)' | filecheck %s
// RUN: ipu-opt --load-plugin=%examples/plugins/square.py --list-passes | filecheck %s --check-prefix=LIST

// LIST:  square-by-product {{.*}}Turns squares into products.
// CHECK: %[[X:.+]] = graph.input "x"
// CHECK: %[[SQUARE:.+]] = graph.mul %[[X]], %[[X]]
// CHECK: graph.pow %[[SQUARE]]
func.func @main() {
  %x = graph.input "x" : tensor<8xf32>
  %two = graph.constant 2.0 : tensor<f32>
  %three = graph.constant 3.0 : tensor<f32>
  %square = graph.pow %x, %two : tensor<8xf32>
  %cube = graph.pow %square, %three : tensor<8xf32>
  graph.output "y", %cube
  func.return
}
