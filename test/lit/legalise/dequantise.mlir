// RUN: ipu-opt %s -p graph-legalise | filecheck %s

// CHECK: graph.constant [0, 4, 8, 12, 16, 20, 24, 28] : tensor<8xi32>
// CHECK: graph.shr {{.*}} : tensor<4x2x8xi32>
// CHECK: graph.mul {{.*}} : tensor<4x2x8xf16>
// CHECK-NOT: graph.dequantise
func.func @main() {
  %words = graph.parameter "w" : tensor<4x2xi32>
  %scale = graph.parameter "w.scale" : tensor<4x2xf16>
  %zero = graph.constant 8.0 : tensor<f16>
  %y = graph.dequantise %words, %scale, %zero, bits = 4 : tensor<4x16xf16>
  graph.output "y", %y
  func.return
}
