// RUN: ipu-opt %s --pass-pipeline='graph-to-mid{tiles=2},mid-to-low,tile-outline' | ipu-opt | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='graph-to-mid{tiles=2},mid-to-low,tile-outline,tile-split-workers,tile-select,tile-order,tile-pipeline,tile-allocate,tile-bundle,tile-emit' | filecheck %s --check-prefix=WORDS

// A fused chain loads each input once, and stores once.

// CHECK:      tile.kernel "pointwise_loop_{{.+}}" {
// CHECK:        scf.for
// CHECK-NEXT:     %[[X:.+]] = tile.load
// CHECK-NEXT:     %[[Y:.+]] = tile.load
// CHECK-NEXT:     %[[SUM:.+]] = arith.addf %[[X]], %[[Y]] : vector<4xf16>
// CHECK-NEXT:     %[[TANH:.+]] = math.tanh %[[SUM]]
// CHECK-NEXT:     %[[PRODUCT:.+]] = arith.mulf %[[TANH]], %[[X]]
// CHECK-NEXT:     tile.store %[[PRODUCT]]
// CHECK-NEXT:   } {tile.shared = 6 : i32}
// CHECK-NOT:  tile.kernel

// WORDS: tile.word "{{.+}}" "rpt $m{{[0-9]+}}, 3"
// WORDS: "f16v2tanh
// WORDS: tile.word "43f04000" "exitz $m15"
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %y = graph.input "y" : tensor<8x64xf16>
  %sum = graph.add %x, %y : tensor<8x64xf16>
  %tanh = graph.tanh %sum : tensor<8x64xf16>
  %z = graph.mul %tanh, %x : tensor<8x64xf16>
  graph.output "z", %z
  func.return
}
