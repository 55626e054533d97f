// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Whole rows: exponentials and their statistics, and then the division.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" {{.*}}grid [d0 2]
// CHECK-NEXT:  %[[P:\w+]], %[[STATS:\w+]] = mid.compute "s" "softmax"(%x) {scale = "1.0"} : {{.*}}, !mid.tensor<2x2xf32, grid [d0 2]
// CHECK:       %y = mid.compute "s" {{.*}}(%[[P]], {{.*}}) {{.*}}: !mid.tensor<2x128xf16, grid [d0 2]
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.softmax %x, axis = 1 {label = "s", plan = {parts = "1"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}

// -----

// Shared rows: the maximum and the sum are each reduced across tiles, and sent back.
// CHECK-LABEL: func.func @main
// CHECK:       "reduce"(%x) {function = "max"} : !mid.tensor<2x2xf32, grid [d0 2 by 2, d1 2]
// CHECK:       %[[PEAK:\w+]] = mid.move "s" {{.*}} : !mid.tensor<2x1xf32, grid [d0 2 by 2, replica 2]
// CHECK-NEXT:  %[[P:\w+]] = mid.compute "s" "pointwise"(%x, %[[PEAK]]) {expression = "exp.f16(sub.f32($0, max.f32($1, -3e+38)))"}
// CHECK-NEXT:  "reduce"(%[[P]]) {function = "sum"}
// CHECK:       %[[SCALE:\w+]] = mid.compute "s" "pointwise"({{.*}}) {expression = "reciprocal.f32(max.f32($0, 1.0))"}
// CHECK-NEXT:  %y = mid.compute "s" "pointwise"(%[[P]], %[[SCALE]]) {expression = "mul.f16($0, $1)"}
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %y = graph.softmax %x, axis = 1 {label = "s", plan = {parts = "2"}} : tensor<2x128xf16>
  graph.output "y", %y
  func.return
}
