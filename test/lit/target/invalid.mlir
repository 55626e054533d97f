// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// Roles are the memory map's.
func.func @main() {
  // expected-error @+1 {{expected a role among}}
  target.buffer "spare" "a" of "" 8 bytes at 400000 on <0> live 0 to 1
  func.return
}

// -----

// Time runs forwards.
func.func @main() {
  // expected-error @+1 {{steps that do not run backwards}}
  target.buffer "input" "a" of "" 8 bytes at 400000 on <0> live 2 to 1
  func.return
}

// -----

// A buffer ends in memory.
func.func @main() {
  // expected-error @+1 {{lie outside tile memory}}
  target.buffer "input" "a" of "" 600000 bytes at 400000 on <0> live 0 to 1
  func.return
}

// -----

// A binding is in memory.
func.func @main() {
  // expected-error @+1 {{lie outside tile memory}}
  target.bind input "x" at 0 on <0> layout <[]>
  func.return
}

// -----

// A weight says what it holds.
func.func @main() {
  // expected-error @+1 {{expected a source on a weight}}
  target.bind weight "w" at 400000 on <0> layout <[]>
  func.return
}

// -----

// A kernel has code.
func.func @main() {
  // expected-error @+1 {{bytes of code, got 0}}
  %z = target.kernel "k" 0 bytes
  func.return
}

// -----

// Words go tile by tile.
func.func @main() {
  // expected-error @+1 {{row 1: expected the rows in order of tile}}
  %z = target.words <(tile, word) [1, 0] [0, 0]>
  func.return
}

// -----

// Tiles are those of the chip.
func.func @main() {
  // expected-error @+1 {{'tile' is not a tile of the chip}}
  %z = target.words <(tile, word) [1472, 0]>
  func.return
}

// -----

// A call has a result address.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  // expected-error @+1 {{expected 1 to 8 registers for k}}
  target.call "c" %k <(tile, cycles, estimated) [0, 1, 0]>
  func.return
}

// -----

// Calls take time.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  // expected-error @+1 {{expected no negative cycles}}
  target.call "c" %k <(tile, m2, cycles, estimated) [0, 0, -1, 0]>
  func.return
}

// -----

// Words need a register.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{expected a column 'table'}}
  target.call "c" %k with %w <(tile, m2, cycles, estimated) [0, 0, 1, 0]>
  func.return
}

// -----

// A table is on the calling tile.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{the tile has no words}}
  target.call "c" %k with %w <(tile, table, cycles, estimated) [1, 0, 1, 0]>
  func.return
}

// -----

// Only arguments move.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  // expected-error @+1 {{the call has no such register}}
  target.call "c" %k moving <(register, stride) [3, 8]> <(tile, m2, cycles, estimated) [0, 0, 1, 0]>
  func.return
}

// -----

// Nothing moves outside a loop.
func.func @main() {
  %k = target.kernel "k" 64 bytes
  // expected-error @+1 {{can move only inside a target.repeat}}
  target.call "c" %k moving <(register, stride) [2, 8]> <(tile, m2, cycles, estimated) [0, 0, 1, 0]>
  func.return
}

// -----

// An active tile has a row.
func.func @main() {
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{the tile has no row}}
  target.exchange "e" %w bound 0 <(tile, horizon, base_stride) [1, 6, 0]>
  func.return
}

// -----

// Rows take time.
func.func @main() {
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{expected no negative horizon}}
  target.exchange "e" %w bound 0 <(tile, horizon, base_stride) [0, -6, 0]>
  func.return
}

// -----

// So do bounds.
func.func @main() {
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{expected a bound in cycles}}
  target.exchange "e" %w bound -1 <(tile, horizon, base_stride) [0, 6, 0]>
  func.return
}

// -----

// Patches stay in the row.
func.func @main() {
  %w = target.words <(tile, word) [0, 1134559232]>
  // expected-error @+1 {{the patch lies outside the tile's row}}
  target.exchange "e" %w bound 0 <(tile, horizon, base_stride) [0, 6, 0]> patch <(tile, index, word, step) [0, 1, 0, 0]>
  func.return
}
