// RUN: ipu-opt %s --pass-pipeline=graph-roll-layers | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='configure{pin=second:grid=1x1x1},graph-roll-layers' | filecheck %s --check-prefix=PINNED

// The gate is made inside the first layer, but every layer shares it.
// CHECK:      %gate = graph.tanh %m
// CHECK:      %[[W:.+]] = graph.concat {{.*}} : tensor<3x8x8xf16>
// CHECK-NEXT: %[[Y:.+]] = graph.repeat 3 carried(%[[H:.+]] = %x : tensor<4x8xf16>) invariant(%[[G:.+]] = %gate : tensor<8xf16>) stacked(%[[ROW:.+]] = %[[W]] : tensor<8x8xf16>)
// CHECK-SAME:   attributes {layers = ["first to graph.mul", "second to graph.mul", "graph.gemm to graph.mul"]} {
// CHECK-NEXT:   %[[A:.+]] = graph.gemm %[[H]], %[[ROW]] {label = "first"}
// CHECK-NEXT:   %[[B:.+]] = graph.mul %[[A]], %[[G]]
// CHECK-NEXT:   graph.yield %[[B]]
// CHECK-NEXT: }
// CHECK-NEXT: graph.output "y", %[[Y]]

// PINNED: {label = "second"}
func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %m = graph.input "m" : tensor<8xf16>
  %u = graph.parameter "u" : tensor<8x8xf16>
  %a = graph.gemm %x, %u {label = "first"} : tensor<4x8xf16>
  %gate = graph.tanh %m : tensor<8xf16>
  %b = graph.mul %a, %gate : tensor<4x8xf16>
  %v = graph.parameter "v" : tensor<8x8xf16>
  %c = graph.gemm %b, %v {label = "second"} : tensor<4x8xf16>
  %d = graph.mul %c, %gate : tensor<4x8xf16>
  %w = graph.parameter "w" : tensor<8x8xf16>
  %e = graph.gemm %d, %w : tensor<4x8xf16>
  %y = graph.mul %e, %gate : tensor<4x8xf16>
  graph.output "y", %y
  func.return
}
