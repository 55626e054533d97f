// RUN: ipu-opt %s --pass-pipeline='configure{tiles=8},graph-plan' --split-input-file --verify-diagnostics

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{it needs 32 tiles, and there are 8}}
  %y = graph.gemm %x, %w {label = "up", plan = {grid = "4x2x4"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{3 parts of 32 in multiples of 16 leave one part empty}}
  %y = graph.gemm %x, %w {label = "up", plan = {grid = "1x3x1"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{grid=2x2 must be 3 positive numbers joined by x}}
  %y = graph.gemm %x, %w {label = "up", plan = {grid = "2x2"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{a result of 4x1 needs more tiles than the 2 that make partials}}
  %y = graph.gemm %x, %w {label = "up", plan = {grid = "1x1x2", result = "4x1"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{must be complete, streamed, batched:N or rotated:N}}
  %y = graph.gemm %x, %w {label = "up", plan = {reduction = "batched:0"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{orientation=sideways must be one of normal, swapped}}
  %y = graph.gemm %x, %w {label = "up", plan = {orientation = "sideways"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{graph.gemm has no plan key 'colour'}}
  %y = graph.gemm %x, %w {label = "up", plan = {colour = "red"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x32xf16>
  // expected-error @+1 {{lowering=magic must be one of}}
  %y = graph.gemm %x, %w {label = "up", plan = {lowering = "magic"}} : tensor<8x32xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  // expected-error @+1 {{operand0 is not on tiles as a whole}}
  %y = graph.neg %x {plan = {layout = "operand0"}} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
