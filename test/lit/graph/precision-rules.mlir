// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{precision=f16},graph-precision' | filecheck %s

// An angle keeps its digits from the input on.
// CHECK: graph.input "steps" : tensor<4xf32>
// CHECK: graph.sin %{{.+}} : tensor<4xf32>
// CHECK: graph.neg %{{.+}} : tensor<4xf16>
func.func @main() {
  %x = graph.input "steps" : tensor<4xf32>
  %wave = graph.sin %x : tensor<4xf32>
  %y = graph.neg %wave : tensor<4xf32>
  graph.output "y", %y
  func.return
}

// -----

// f16 may choose an infinity, but not compute with one, even where the graph is written in f16.
// CHECK: graph.select %{{.+}} : tensor<4xf16>
// CHECK: graph.add %{{.+}} : tensor<4xf32>
// CHECK: graph.softmax %{{.+}} : tensor<4xf16>
func.func @main() {
  %x = graph.input "scores" : tensor<4xf16>
  %keep = graph.input "keep" : tensor<4xi1>
  %fill = graph.constant -inf : tensor<f16>
  %masked = graph.select %keep, %x, %fill : tensor<4xf16>
  %biased = graph.add %masked, %x : tensor<4xf16>
  %y = graph.softmax %biased, axis = 0 : tensor<4xf16>
  graph.output "y", %y
  func.return
}

// -----

// CHECK: graph.gemm %{{.+}} : tensor<4x4xf32>
func.func @main() {
  %x = graph.input "x" : tensor<4x4xf32>
  %w = graph.parameter "tiny", seed = 1, std = 1.0e-8 : tensor<4x4xf32>
  %y = graph.gemm %x, %w : tensor<4x4xf32>
  graph.output "y", %y
  func.return
}
