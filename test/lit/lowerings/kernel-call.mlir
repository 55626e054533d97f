// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// A kernel that is called by name gets whole tensors on one tile.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" <[2, 128]> : !mid.tensor<2x128xf16>
// CHECK-NEXT:  %y = mid.compute "k" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<2x128xf16>
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.kernel_call "pointwise", reads(%x), params = {expression = "neg.f16($0)"} {label = "k"} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}
