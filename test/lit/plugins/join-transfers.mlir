// RUN: ipu-opt %s --load-plugin=%examples/plugins/join_transfers.py --pass-pipeline=join-transfers | filecheck %s

// The first three transfers are one run. The fourth leaves a gap, and the fifth is a multicast.
// CHECK:      low.exchange "e"(%a, %b)
// CHECK-NEXT:   [0, 0, 0, 0, 1, 1, 0, 6]
// CHECK-NEXT:   [1, 0, 0, 24, 1, 1, 32, 2]
// CHECK-NEXT:   [2, 0, 0, 32, 1, 1, 40, 2]
// CHECK-NEXT:   [2, 0, 0, 32, 2, 1, 40, 2]>
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0> any
  %b = low.buffer "b" 64 bytes on <1:3> any
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words)
    [0, 0, 0, 0, 1, 1, 0, 2]
    [1, 0, 0, 8, 1, 1, 8, 2]
    [2, 0, 0, 16, 1, 1, 16, 2]
    [3, 0, 0, 24, 1, 1, 32, 2]
    [4, 0, 0, 32, 1, 1, 40, 2]
    [4, 0, 0, 32, 2, 1, 40, 2]>
  func.return
}
