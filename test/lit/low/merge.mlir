// RUN: ipu-opt %s --split-input-file --pass-pipeline=low-merge-phases | filecheck %s

// The later move goes up with the fill that it needs, past a call that it does not need.
// CHECK-LABEL: func.func @main
// CHECK:      low.fill "second" %d
// CHECK-NEXT: low.exchange "first + second"(%a, %b, %c, %d)
// CHECK-NEXT:   [0, 0, 0, 0, 1, 1, 0, 4]
// CHECK-NEXT:   [1, 1, 2, 0, 0, 3, 0, 4]>
// CHECK-NEXT: low.call "first" %b
// CHECK-NOT:  low.exchange
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  %d = low.buffer "d" 16 bytes on <0:2> any
  low.exchange "first"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "first" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.fill "second" %d <(tile, offset, bytes) [0, 0, 8]>
  low.exchange "second"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 1, 0, 0, 0, 1, 0, 4]>
  func.return
}

// -----

// The later move sends what was computed from the earlier.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "first"(
// CHECK: low.call
// CHECK: low.exchange "second"(
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  %d = low.buffer "d" 16 bytes on <0:2> any
  low.exchange "first"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "first" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.exchange "second"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 1, 0, 0, 0, 1, 0, 4]>
  func.return
}

// -----

// The later move overwrites what a step in between still reads.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "first"(
// CHECK: low.copy
// CHECK: low.exchange "second"(
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  %d = low.buffer "d" 16 bytes on <0:2> any
  low.exchange "first"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.copy "first" %b = %d itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 1, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.exchange "second"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 1, 0, 0, 0, 1, 0, 4]>
  func.return
}

// -----

// Together, the four buffers would not fit.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "first"(
// CHECK: low.exchange "second"(
func.func @main() {
  %a = low.buffer "a" 200000 bytes on <0:2> any
  %b = low.buffer "b" 200000 bytes on <0:2> any
  %c = low.buffer "c" 200000 bytes on <0:2> any
  %d = low.buffer "d" 200000 bytes on <0:2> any
  low.exchange "first"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.exchange "second"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 1, 0, 0, 0, 1, 0, 4]>
  func.return
}

// -----

// Equal messages become one multicast, except to a tile that would have to store it twice.
// CHECK-LABEL: func.func @main
// CHECK:      low.exchange "first + second"(%a, %b, %c)
// CHECK-NEXT:   [0, 0, 0, 0, 1, 1, 0, 4]
// CHECK-NEXT:   [0, 0, 0, 0, 2, 2, 0, 4]
// CHECK-NEXT:   [1, 0, 0, 0, 1, 2, 0, 4]>
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  %b = low.buffer "b" 16 bytes on <1> any
  %c = low.buffer "c" 16 bytes on <1:3> any
  low.exchange "first"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.exchange "second"(%a, %c) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4] [0, 0, 0, 0, 2, 1, 0, 4]>
  func.return
}
