// RUN: ipu-opt %s | filecheck %s
// RUN: ipu-opt %s --print-op-generic | ipu-opt | filecheck %s

func.func @main() {
  // CHECK: %x = graph.input "x" : tensor<2x4x8xf16>
  %x = graph.input "x" : tensor<2x4x8xf16>
  %ids = graph.input "ids" : tensor<3xi32>
  // CHECK: graph.parameter "w", seed = 1, mean = -1.5, std = 1.0e-07 : tensor<8x8xf16>
  %w = graph.parameter "w", std = 1.0e-7, seed = 1, mean = -1.5 : tensor<8x8xf16>
  // CHECK: graph.constant [0.0, -0.0, -inf, nan] : tensor<4xf16>
  %mask = graph.constant [0, -0.0, -inf, nan] : tensor<4xf16>
  // CHECK: graph.constant -inf : tensor<8xf16>
  %splat = graph.constant -inf : tensor<8xf16>
  // CHECK: graph.constant [true, false] : tensor<2xi1>
  %flags = graph.constant "0x0100" : tensor<2xi1>
  // CHECK: graph.gemm %x, %w, transpose_rhs, lhs_scale = -4, rhs_scale = 0 {label = "up", plan = {grid = "1x2x1"}} : tensor<2x4x8xf16>
  %h = graph.gemm %x, %w, transpose_rhs, lhs_scale = -4, rhs_scale = 0 {plan = {grid = "1x2x1"}, label = "up"} : tensor<2x4x8xf16>
  // CHECK: graph.compare "lt", %h, %splat : tensor<2x4x8xi1>
  %less = graph.compare "lt", %h, %splat : tensor<2x4x8xi1>
  // CHECK: graph.gelu %h, exact : tensor<2x4x8xf16>
  %gelu = graph.gelu %h, exact : tensor<2x4x8xf16>
  // CHECK: graph.reduce "mean", %h, axes = [0, 2], keepdims : tensor<1x4x1xf16>
  %mean = graph.reduce "mean", %h, axes = [0, 2], keepdims : tensor<1x4x1xf16>
  // CHECK: graph.slice %w, starts = [7, 0], steps = [-2, 1] : tensor<4x8xf16>
  %slice = graph.slice %w, starts = [7, 0], steps = [-2, 1] : tensor<4x8xf16>
  // CHECK: graph.window %w, axes = [1], sizes = [3], strides = [2], dilations = [1] : tensor<8x3x3xf16>
  %window = graph.window %w, axes = [1], sizes = [3], strides = [2], dilations = [1] : tensor<8x3x3xf16>
  // CHECK: graph.gather %w, %ids, axis = 0 : tensor<3x8xf16>
  %rows = graph.gather %w, %ids, axis = 0 : tensor<3x8xf16>
  %q = graph.reshape %x : tensor<1x2x4x8xf16>
  // CHECK: graph.attention %q, %q, %q, %mask, scale = 0.25, causal : tensor<1x2x4x8xf16>
  %a = graph.attention %q, %q, %q, %mask, scale = 0.25, causal : tensor<1x2x4x8xf16>
  // CHECK: graph.kernel_call "axpy", reads(%x, %h), aliases = [1], params = {a = "2"} : tensor<2x4x8xf16>
  %k = graph.kernel_call "axpy", reads(%x, %h), aliases = [1], params = {a = "2"} : tensor<2x4x8xf16>
  // CHECK:      graph.repeat 8 carried(%c = %x : tensor<2x4x8xf16>) invariant(%s = %splat : tensor<8xf16>) stacked(%b = %w : tensor<8xf16>) attributes {label = "loop"} {
  // CHECK-NEXT:   %n = graph.layer_norm %c, %s, %b, epsilon = 1.0e-12 : tensor<2x4x8xf16>
  // CHECK-NEXT:   graph.yield %n
  %y = graph.repeat 8 carried(%c = %x : tensor<2x4x8xf16>) invariant(%s = %splat : tensor<8xf16>) stacked(%b = %w : tensor<8xf16>) attributes {label = "loop"} {
    %n = graph.layer_norm %c, %s, %b, epsilon = 1.0e-12 : tensor<2x4x8xf16>
    graph.yield %n
  }
  // CHECK: graph.output "y", %y
  graph.output "y", %y
  func.return
}
