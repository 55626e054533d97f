// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  // expected-error @+1 {{unknown element type, memory class or scale}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf64>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a grain for each axis}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grain [1]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the order must list d1 once}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, order [d0]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the order names an axis or unit}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, order [d0, d1, d2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the splits of d1 must divide each other and its grain 1}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, order [d1 by 16, d0, d1]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a grid axis needs a role}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d2 2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{2 parts of d1 leave one empty}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d1 2], grain [1, 16]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{256 bytes cannot be cut into 64 shares}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [share 64]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{each shard on a tile of its own}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2, d1 2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected an axis such as d0}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [rows 2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{has no field 'colour'}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, colour 3>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{is empty or beyond the limits}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x0xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the view gives [8, 16]}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<16x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the host cannot read or write partial sums}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [partial 2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the host takes a stack only as a parameter}}
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, stack 2>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the host can only reshape and transpose}}
  %x = mid.input "x" <[8, 1] broadcast [8, 16]> : !mid.tensor<8x16xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{bad view: cannot reshape [8, 16] to [3]}}
  %x = mid.input "x" <[8, 16] reshape [3]> : !mid.tensor<3xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{the source has shape [4]}}
  %w = mid.parameter "w" <"['named','f16',[4],'w']"> : !mid.tensor<8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{bad weight source}}
  %w = mid.parameter "w" <"['literal','f16',[4],'AAA=']"> : !mid.tensor<4xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{may read an iteration only inside a stack}}
  %w = mid.parameter "w" <"['iteration','f16',[4],['named','f16',[2,4],'w']]"> : !mid.tensor<4xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected a distributed tensor that is defined above}}
  %y = mid.move "m" %nothing : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{expected !mid.tensor types}}
  %y = mid.move "m" %x : tensor<8x16xf16>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{a move cannot change f16 into f32}}
  %y = mid.move "m" %x : !mid.tensor<8x16xf32>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{a view gives [8, 16], but the result is [16, 8]}}
  %y = mid.move "m" %x : !mid.tensor<16x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{a move cannot make shares or partial sums}}
  %y = mid.move "m" %x : !mid.tensor<8x16xf16, grid [partial 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{the sources of a move overlap}}
  %y = mid.move "m" %x, %x : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{takes partials exactly when its source holds them}}
  %y = mid.move "m" %x partials 0 : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %r = mid.input "r" <[8, 16]> : !mid.tensor<8x16xf16, grid [replica 2]>
  %p = mid.compute "p" "pointwise"(%r) {expression = "neg.f16($0)"} : !mid.tensor<8x16xf16, grid [partial 2]>
  // expected-error @+1 {{the source has only 2 partials}}
  %y = mid.move "m" %p partials 2 : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %s = mid.input "s" <[8, 16]> : !mid.tensor<8x16xf16, grid [share 2]>
  // expected-error @+1 {{shares can only be gathered into the shards they were cut from}}
  %y = mid.move "m" %s : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{operand 0 is not on the tiles of the first result}}
  %y = mid.compute "c" "pointwise"(%x) : !mid.tensor<8x16xf16, grid [d0 4]>
  func.return
}

// -----

func.func @main() {
  %s = mid.input "s" <[8, 16]> : !mid.tensor<8x16xf16, grid [share 2]>
  // expected-error @+1 {{operand 0 is cut into shares}}
  %y = mid.compute "c" "pointwise"(%s) : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{expected every param to be a string}}
  %y = mid.compute "c" "pointwise"(%x) {expression = 1} : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{absorbs an operand that it does not have}}
  %y = mid.compute "c" "pointwise"(%x) absorbs [1] : !mid.tensor<8x16xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{expected a count from 1}}
  %y = mid.repeat "l" 0 carried(%h = %x) { mid.yield %h }
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{expected a stack of 2 for each stacked value}}
  %y = mid.repeat "l" 2 carried(%h = %x) stacked(%e = %x) { mid.yield %h }
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  %r = mid.input "r" <[8, 16]> : !mid.tensor<8x16xf16, grid [replica 2]>
  // expected-error @+1 {{yield each carried value in the layout it came in}}
  %y = mid.repeat "l" 2 carried(%h = %x) invariant(%k = %r) { mid.yield %k }
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{loops cannot be nested}}
  %y = mid.repeat "l" 2 carried(%h = %x) { %z = mid.repeat "m" 2 carried(%g = %h) { mid.yield %g } mid.yield %z }
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{the host cannot reach into a loop}}
  %y = mid.repeat "l" 2 carried(%h = %x) { mid.output "y" %h mid.yield %h }
  func.return
}
