// RUN: ipu-opt %s --pass-pipeline='configure{tiles=8},graph-plan{explain=true}' | filecheck %s --check-prefix=PLAN
// RUN: ipu-opt %s --pass-pipeline='configure{tiles=8},graph-plan,graph-lower' | filecheck %s

// PLAN:      // x (graph.input): no choices
// PLAN:      // up (graph.gemm): about {{[0-9,]+}} cycles
// PLAN-NEXT: //   --pin 'up:{{.*}}grid=2x2x2,{{.*}}reduction=complete,result=2x1
// PLAN:      // act (graph.gelu)
// PLAN-NEXT: //   --pin 'act:fuse=auto,layout=operand0'
// PLAN-NEXT: //   not {{.*}} more cycles
// PLAN:      graph.gemm {{.*}} plan = {bands = "1", batch = "1", grain = "16", grid = "2x2x2", minor = "columns", orientation = "normal", pieces = "1", reduction = "complete", result = "2x1", route = "auto", weights = "standard"}

// The weights rest once, in shares, and the reduction is scattered over the tiles that made the partials.
// CHECK:      %[[X:.+]] = mid.move "up" {{.*}} : !mid.tensor<64x128xf16, grid [d0 2 by 4, d1 2 by 2, replica 2], order [d1 by 16, d0, d1], grain [1, 16]>
// CHECK-NEXT: %[[REST:.+]] = mid.parameter "up" {{.*}} grid [share 2 by 4, d0 2 by 2, d1 2], {{.*}} standard>
// CHECK-NEXT: %[[W:.+]] = mid.move "up" %[[REST]] : {{.*}} grid [replica 2 by 4, d0 2 by 2, d1 2], order [d1 by 16, d0 by 16, d1, d0], grain [16, 16], interleaved>
// CHECK-NEXT: %[[P:.+]] = mid.compute "up" "gemm"(%[[X]], %[[W]]) : {{.*}} grid [d0 2 by 4, partial 2 by 2, d1 2]
// CHECK-NEXT: %[[OWN:.+]] = mid.move "up" %[[P]] partials 0 : {{.*}} grid [d0 2 by 4, d1 2, d0 2 by 2]
// CHECK-NEXT: %[[OTHERS:.+]] = mid.move "up" %[[P]] partials 1 : {{.*}} stack 1>
// CHECK-NEXT: %[[SUM:.+]] = mid.compute "up" "pointwise"(%[[OWN]], %[[OTHERS]]) {expression = "add_partials.f16($0, $1)"}
// CHECK-NEXT: mid.compute "act" "pointwise"(%[[SUM]])
func.func @main() {
  %x = graph.input "x" : tensor<64x128xf16>
  %w = graph.parameter "w", seed = 1 : tensor<128x64xf16>
  %h = graph.gemm %x, %w {label = "up", plan = {grid = "2x2x2", result = "2x1", minor = "columns"}} : tensor<64x64xf16>
  %y = graph.gelu %h {label = "act"} : tensor<64x64xf16>
  graph.output "y", %y
  func.return
}
