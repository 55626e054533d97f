// RUN: ipu-opt %s --split-input-file --pass-pipeline=low-pack-phases | filecheck %s

// The second section moves to tiles 2 and 3, in its buffers, its binding and its tables.
// CHECK-LABEL: func.func @main
// CHECK:      %b = low.buffer "b" 16 bytes on <0:2>
// CHECK-NEXT: %c = low.buffer "c" 16 bytes on <2:4>
// CHECK-NEXT: %d = low.buffer "d" 16 bytes on <2:4>
// CHECK-NEXT: low.bind %d output "y" on <3, 2>
// CHECK-NEXT: low.exchange "p + q"
// CHECK-NEXT:   [0, 0, 0, 0, 1, 1, 0, 4]
// CHECK-NEXT:   [1, 2, 2, 0, 3, 3, 0, 4]>
// CHECK-NEXT: low.call "p"
// CHECK:      low.call "q"
// CHECK-NEXT:   [2, 0]
// CHECK-NEXT:   [3, 0]>
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  %d = low.buffer "d" 16 bytes on <0:2> any
  low.exchange "p"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "p" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.exchange "q"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "q" %d = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%d) <(tile, variant) [0, 0] [1, 0]>
  low.bind %d output "y" on <1, 0> layout <[]>
  func.return
}

// -----

// There is room for two sections in a phase, so the third waits.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "p + q"
// CHECK: low.exchange "r"
builtin.module attributes {ipu.tiles = 4} {
  func.func @main() {
    %a = low.buffer "a" 16 bytes on <0:2> any
    %b = low.buffer "b" 16 bytes on <0:2> any
    %c = low.buffer "c" 16 bytes on <0:2> any
    %d = low.buffer "d" 16 bytes on <0:2> any
    low.exchange "p"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.call "p" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
    low.exchange "q"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.call "q" %d = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%d) <(tile, variant) [0, 0] [1, 0]>
    %e = low.buffer "e" 16 bytes on <0:2> any
    %f = low.buffer "f" 16 bytes on <0:2> any
    low.exchange "r"(%e, %f) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.call "r" %f = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%f) <(tile, variant) [0, 0] [1, 0]>
    func.return
  }
}

// -----

// A section stays behind the one that it reads from, and a later, independent one passes it.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "p + r"
// CHECK: low.exchange "q"
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  %e = low.buffer "e" 16 bytes on <0:2> any
  %f = low.buffer "f" 16 bytes on <0:2> any
  low.exchange "p"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "p" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.exchange "q"(%b, %c) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "q" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%c) <(tile, variant) [0, 0] [1, 0]>
  low.exchange "r"(%e, %f) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
  low.call "r" %f = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%f) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// Packing can be turned off.
// CHECK-LABEL: func.func @main
// CHECK: low.exchange "p"
// CHECK: low.exchange "q"
builtin.module attributes {ipu.pack = false} {
  func.func @main() {
    %a = low.buffer "a" 16 bytes on <0:2> any
    %b = low.buffer "b" 16 bytes on <0:2> any
    %c = low.buffer "c" 16 bytes on <0:2> any
    %d = low.buffer "d" 16 bytes on <0:2> any
    low.exchange "p"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.call "p" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
    low.exchange "q"(%c, %d) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.call "q" %d = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%d) <(tile, variant) [0, 0] [1, 0]>
    func.return
  }
}
