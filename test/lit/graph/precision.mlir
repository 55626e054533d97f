// RUN: ipu-opt %s --pass-pipeline=graph-precision | filecheck %s --check-prefix=WRITTEN
// RUN: ipu-opt %s --pass-pipeline='configure{precision=f16},graph-precision,graph-canonicalise' | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='configure{precision=f8 pin=down:precision=f32},graph-precision,graph-calibrate' | filecheck %s --check-prefix=F8
// RUN: not ipu-opt %s --pass-pipeline='configure{pin=square:precision=f8},graph-precision' 2>&1 | filecheck %s --check-prefix=PIN
// RUN: not ipu-opt %s --pass-pipeline='graph-optimise{precision=f8 target=gc200}' 2>&1 | filecheck %s --check-prefix=TARGET
// RUN: not ipu-opt %s --pass-pipeline='configure{pin=dawn:precision=f32},graph-precision' 2>&1 | filecheck %s --check-prefix=TYPO

// TYPO: no op is labelled 'dawn'
// WRITTEN-NOT: f16

// The square and what follows it stay in f32, until tanh bounds it.
// CHECK: graph.input "x" : tensor<16x64xf16>
// CHECK: graph.parameter "w", seed = 1, std = 0.125 : tensor<64x64xf16>
// CHECK: {label = "up"} : tensor<16x64xf16>
// CHECK: {label = "square"} : tensor<16x64xf32>
// CHECK: graph.tanh %{{.+}} : tensor<16x64xf32>
// CHECK: graph.neg %{{.+}} : tensor<16x64xf16>

// F8: lhs_scale = {{-[0-9]}}, rhs_scale = {{-[0-9]}} {label = "up"} : tensor<16x64xf16>
// F8: graph.gemm %{{[^ ]+}}, %{{[^ ]+}} {label = "down", plan = {precision = "f32"}} : tensor<16x64xf32>

// PIN: error: only a GEMM or an attention can be pinned to f8
// TARGET: error: the target 'gc200' has no f8
func.func @main() {
  %x = graph.input "x" : tensor<16x64xf32>
  %w = graph.parameter "w", seed = 1, std = 0.125 : tensor<64x64xf32>
  %h = graph.gemm %x, %w {label = "up"} : tensor<16x64xf32>
  %square = graph.mul %h, %h {label = "square"} : tensor<16x64xf32>
  %bounded = graph.tanh %square : tensor<16x64xf32>
  %negated = graph.neg %bounded : tensor<16x64xf32>
  %y = graph.gemm %negated, %w {label = "down"} : tensor<16x64xf32>
  graph.output "y", %y
  func.return
}
