// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline=mid-lower

// The operands are cut alike, but the parts lie on other tiles.
func.func @main() {
  %a = mid.input "a" <[8, 8]> : !mid.tensor<8x8xf16, grid [d0 2 by 2, d1 2]>
  %b = mid.input "b" <[8, 8]> : !mid.tensor<8x8xf16, grid [d1 2 by 2, d0 2]>
  // expected-error @+1 {{do not correspond: tile 1 holds 0:4 of d0 of result 0, but 4:8 of d0 of operand 1}}
  %y = mid.compute "add" "pointwise"(%a, %b) {expression = "add.f16($0, $1)"} : !mid.tensor<8x8xf16, grid [d0 2 by 2, d1 2]>
  mid.output "y" %y
  func.return
}

// -----

// The same parts on the same tiles, however the grid is written, and a row that every tile of a column repeats.
func.func @main() {
  %a = mid.input "a" <[8, 8]> : !mid.tensor<8x8xf16, grid [d0 2 by 4, d0 2 by 2, d1 2]>
  %b = mid.input "b" <[1, 8]> : !mid.tensor<1x8xf16, grid [replica 4 by 2, d1 2]>
  %y = mid.compute "add" "pointwise"(%a, %b) {expression = "add.f16($0, $1)"} : !mid.tensor<8x8xf16, grid [d0 4 by 2, d1 2]>
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %a = mid.input "a" <[8, 32]> : !mid.tensor<8x32xf16, grid [d0 2 by 2, d1 2], order [d1 by 16, d0, d1], grain [1, 16]>
  %b = mid.input "b" <[32, 16]> : !mid.tensor<32x16xf16, grid [d0 2 by 2, replica 2], order [d1 by 16, d0 by 16, d1, d0], grain [16, 16]>
  // expected-error @+1 {{tile 2 holds 0:16 of d1 of operand 0, but 16:32 of d0 of operand 1}}
  %y = mid.compute "product" "gemm"(%a, %b) : !mid.tensor<8x16xf16, grid [d0 2 by 2, partial 2], order [d1 by 16, d0, d1], grain [1, 16], interleaved>
  func.return
}

// -----

// Each tile has only half of the sum, but the type says that both have all of it.
func.func @main() {
  %a = mid.input "a" <[8, 32]> : !mid.tensor<8x32xf16, grid [d1 2], order [d1 by 16, d0, d1], grain [1, 16]>
  %b = mid.input "b" <[32, 16]> : !mid.tensor<32x16xf16, grid [d0 2], order [d1 by 16, d0 by 16, d1, d0], grain [16, 16]>
  // expected-error @+1 {{the result must hold one partial sum for each part of the inner dimension}}
  %y = mid.compute "product" "gemm"(%a, %b) : !mid.tensor<8x16xf16, grid [replica 2], order [d1 by 16, d0, d1], grain [1, 16], interleaved>
  func.return
}

// -----

func.func @main() {
  %a = mid.input "a" <[8, 32]> : !mid.tensor<8x32xf16, grid [d1 2], order [d1 by 16, d0, d1], grain [1, 16]>
  %b = mid.input "b" <[32, 16]> : !mid.tensor<32x16xf16, grid [d0 2], order [d1 by 16, d0 by 16, d1, d0], grain [16, 16]>
  %p = mid.compute "product" "gemm"(%a, %b) : !mid.tensor<8x16xf16, grid [partial 2], order [d1 by 16, d0, d1], grain [1, 16], interleaved>
  // expected-error @+1 {{an operand holds partial sums, and the result does not}}
  %y = mid.compute "act" "pointwise"(%p) {expression = "relu.f16($0)"} : !mid.tensor<8x16xf16, grid [replica 2], order [d1 by 16, d0, d1], grain [1, 16]>
  func.return
}
