// RUN: ipu-opt %s --split-input-file --pass-pipeline='graph-expand-windows' | filecheck %s

// An ordinary convolution and pool stay.
// CHECK-LABEL: func.func @main
// CHECK:       graph.conv %x, %w, low = [1]
// CHECK-NEXT:  graph.pool "max"
func.func @main() {
  %x = graph.input "x" : tensor<1x8x4xf16>
  %w = graph.parameter "w", seed = 1 : tensor<16x3x4xf16>
  %c = graph.conv %x, %w, low = [1] : tensor<1x7x16xf16>
  %y = graph.pool "max", %c, sizes = [2] : tensor<1x6x16xf16>
  graph.output "y", %y
  func.return
}

// -----

// Patches of an image are a GEMM, which takes the label.
// CHECK-LABEL: func.func @main
// CHECK-NOT:   graph.conv
// CHECK:       graph.gemm {{.*}} {label = "patches"} : tensor<1x4x16xf16>
func.func @main() {
  %x = graph.input "x" : tensor<1x8x8x3xf16>
  %w = graph.parameter "w", seed = 1 : tensor<16x4x4x3xf16>
  %y = graph.conv %x, %w, strides = [4, 4] {label = "patches"} : tensor<1x2x2x16xf16>
  graph.output "y", %y
  func.return
}

// -----

// A plan with a GEMM's or a reduction's keys asks for the unfolded form.
// CHECK-LABEL: func.func @main
// CHECK:       graph.window
// CHECK:       graph.gemm {{.*}} {plan = {grid = "1x1x1"}}
// CHECK:       graph.reduce "sum", {{.*}} {plan = {parts = "1"}}
func.func @main() {
  %x = graph.input "x" : tensor<1x8x4xf16>
  %w = graph.parameter "w", seed = 1 : tensor<16x3x4xf16>
  %c = graph.conv %x, %w {plan = {grid = "1x1x1"}} : tensor<1x6x16xf16>
  %y = graph.pool "sum", %c, sizes = [2] {plan = {parts = "1"}} : tensor<1x5x16xf16>
  graph.output "y", %y
  func.return
}

// -----

// Each of the two phases of a transposed convolution gets 16 features, and half of the taps.
// CHECK-LABEL: func.func @main
// CHECK:       %[[W:\w+]] = graph.slice {{.*}} steps = [1, -1, 1] : tensor<32x2x4xf16>
// CHECK-NEXT:  graph.conv %x, %[[W]], low = [1], high = [1] : tensor<1x9x32xf16>
// CHECK:       graph.concat {{.*}} : tensor<1x9x2x16xf16>
func.func @main() {
  %x = graph.input "x" : tensor<1x8x4xf16>
  %w = graph.parameter "w", seed = 1 : tensor<16x4x4xf16>
  %y = graph.conv %x, %w, strides = [2], low = [1], high = [1], transposed : tensor<1x16x16xf16>
  graph.output "y", %y
  func.return
}
