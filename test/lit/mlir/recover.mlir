// RUN: ipu-opt %s --split-input-file --graph-optimise | filecheck %s

// Two query heads share a key head, and the values come first in their product.
// CHECK:     graph.attention {{.*}}causal{{.*}} : tensor<2x2x4x16xf32>
// CHECK-NOT: graph.gemm
!q = tensor<2x4x1x2x16xf32>
!k = tensor<2x4x1x16xf32>
!s = tensor<2x1x4x2x4xf32>
!r = tensor<2x1x4x2xf32>
func.func @main(%q: !q, %k: !k, %v: !k) -> tensor<2x1x16x4x2xf32> {
  %s = stablehlo.dot_general %q, %k, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3] : (!q, !k) -> !s
  %rows = stablehlo.iota dim = 2 : tensor<2x1x4x2x4xi32>
  %columns = stablehlo.iota dim = 4 : tensor<2x1x4x2x4xi32>
  %seen = stablehlo.compare GE, %rows, %columns : (tensor<2x1x4x2x4xi32>, tensor<2x1x4x2x4xi32>) -> tensor<2x1x4x2x4xi1>
  %hidden = stablehlo.constant dense<-1.0e9> : !s
  %m = stablehlo.select %seen, %s, %hidden : tensor<2x1x4x2x4xi1>, !s
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %peak = stablehlo.reduce(%m init: %low) applies stablehlo.maximum across dimensions = [4] : (!s, tensor<f32>) -> !r
  %peaks = stablehlo.broadcast_in_dim %peak, dims = [0, 1, 2, 3] : (!r) -> !s
  %d = stablehlo.subtract %m, %peaks : !s
  %e = stablehlo.exponential %d : !s
  %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [4] : (!s, tensor<f32>) -> !r
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 1, 2, 3] : (!r) -> !s
  %p = stablehlo.divide %e, %sums : !s
  %y = stablehlo.dot_general %v, %p, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [4] : (!k, !s) -> tensor<2x1x16x4x2xf32>
  return %y : tensor<2x1x16x4x2xf32>
}

// -----

// GELU's constant, as bf16 rounds it.
// CHECK: graph.gelu %x, exact
!t = tensor<8xbf16>
func.func @main(%x: !t) -> !t {
  %half = stablehlo.constant dense<0.5> : !t
  %root = stablehlo.constant dense<7.070310e-01> : !t
  %a = stablehlo.multiply %half, %x : !t
  %n = stablehlo.negate %x : !t
  %b = stablehlo.multiply %n, %root : !t
  %c = chlo.erfc %b : !t -> !t
  %y = stablehlo.multiply %a, %c : !t
  return %y : !t
}

// -----

// A variance that is clamped at zero, and a softmax of f16 that sums in f32.
// CHECK: graph.layer_norm %x
// CHECK: graph.softmax
func.func @main(%x: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %mean = graph.reduce "mean", %x, axes = [1], keepdims : tensor<4x1xf16>
  %xx = graph.mul %x, %x : tensor<4x8xf16>
  %second = graph.reduce "mean", %xx, axes = [1], keepdims : tensor<4x1xf16>
  %mm = graph.mul %mean, %mean : tensor<4x1xf16>
  %difference = graph.sub %second, %mm : tensor<4x1xf16>
  %variance = graph.relu %difference : tensor<4x1xf16>
  %epsilon = graph.constant 1e-03 : tensor<f16>
  %safe = graph.add %variance, %epsilon : tensor<4x1xf16>
  %inverse = graph.rsqrt %safe : tensor<4x1xf16>
  %centred = graph.sub %x, %mean : tensor<4x8xf16>
  %n = graph.mul %centred, %inverse : tensor<4x8xf16>
  %peak = graph.reduce "max", %n, axes = [1], keepdims : tensor<4x1xf16>
  %d = graph.sub %n, %peak : tensor<4x8xf16>
  %e = graph.exp %d : tensor<4x8xf16>
  %wide = graph.cast %e : tensor<4x8xf32>
  %sum = graph.reduce "sum", %wide, axes = [1], keepdims : tensor<4x1xf32>
  %narrow = graph.cast %sum : tensor<4x1xf16>
  %y = graph.div %e, %narrow : tensor<4x8xf16>
  return %y : tensor<4x8xf16>
}
