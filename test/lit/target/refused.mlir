// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='configure{tiles=4},low-place'

// Buffers are on the module's tiles.
func.func @main() {
  // expected-error @+1 {{tile 7 is beyond the module's 4 tiles}}
  %c = low.buffer "c" 8 bytes on <7> any
  func.return
}

// -----

// Kernels are declared.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{'mystery' is not declared; load its plug-in}}
  low.call "k" %a = <["mystery", [], [], {}, []]>(%b) <(tile, variant) [0, 0]>
  func.return
}

// -----

// A call has its kernel's operands.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{it takes 1 results and 1 inputs}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b, %b) <(tile, variant) [0, 0]>
  func.return
}

// -----

// And its scalars.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{it takes a variant and 0 more scalars}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile) [0]>
  func.return
}

// -----

// Variants exist.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  // expected-error @+1 {{it has no variant 1}}
  low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 1]>
  func.return
}

// -----

// Operands fit their buffers.
func.func @main() {
  %b = low.buffer "b" 64 bytes on <0:3> any
  %c = low.buffer "c" 8 bytes on <0> any
  // expected-error @+1 {{operand 0 needs 16 bytes, and its buffer has 8}}
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0]>
  func.return
}

// -----

// Slices keep the kernel's alignment.
func.func @main() {
  %a = low.buffer "a" 64 bytes on <0:2> any
  %b = low.buffer "b" 64 bytes on <0:3> any
  low.repeat 2 {
    %s = low.step %b stride 20
    // expected-error @+1 {{operand 1 moves by a stride that is not a multiple of 8}}
    low.call "k" %a = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%s) <(tile, variant) [0, 0]>
  }
  func.return
}
