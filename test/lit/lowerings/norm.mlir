// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Whole rows take one kernel, and the scale is on every tile.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2]
// CHECK-NEXT:  %s = mid.parameter "n" {{.*}} : !mid.tensor<1x128xf16, grid [replica 2]
// CHECK-NEXT:  %y = mid.compute "n" "norm"(%x, %s) {centred = "1", epsilon = "0.5"}
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %s = graph.parameter "s", seed = 1 : tensor<128xf16>
  %y = graph.layer_norm %x, %s, epsilon = 0.5 {label = "n", plan = {parts = "1"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}

// -----

// Tiles that share a row swap the statistics of their parts.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %s = mid.parameter "n" {{.*}} : !mid.tensor<1x128xf16, grid [replica 2 by 2, d1 2]
// CHECK-NEXT:  %[[OWN:\w+]] = mid.compute "n" "norm_statistics"(%x) {centred = "0", {{.*}}} : !mid.tensor<2x8xf32, grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %[[ALL:\w+]] = mid.move "n" %[[OWN]] : !mid.tensor<2x8xf32, grid [d0 2 by 2, replica 2]
// CHECK-NEXT:  %y = mid.compute "n" "norm_apply"(%x, %[[ALL]], %s)
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %s = graph.parameter "s", seed = 1 : tensor<128xf16>
  %y = graph.rms_norm %x, %s, epsilon = 0.5 {label = "n", plan = {parts = "2"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}
