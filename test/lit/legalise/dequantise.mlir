// RUN: ipu-opt %s -p graph-legalise | filecheck %s

// The kernel that widens weights gives only f16.
// CHECK: graph.constant [0, 4, 8, 12, 16, 20, 24, 28] : tensor<8xi32>
// CHECK: graph.shr {{.*}} : tensor<4x2x8xi32>
// CHECK: graph.mul {{.*}} : tensor<4x2x8xf32>
// CHECK-NOT: graph.dequantise
func.func @main() {
  %words = graph.parameter "w" : tensor<4x2xi32>
  %scale = graph.parameter "w.scale" : tensor<4x2xf32>
  %zero = graph.constant 8.0 : tensor<f32>
  %y = graph.dequantise %words, %scale, %zero, bits = 4 : tensor<4x16xf32>
  graph.output "y", %y
  func.return
}
