// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// A buffer is somewhere.
func.func @main() {
  // expected-error @+1 {{expected at least one tile}}
  %c = low.buffer "c" 8 bytes on <> any
  func.return
}

// -----

// Tiles are those of the chip.
func.func @main() {
  // expected-error @+1 {{expected tiles from 0 to 1471, got 1472}}
  %c = low.buffer "c" 8 bytes on <1472> any
  func.return
}

// -----

// Tiles are distinct.
func.func @main() {
  // expected-error @+1 {{tile 1 is listed twice}}
  %c = low.buffer "c" 8 bytes on <0:2, 1> any
  func.return
}

// -----

// Ranges rise.
func.func @main() {
  // expected-error @+1 {{rising range of tiles}}
  %c = low.buffer "c" 8 bytes on <4:2> any
  func.return
}

// -----

// A buffer has bytes.
func.func @main() {
  // expected-error @+1 {{expected a size from 1}}
  %c = low.buffer "c" 0 bytes on <0> any
  func.return
}

// -----

// An address is in memory.
func.func @main() {
  // expected-error @+1 {{8 bytes at 0x10 lie outside tile memory}}
  %c = low.buffer "c" 8 bytes on <0> any at 16
  func.return
}

// -----

// A repeat runs.
func.func @main() {
  // expected-error @+1 {{expected a count from 1}}
  low.repeat 0 {
    %c = low.buffer "c" 8 bytes on <0> any
  }
  func.return
}

// -----

// One loop at a time.
func.func @main() {
  low.repeat 2 {
    // expected-error @+1 {{repeats do not nest}}
    low.repeat 2 {
      %c = low.buffer "c" 8 bytes on <0> any
    }
  }
  func.return
}

// -----

// A slice needs a loop.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{expected to be inside a low.repeat}}
  %s = low.step %a stride 8
  func.return
}

// -----

// A stack outlives its loop.
func.func @main() {
  low.repeat 2 {
    %c = low.buffer "c" 16 bytes on <0> any
    // expected-error @+1 {{declared outside the repeat}}
    %s = low.step %c stride 8
  }
  func.return
}

// -----

// Strides are whole words.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  low.repeat 2 {
    // expected-error @+1 {{positive multiple of 4, got 6}}
    %s = low.step %a stride 6
  }
  func.return
}

// -----

// Every slice is inside the stack.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  low.repeat 3 {
    // expected-error @+1 {{3 slices of 32 bytes overrun a buffer of 64}}
    %s = low.step %a stride 32
  }
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  low.repeat 2 {
    %s = low.step %a stride 32
    // expected-error @+1 {{only a call or a copy can write a low.step slice}}
    low.fill "f" %s <(tile, offset, bytes) [0, 0, 8]>
  }
  func.return
}

// -----

// A checkpoint has one address.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  low.repeat 2 {
    %s = low.step %a stride 32
    // expected-error @+1 {{expected a whole buffer}}
    low.checkpoint %s "s" on <0> layout <[]>
  }
  func.return
}

// -----

// Bindings are outside loops.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  low.repeat 2 {
    // expected-error @+1 {{the host cannot reach into a repeat}}
    low.bind %a input "x" on <0> layout <[]>
  }
  func.return
}

// -----

// A weight says what it holds.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{expected a source on a weight}}
  low.bind %a weight "w" on <0> layout <[]>
  func.return
}

// -----

// A binding lies in its buffer.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{tile 2 does not hold buffer 'a'}}
  low.bind %a input "x" on <2> layout <[]>
  func.return
}

// -----

// A call's table starts with tiles.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{expected 'tile' as the first column}}
  low.call "k" %a = <[]>(%b) <(variant) [0]>
  func.return
}

// -----

// A call has a result.
func.func @main() {
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{expected at least one result buffer}}
  low.call "k" = <[]>(%b) <(tile) [0]>
  func.return
}

// -----

// There are eight registers.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{at most 8 addresses and scalars, got 9}}
  low.call "k" %a = <[]>(%b, %b, %b, %b, %b, %b, %b) <(tile, variant) [0, 0]>
  func.return
}

// -----

// A kernel reads its own tile.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{tile 2 does not hold buffer 'a'}}
  low.call "k" %b = <[]>(%a) <(tile, variant) [2, 0]>
  func.return
}

// -----

// Columns are fixed.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{expected the columns (tile, offset, bytes), got (tile, bytes)}}
  low.fill "f" %a <(tile, bytes) [0, 8]>
  func.return
}

// -----

// A step does something.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{expected at least one row}}
  low.fill "f" %a <(tile, offset, bytes)>
  func.return
}

// -----

// Rows are whole.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{expected 3 values in row 0, got 2}}
  low.fill "f" %a <(tile, offset, bytes) [0, 8]>
  func.return
}

// -----

// Names are distinct.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{no name twice}}
  low.fill "f" %a <(tile, tile) [0, 8]>
  func.return
}

// -----

// Cells have 32 bits.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{does not fit in a table's 32-bit cell}}
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 4294967296]>
  func.return
}

// -----

// Packed rows are checked.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{not that of 100 rows of 3 columns}}
  low.fill "f" %a <(tile, offset, bytes) 100 rows "AAAA">
  func.return
}

// -----

// A table has a limit.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{at most 134,217,728 cells}}
  low.fill "f" %a <(tile, offset, bytes) 1000000000 rows "">
  func.return
}

// -----

// Fills are aligned.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{row 1: expected an offset and a size that are multiples of 8}}
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 8] [0, 4, 8]>
  func.return
}

// -----

// Fills stay inside.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  // expected-error @+1 {{row 0: expected a run within 64 bytes}}
  low.fill "f" %a <(tile, offset, bytes) [0, 64, 8]>
  func.return
}

// -----

// Items have a size that the kernel moves.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{expected an item size of 1, 2 or 4, got 3}}
  low.copy "c" %b = %a itemsize 3 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  func.return
}

// -----

// Boxes are not empty.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{expected counts of at least 1}}
  low.copy "c" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 0, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  func.return
}

// -----

// Boxes stay inside, backwards too.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{the box leaves the 64 bytes of src}}
  low.copy "c" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 4, 0, 3, -4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  func.return
}

// -----

// Transfers are not empty.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{expected at least one word}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 0]>
  func.return
}

// -----

// Buffers are operands.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{'buffer' is not one of the 2 operands}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 2, 0, 1]>
  func.return
}

// -----

// Senders exist.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{'source' is not a tile of the chip}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, -1, 0, 0, 1, 1, 0, 1]>
  func.return
}

// -----

// Senders hold what they send.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{'source' does not hold the buffer}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 2, 0, 0, 1, 1, 0, 1]>
  func.return
}

// -----

// Words are aligned.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{'offset' is not a multiple of 4}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 2, 1]>
  func.return
}

// -----

// Words stay inside.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{the words at 'source_offset' leave the buffer}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 4, 1, 1, 0, 16]>
  func.return
}

// -----

// The fabric has no loop back.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{a tile cannot send to itself}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 1, 0, 0, 1, 1, 0, 1]>
  func.return
}

// -----

// A multicast is one message.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{row 1: the rows of a multicast must agree on 'words'}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 1] [0, 0, 0, 0, 2, 1, 0, 2]>
  func.return
}

// -----

// A tile stores a message once.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{a multicast names a receiver twice}}
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 1] [0, 0, 0, 0, 1, 1, 4, 1]>
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  // expected-error @+1 {{only for inputs that are not also results}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [0, 0] [1, 0]> starts <(input0) [0] [16]>
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  // expected-error @+1 {{starts for each row}}
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [0, 0] [1, 0]> starts <(input0) [0]>
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  // expected-error @+1 {{row 1: expected no negative start}}
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [0, 0] [1, 0]> starts <(input0) [0] [-8]>
  func.return
}
