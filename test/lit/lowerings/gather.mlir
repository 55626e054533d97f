// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Each tile looks all indices up in its entries, and the answers, all zero but one, are summed.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %t = mid.parameter "g" {{.*}} : !mid.tensor<64x8xf16, grid [d1 2 by 2, d0 2]
// CHECK:       %[[FOUND:\w+]] = mid.compute "g" "gather"(%t, {{.*}}) {size = "64"} : !mid.tensor<6x8xf16, grid [d1 2 by 2, partial 2]
// CHECK-NEXT:  %[[OWN:\w+]] = mid.move "g" %[[FOUND]] partials 0
// CHECK-NEXT:  %[[REST:\w+]] = mid.move "g" %[[FOUND]] partials 1
// CHECK-NEXT:  %y = mid.compute "g" "pointwise"(%[[OWN]], %[[REST]]) {expression = "add_partials.f16($0, $1)"}
func.func @main() {
  %t = graph.parameter "t", seed = 1 : tensor<64x8xf16>
  %i = graph.input "i" : tensor<6xi32>
  %y = graph.gather %t, %i, axis = 0 {label = "g", plan = {grid = "1x2x2"}} : tensor<6x8xf16>
  graph.output "y", %y
  func.return
}
