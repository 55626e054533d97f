// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline=low-check-reads

// The host fills an input before any step, and a word received may be sent on in the same phase.
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  %b = low.buffer "b" 16 bytes on <1:3> any
  low.bind %b output "y" on <2> layout <[]>
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4] [1, 1, 1, 0, 2, 1, 0, 4]>
  low.bind %a input "x" on <0> layout <[]>
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 16]>
  // expected-error @+1 {{'low.call' reads buffer 'a' on tile 1, but nothing has written it}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// The first iteration would send what only its own end writes.
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  %b = low.buffer "b" 16 bytes on <1> any
  low.repeat 2 {
    // expected-error @+1 {{'low.exchange' reads buffer 'a' on tile 0}}
    low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    low.fill "f" %a <(tile, offset, bytes) [0, 0, 16]>
  }
  func.return
}

// -----

func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  // expected-error @+1 {{'low.bind' reads buffer 'a' on tile 0}}
  low.bind %a output "y" on <0> layout <[]>
  func.return
}

// -----

// The transfer brings only the first half of the kernel's input.
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  %b = low.buffer "b" 16 bytes on <1> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 16]>
  low.exchange "e"(%a, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 2]>
  // expected-error @+1 {{'low.call' reads buffer 'b' on tile 1, but nothing has written 8 of its bytes, the first at 8}}
  low.call "k" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [1, 0]>
  func.return
}

// -----

// A move carries a gap along, here to the front of the buffer that the host reads.
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  %b = low.buffer "b" 16 bytes on <0> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 8]>
  low.copy "reverse" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 12, 0, 4, -4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  // expected-error @+1 {{'low.bind' reads buffer 'b' on tile 0, but nothing has written 8 of its bytes, the first at 0}}
  low.bind %b output "y" on <0> layout <[1, [[4]], ["f32", [4], [[0, 1]], [1], 0, false], [[0, 4]], 1, [], 0]>
  func.return
}

// -----

// Padding need not be written: this shard uses two of its four elements.
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 8]>
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [4], 0, false]], [["f32", [4], [[0, 1]], [4], 0, false]], {expression = "neg.f32($0)"}, [[[2], [2]]]]>(%a) <(tile, variant) [0, 0]>
  func.return
}

// -----

// In a large program the bytes are counted.
func.func @main() {
  %large = low.buffer "large" 100000 bytes on <0:1472> any
  %a = low.buffer "a" 16 bytes on <0> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 8]>
  // expected-error-re @+1 {{reads buffer 'a' on tile 0, but nothing has written 8 of its bytes{{$}}}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [0, 0]>
  func.return
}
