// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// A whole row is one scan.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2]
// CHECK-NEXT:  %y = mid.compute "c" "scan"(%x) : !mid.tensor<2x128xf16, grid [d0 2]
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.cumsum %x, axis = 1 {label = "c", plan = {parts = "1"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}

// -----

// Each part starts from the totals of the parts before it.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %[[OWN:\w+]] = mid.compute "c" "reduce"(%x) {function = "sum"} : !mid.tensor<2x2xf32, grid [d0 2 by 2, d1 2]
// CHECK-NEXT:  %[[ALL:\w+]] = mid.move "c" %[[OWN]] : !mid.tensor<2x2xf32, grid [d0 2 by 2, replica 2]
// CHECK-NEXT:  %y = mid.compute "c" "scan"(%x, %[[ALL]]) {starts = "0 64"}
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.cumsum %x, axis = 1 {label = "c", plan = {parts = "2"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}
