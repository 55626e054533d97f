// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=1},graph-take-turns' | filecheck %s

// Eleven images go through in turns of four, the last of them padded.
// CHECK-LABEL: func.func @main
// CHECK:       graph.pad %x, low = [0, 0, 0], high = [1, 0, 0]
// CHECK:       %[[ALL:\w+]] = graph.repeat 3
// CHECK:       graph.conv {{.*}} : tensor<4x400x64xf16>
// CHECK:       graph.concat {{.*}} : tensor<12x64xf16>
// CHECK:       %[[Y:\w+]] = graph.slice %[[ALL]], starts = [0, 0] : tensor<11x64xf16>
// CHECK-NEXT:  graph.output "y", %[[Y]]
func.func @main() {
  %x = graph.input "x" : tensor<11x400x1xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x1x1xf16>
  %c = graph.conv %x, %w : tensor<11x400x64xf16>
  %y = graph.reduce "max", %c, axes = [1] : tensor<11x64xf16>
  graph.output "y", %y
  func.return
}

// -----

// A maximum over the batch mixes the images.
// CHECK-LABEL: func.func @main
// CHECK-NOT:   graph.repeat
func.func @main() {
  %x = graph.input "x" : tensor<11x400x1xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x1x1xf16>
  %c = graph.conv %x, %w : tensor<11x400x64xf16>
  %y = graph.reduce "max", %c, axes = [0, 1] : tensor<64xf16>
  graph.output "y", %y
  func.return
}
