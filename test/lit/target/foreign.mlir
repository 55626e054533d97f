// RUN: sed 's/^tile_bytes = { value = 638_976,/tile_bytes = { value = 65_536,/' %S/../../../ipu_target/descriptions/ipu21.toml > %t.small.toml
// RUN: sed 's/^chips = { value = 1,/chips = { value = 2,/' %S/../../../ipu_target/descriptions/ipu21.toml > %t.two.toml
// RUN: not ipu-opt %s --pass-pipeline='configure{target=%t.small.toml},low-place' 2>&1 | filecheck %s --check-prefix=SMALL
// RUN: not ipu-opt %s --pass-pipeline='configure{target=%t.two.toml},low-place' 2>&1 | filecheck %s --check-prefix=TWO

// SMALL: has tile_bytes = 65,536, but the ipu back end knows only the memory map of 638,976 bytes
// TWO: has chips = 2, but the ipu back end exchanges only inside one chip
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0> any
  func.return
}
