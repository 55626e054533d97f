// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Two blocks of four lines each take six with their halos, and two parts of the channels make partial sums.
// CHECK-LABEL: func.func @main
// CHECK:       %[[X:\w+]] = mid.move "c" {{.*}} : !mid.tensor<1x2x1x6x10x32xf16, grid [d1 2 by 2, d5 2]
// CHECK:       mid.compute "c" "conv"(%[[X]], {{.*}}) {depth = "16", dilations = "1x1", strides = "1x1"} : !mid.tensor<1x8x8x16xf16, grid [d1 2 by 2, partial 2]
// CHECK:       add_partials.f16
func.func @main() {
  %x = graph.input "x" : tensor<1x8x8x32xf16>
  %w = graph.parameter "w", seed = 1 : tensor<16x3x3x32xf16>
  %y = graph.conv %x, %w, low = [1, 1], high = [1, 1] {label = "c", plan = {pixels = "1x2x1", channels = "1x1x2", depth = "16", neighbours = "features", filters = "shared"}} : tensor<1x8x8x16xf16>
  graph.output "y", %y
  func.return
}

// -----

// Beyond the border, a maximum must see minus infinity in place of the move's zeros.
// CHECK-LABEL: func.func @main
// CHECK:       %[[X:\w+]] = mid.compute "p" "pointwise"{{.*}}select.f16($0, $1, -inf)
// CHECK-NEXT:  mid.compute "p" "pool"(%[[X]]) {dilations = "1", function = "max", sizes = "3", strides = "2"}
func.func @main() {
  %x = graph.input "x" : tensor<1x16x32xf16>
  %y = graph.pool "max", %x, strides = [2], low = [1], sizes = [3] {label = "p", plan = {pixels = "1x2", channels = "2"}} : tensor<1x8x32xf16>
  graph.output "y", %y
  func.return
}
