// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=16},graph-lower' | filecheck %s

// The codes and the norm's scale rest on the last six tiles, and the sums and squares gather on two hubs.
// CHECK-LABEL: func.func @main
// CHECK:      %[[W:\w+]] = mid.compute "widen" "dequantise"(%words, %scales) {bits = "8", zero = "128.0"} : !mid.tensor<2x8x96xf16, grid [d1 2 by 3, d2 3], grain [1, 4, 32], at 10>
// CHECK:      %[[SUMS:\w+]], %[[SQUARES:\w+]], %{{\w+}} = mid.compute "up" "matvec"(%{{\w+}}, %[[W]], %scale)
// CHECK-NEXT: mid.move "up" %[[SUMS]] : !mid.tensor<3x1x2x8xf32, grid [d3 2]
// CHECK-NEXT: mid.move "up" %[[SQUARES]] : !mid.tensor<3x2x1x1xf32, grid [d1 2]
// CHECK-NEXT: mid.compute "up" "sum_parts"({{.*}}) {activation = "silu", epsilon = "0.5", squares = "1", width = "96"}
func.func @main() {
  %x = graph.input "x" : tensor<1x96xf16>
  %words = graph.parameter "words" : tensor<2x8x24xi32>
  %scales = graph.parameter "scales" : tensor<2x8x3xf16>
  %zero = graph.constant 128.0 : tensor<f16>
  %scale = graph.parameter "scale" : tensor<96xf16>
  %w = graph.dequantise %words, %scales, %zero, bits = 8 {label = "widen", plan = {grid = "2x3"}} : tensor<2x8x96xf16>
  %y = graph.project %x, %w, %scale, normed, epsilon = 0.5, activation = "silu" {label = "up", plan = {grid = "2x3"}} : tensor<1x8xf16>
  graph.output "y", %y
  func.return
}

// -----

// Four parts of the cache merge in two levels.
// CHECK-LABEL: func.func @main
// CHECK:      %c = mid.state "c" : !mid.tensor<2x1x16x8xf16, grid [d2 4], at 1>
// CHECK:      %[[NEW:\w+]], %[[Q:\w+]] = mid.compute "a" "cache_write"(%c, {{.*}}) {size = "16"}
// CHECK-NEXT: %[[SCORES:\w+]] = mid.compute "a" "scores"(%[[Q]], %[[NEW]])
// CHECK-NEXT: mid.compute "a" "attend"(%[[SCORES]], %[[NEW]], {{.*}} : !mid.tensor<4x1x2x10xf32
// CHECK:      "merge_parts"{{.*}} : !mid.tensor<2x1x2x10xf32
// CHECK:      "merge_parts"{{.*}} : !mid.tensor<1x1x2x8xf16
// CHECK-NEXT: mid.assign "c" %c = %[[NEW]]
func.func @main() {
  %q = graph.input "q" : tensor<1x2x8xf16>
  %k = graph.input "k" : tensor<1x1x8xf16>
  %p = graph.input "p" : tensor<1xi32>
  %c = graph.state "c" : tensor<2x1x16x8xf16>
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, scale = 1.0 {label = "a", plan = {grid = "1x4", merge = "2"}} : tensor<1x2x8xf16>, tensor<2x1x16x8xf16>
  graph.assign "c", %d
  graph.output "y", %y
  func.return
}

// -----

// The look-up and the projection read one parameter, and the best logit is picked where the logits are.
// CHECK-LABEL: func.func @main
// CHECK:      %e = mid.parameter "embed" {{.*}} : !mid.tensor<1x128x16xf16, grid [d1 8]
// CHECK:      "gather"
// CHECK:      mid.compute "embed" "sum_parts"
// CHECK-NOT:  mid.parameter
// CHECK:      mid.compute "head" "matvec"(%{{\w+}}, %e)
// CHECK:      mid.compute "best" "pick"({{.*}} : !mid.tensor<8x1xf32, grid [d0 8]>, !mid.tensor<8x1xi32
// CHECK:      mid.compute "best" "pick"({{.*}} : !mid.tensor<1x1xf32, at 8>
func.func @main() {
  %e = graph.parameter "e" : tensor<128x16xf16>
  %i = graph.input "i" : tensor<1xi32>
  %h = graph.gather %e, %i, axis = 0 {label = "embed", plan = {lowering = "tied", table = "8x1"}} : tensor<1x16xf16>
  %l = graph.project %h, %e, wide {label = "head", plan = {grid = "8x1"}} : tensor<1x128xf32>
  %f = graph.reshape %l : tensor<128xf32>
  %v, %t = graph.top_k %f, count = 1 {label = "best", plan = {merge = "8"}} : tensor<1xf32>, tensor<1xi32>
  graph.output "t", %t
  func.return
}

// -----

// The updates go to all four parts of the table.
// CHECK-LABEL: func.func @main
// CHECK:      mid.move "s" %u : !mid.tensor<2x8xf16, grid [replica 4]
// CHECK-NEXT: mid.compute "s" "scatter"(%t, {{.*}}) {size = "64"} : !mid.tensor<64x8xf16, grid [d0 4]
func.func @main() {
  %t = graph.input "t" : tensor<64x8xf16>
  %i = graph.input "i" : tensor<2xi32>
  %u = graph.input "u" : tensor<2x8xf16>
  %y = graph.scatter %t, %i, %u, axis = 0 {label = "s", plan = {grid = "4x1"}} : tensor<64x8xf16>
  graph.output "y", %y
  func.return
}
