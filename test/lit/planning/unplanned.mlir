// RUN: ipu-opt %s --pass-pipeline='graph-lower' --split-input-file --verify-diagnostics

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{the plan of 'up' lacks result, orientation}}
  %y = graph.gemm %x, %w {label = "up", plan = {grid = "1x1x1"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}
