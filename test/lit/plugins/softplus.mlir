// RUN: ipu-opt %s --load-plugin=%examples/plugins/softplus.py --pass-pipeline='graph-to-mid{tiles=4},mid-print-outlines' | filecheck %s
// RUN: ipu run %s --load-plugin=%examples/plugins/softplus.py --tiles 4 --check
// RUN: not ipu-opt %s 2>&1 | filecheck %s --check-prefix=MISSING

// CHECK:   outline soft.elementwise.0: elementwise inputs [0] outputs [1] elements 512 ops 2
// CHECK:   mid.compute "soft" "pointwise"({{.*}}) {expression = "softplus.f16($0)"} absorbs [0]
// MISSING: error: {{.*}}example.softplus
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %n = graph.neg %x : tensor<8x64xf16>
  %y = example.softplus %n {label = "soft"} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
