// RUN: ipu-opt %s --load-plugin=%examples/plugins/hardswish.py --pass-pipeline='configure{tiles=2},lower-hardswish' | filecheck %s
// RUN: ipu-opt %s --load-plugin=%examples/plugins/hardswish.py --pass-pipeline='graph-to-mid{tiles=2 effort=0}' | filecheck %s --check-prefix=MID
// RUN: ipu run %s --load-plugin=%examples/plugins/hardswish.py --tiles 2 --effort 0 --check

// By itself, the pass lowers its op and leaves casts at the borders.
// CHECK:      %n = graph.neg
// CHECK-NEXT: %[[IN:\w+]] = builtin.unrealized_conversion_cast %n : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d0 2]
// CHECK-NEXT: %y = mid.compute "act" "pointwise"(%[[IN]]) {expression = "mul.f16($0, min.f16(
// CHECK-NEXT: %[[OUT:\w+]] = builtin.unrealized_conversion_cast %y
// CHECK-NEXT: graph.output "y", %[[OUT]]

// In the default pipeline, the planner puts the neighbour where the op reads it.
// MID:      %n = mid.compute {{.*}}neg.f16($0)
// MID-NEXT: %y = mid.compute "act" "pointwise"(%n)
// MID-NEXT: mid.output "y" %y
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %n = graph.neg %x : tensor<8x64xf16>
  %y = example.hardswish %n {label = "act"} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
