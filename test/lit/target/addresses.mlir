// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='configure{tiles=4},low-encode'

// Buffers that are live together do not overlap.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any at 0x70000
  // expected-error @+1 {{buffer 'b' at 0x70038 overlaps 'a' at 0x70000 on tile 1, and both are live at step 2}}
  %b = low.buffer "b" 64 bytes on <1:3> any at 0x70038
  low.fill "first" %a <(tile, offset, bytes) [1, 0, 64]>
  low.fill "second" %b <(tile, offset, bytes) [1, 0, 64]>
  low.fill "third" %a <(tile, offset, bytes) [1, 0, 8]>
  func.return
}

// -----

// They may share an address on different tiles, or at different times.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any at 0x70000
  %b = low.buffer "b" 64 bytes on <2:4> any at 0x70000
  %c = low.buffer "c" 64 bytes on <0:4> any at 0x70000
  low.fill "first" %a <(tile, offset, bytes) [1, 0, 64]>
  low.fill "second" %b <(tile, offset, bytes) [2, 0, 64]>
  low.fill "third" %a <(tile, offset, bytes) [1, 0, 8]>
  low.fill "fourth" %c <(tile, offset, bytes) [1, 0, 8]>
  func.return
}
