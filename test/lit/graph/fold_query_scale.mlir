// RUN: ipu-opt %s --split-input-file --pass-pipeline=graph-fold-query-scale | filecheck %s

// CHECK:      graph.parameter "w", factor = 0.25
// CHECK:      graph.constant {{.*}}1.0, 2.0
// CHECK-NOT:  graph.mul
// CHECK:      graph.attention
func.func @main() {
  %x = graph.input "x" : tensor<1x1x4x2xf16>
  %w = graph.parameter "w" : tensor<2x2xf16>
  %b = graph.constant [4.0, 8.0] : tensor<2xf16>
  %c = graph.constant 0.25 : tensor<f16>
  %p = graph.gemm %x, %w : tensor<1x1x4x2xf16>
  %s = graph.add %p, %b : tensor<1x1x4x2xf16>
  %q = graph.mul %s, %c : tensor<1x1x4x2xf16>
  %y = graph.attention %q, %x, %x, scale = 1.0 : tensor<1x1x4x2xf16>
  graph.output "y", %y
  func.return
}

// -----

// The keys are the same projection, so they would be scaled too.
// CHECK:      graph.parameter "w" :
// CHECK:      graph.mul
func.func @main() {
  %x = graph.input "x" : tensor<1x1x4x2xf16>
  %w = graph.parameter "w" : tensor<2x2xf16>
  %c = graph.constant 0.25 : tensor<f16>
  %p = graph.gemm %x, %w : tensor<1x1x4x2xf16>
  %q = graph.mul %p, %c : tensor<1x1x4x2xf16>
  %y = graph.attention %q, %p, %x, scale = 1.0 : tensor<1x1x4x2xf16>
  graph.output "y", %y
  func.return
}
