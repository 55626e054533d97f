// RUN: ipu-opt %s --pass-pipeline=low-place | filecheck %s --check-prefix=PLACE
// RUN: ipu-opt %s --pass-pipeline=low-to-target | ipu-opt --print-op-generic | ipu-opt | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='low-to-target,print-tile{tile=0}' | filecheck %s --check-prefix=TILE
// RUN: not ipu-opt %s --pass-pipeline=low-encode 2>&1 | filecheck %s --check-prefix=UNPLACED
// RUN: not ipu-opt %s --pass-pipeline='low-to-target{memory-budget=40000}' 2>&1 | filecheck %s --check-prefix=FULL

// The input stays out of the host window and the code's banks, and follows the stacks. The temporaries take turns in the window.
// PLACE: "stack" 48 bytes on <0> any at 0x5c7{{.+}}
// PLACE: "got" 16 bytes on <1> any at 0x50000
// PLACE: "high" 16 bytes on <1> interleaved at 0xe7ff0
// PLACE: "late" 16 bytes on <1> any at 0x50000

// CHECK:      func.func @main() attributes {version = 2 : i64, cycles = {{[0-9]+}} : i64, exchange_cycles = {{[0-9]+}} : i64
// CHECK:      target.buffer "temporary" "got" of "fetch" 16 bytes at 0x50000 on <1> live 2 to 3
// CHECK:      target.bind input "x" at 0x5c7{{.+}} on <0>
// CHECK-NEXT: %[[RUNTIME:.+]] = target.unit "runtime" [
// CHECK:        "        ROUTINE ipu_stack_fill_zero_u64",
// CHECK:      target.unit
// CHECK:        f32
// CHECK:      %[[NEG:.+]] = target.kernel "pointwise_f32_{{.+}}" in %{{.+}} for <kernel = "pointwise",
// CHECK-NEXT: %[[FILL:.+]] = target.kernel "ipu_stack_fill_zero_u64" in %[[RUNTIME]]
// CHECK-NEXT: %[[ROWS:.+]] = target.words <(tile, word)
// CHECK:      target.repeat 3 {
// CHECK-NEXT:   target.exchange "fetch" %[[ROWS]] bound {{[0-9]+}} <(tile, horizon, base_stride)
// CHECK-NEXT:     [0, {{[0-9]+}}, 16]
// CHECK-NEXT:     [1, {{[0-9]+}}, 0]>
// CHECK-NEXT:   target.call "negate" %[[NEG]] <(tile, m2, m3, m4, cycles, estimated) [1, 0xe7ff0, 0x50000, 0,
// CHECK-NEXT: }
// CHECK-NEXT: target.call "clear" %[[FILL]] <(tile, m2, m3, m4, cycles, estimated) [1, 0x50000, 0, 2, 108, 0]>

// TILE:      // buffer stack: 48 bytes at 0x5c7
// TILE:      // repeat 3 times:
// TILE-NEXT: //   fetch: exchange, {{[0-9]+}} of {{[0-9]+}} cycles
// TILE-NEXT: //     outgoing base = 16*iteration
// TILE-NEXT: //     row {{.*}} 43a00000

// UNPLACED: error: buffer 'stack' has no address; run low-place first
// FULL: does not fit in tile memory: tile {{[01]}} needs {{[0-9,]+}} bytes at step 0 (the host writes the inputs), and must keep to the memory budget of 40,000 bytes
// FULL: cause: code, tables and the runtime alone take
// FULL: try: a --memory-budget well above
func.func @main() {
  %stack = low.buffer "stack" 48 bytes on <0> any
  low.bind %stack input "x" on <0> layout <[]>
  low.repeat 3 {
    %got = low.buffer "got" 16 bytes on <1> any
    %slice = low.step %stack stride 16
    low.exchange "fetch"(%slice, %got) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 0, 0, 1, 1, 0, 4]>
    %high = low.buffer "high" 16 bytes on <1> interleaved
    low.call "negate" %high = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%got) <(tile, variant) [1, 0]>
  }
  %late = low.buffer "late" 16 bytes on <1> any
  low.fill "clear" %late <(tile, offset, bytes) [1, 0, 16]>
  func.return
}
