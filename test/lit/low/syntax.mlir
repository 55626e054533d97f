// RUN: ipu-opt %s | ipu-opt --print-op-generic | ipu-opt | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='print-tile{tile=1}' | filecheck %s --check-prefix=TILE
// RUN: not ipu-opt %s --pass-pipeline='print-tile{tile=1472}' 2>&1 | filecheck %s --check-prefix=BEYOND

// CHECK:      %x = low.buffer "x" 16 bytes on <0:3, 7> any
// CHECK:      low.bind %x input "x" on <1, 0> layout <[]>
// CHECK:      low.fill "clear" %y <(tile, offset, bytes)
// CHECK-NEXT:   [0, 0, 8]
// CHECK-NEXT:   [1, 8, 8]>
// CHECK:      low.repeat 4 {
// CHECK-NEXT:   %slice = low.step %w stride 16
// CHECK-NEXT:   low.exchange "fetch"(%slice, %y) <
// CHECK:        low.call "negate" %y = <kernel = "pointwise", {{.*}}>(%y) <(tile, variant) [1, 0]>
// CHECK:      low.copy "pick" %x = %y itemsize 4 <
// CHECK:      low.checkpoint %x "pick" on <0> layout <[]>

// TILE:      // tile 1
// TILE-NEXT: // buffer x: 16 bytes
// TILE-NEXT: // buffer y: 16 bytes
// TILE-NEXT: // input x: slice 0 in x
// TILE-NEXT: // clear: compute, 108 cycles
// TILE-NEXT: //   zero 8 bytes of y+8
// TILE-NEXT: // repeat 4 times:
// TILE-NEXT: //   fetch: exchange
// TILE-NEXT: //     receive 4 words into y+0 from tile 7
// TILE-NEXT: //   negate: compute, {{[0-9]+}} cycles
// TILE-NEXT: //     y = pointwise(y, variant=0)
// TILE-NEXT: // pick: compute, {{[0-9]+}} cycles
// TILE-NEXT: //   copy 2 x 4 bytes from y+0 to x+4
// TILE-NEXT: // pick: checkpoint

// BEYOND: tile must be from 0 to 1471, got 1472
func.func @main() {
  %x = low.buffer "x" 16 bytes on <0, 1, 2, 7> any
  %y = low.buffer "y" 16 bytes on <0:2> interleaved
  %w = low.buffer "w" 64 bytes on <7> standard
  low.bind %x input "x" on <1, 0> layout <[]>
  low.fill "clear" %y <(tile, offset, bytes) [0, 0, 8] [1, 8, 8]>
  low.repeat 4 {
    %slice = low.step %w stride 16
    low.exchange "fetch"(%slice, %y) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words)
      [0, 7, 0, 0, 0, 1, 0, 4]
      [0, 7, 0, 0, 1, 1, 0, 4]>
    low.call "negate" %y = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%y) <(tile, variant) [1, 0]>
  }
  low.copy "pick" %x = %y itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3)
    [1, 0, 4, 2, 8, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.checkpoint %x "pick" on <0> layout <[]>
  func.return
}
