// RUN: ipu-opt %s --load-plugin=%S/Inputs/ways.py --pass-pipeline=graph-decompose,graph-lower-added | filecheck %s
// RUN: not ipu-opt %s --load-plugin=%S/Inputs/ways.py --pass-pipeline='compile{tiles=2}' 2>&1 | filecheck %s --check-prefix=LOST

// CHECK:      %a = graph.add %x, %x {label = "first"}
// CHECK-NEXT: %[[IN:\w+]] = builtin.unrealized_conversion_cast %a
// CHECK-NEXT: %b = mid.compute "second" "pointwise"(%[[IN]]) {expression = "mul.f16($0, 2.0)"}
// CHECK-NEXT: %[[OUT:\w+]] = builtin.unrealized_conversion_cast %b
// CHECK-NEXT: ways.lost %[[OUT]]

// LOST: ways.mlir:{{[0-9]+}}:3: error: 'third' cannot be lowered: no lowering is registered for ways.lost
// LOST: register_decomposition
// LOST: register_lowering
// LOST: register_pattern("graph-lower")
// LOST: register_pass(before="graph-plan")
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %a = ways.decomposed %x {label = "first"} : tensor<8x64xf16>
  %b = ways.matched %a {label = "second"} : tensor<8x64xf16>
  %c = ways.lost %b {label = "third"} : tensor<8x64xf16>
  graph.output "y", %c
  func.return
}
