// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// The reduced axis becomes the row, by a transposition that the host does.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" <[2, 128] transpose [1, 0]> : !mid.tensor<128x2xf16, grid [d0 4]
// CHECK-NEXT:  %y = mid.compute "r" "reduce"(%x) {factor = "1.0", function = "max"} : !mid.tensor<128x1xf16
// CHECK-NEXT:  mid.output "y" %y<reshape [128]>
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.reduce "max", %x, axes = [0] {label = "r", plan = {parts = "1"}} : tensor<128xf16>
  graph.output "y", %y
  func.return
}

// -----

// Parts are summed in f32, gathered, and summed again with the mean's factor.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %[[OWN:\w+]] = mid.compute "r" "reduce"(%x) {function = "sum"} : !mid.tensor<2x2xf32, grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %[[ALL:\w+]] = mid.move "r" %[[OWN]] : !mid.tensor<2x2xf32, grid [d0 2 by 2]
// CHECK-NEXT:  %y = mid.compute "r" "reduce"(%[[ALL]]) {factor = "0.0078125", function = "sum"} : !mid.tensor<2x1xf16
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.reduce "mean", %x, axes = [1] {label = "r", plan = {parts = "2"}} : tensor<2xf16>
  graph.output "y", %y
  func.return
}
