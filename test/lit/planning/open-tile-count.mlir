// RUN: ipu-opt %s --pass-pipeline=graph-optimise -o %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: ipu-opt %t.mlir --pass-pipeline='graph-to-mid{tiles=2 effort=0}' | filecheck %s --check-prefix=MID

// An optimised graph says which graph it came from, and can still be planned for any number of tiles.
// CHECK-NOT: ipu.tiles
// CHECK:     ipu.source = "{{[0-9a-f]+}}"
// CHECK-NOT: ipu.tiles

// MID-NOT: ipu.source
// MID:     ipu.tiles = 2
// MID-NOT: ipu.source
// MID:     mid.compute {{.*}} grid [d0 2]
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %y = graph.neg %x {plan = {layout = "rows"}} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
