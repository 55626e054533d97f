// RUN: sed 's/^chips = { value = 1,/chips = { value = 4,/' %S/../../../ipu_target/descriptions/generic.toml > %t.toml
// RUN: ipu-opt %s --pass-pipeline='configure{target=tensix},low-pack-phases' 2>&1 | filecheck %s --check-prefixes=MESH,CHECK
// RUN: ipu-opt %s --pass-pipeline='configure{target=%t.toml},low-pack-phases' 2>&1 | filecheck %s --check-prefixes=CHIPS,CHECK
// RUN: ipu-opt %s --pass-pipeline='low-place,low-pack-phases' 2>&1 | filecheck %s --check-prefixes=PLACED,CHECK
// RUN: ipu-opt %s --pass-pipeline=low-pack-phases 2>&1 | filecheck %s --check-prefix=PACKED

// MESH:   remark: phases are not packed: multicast on tensix is tied to rectangles of tiles
// CHIPS:  remark: phases are not packed: section 'p' spans chips
// PLACED: remark: phases are not packed: buffer 'a' is already placed, so its tiles cannot be renamed
// CHECK:  %b = low.buffer "b" 16 bytes on <63:65>

// PACKED-NOT: remark
// PACKED:     %b = low.buffer "b" 16 bytes on <1:3>
func.func @main() {
  %a = low.buffer "a" 16 bytes on <63:65> any
  %b = low.buffer "b" 16 bytes on <63:65> any
  low.call "p" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%a) <(tile, variant) [63, 0] [64, 0]>
  low.call "q" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [63, 0] [64, 0]>
  func.return
}
