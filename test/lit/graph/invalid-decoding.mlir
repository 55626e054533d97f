// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  %t = graph.input "t" : tensor<8x4xf16>
  %i = graph.input "i" : tensor<2xi32>
  // expected-error @+1 {{expected updates of shape [2, 4], got [8, 4]}}
  %y = graph.scatter %t, %i, %t, axis = 0 : tensor<8x4xf16>
  func.return
}

// -----

func.func @main() {
  %t = graph.input "t" : tensor<8xf16>
  // expected-error @+1 {{expected i32 indices, got f16}}
  %y = graph.scatter %t, %t, %t, axis = 0 : tensor<8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8xf32>
  // expected-error @+1 {{expected a count from 1 to 8, got 9}}
  %v, %i = graph.top_k %x, count = 9 : tensor<9xf32>, tensor<9xi32>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<2x8xf32>
  // expected-error @+1 {{expected a vector, got shape [2, 8]}}
  %v, %i = graph.top_k %x, count = 1 : tensor<1xf32>, tensor<1xi32>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %w = graph.input "w" : tensor<4x8xf16>
  // expected-error @+1 {{expected 3 operands for its flags, got 2}}
  %y = graph.project %x, %w, normed : tensor<1x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %w = graph.input "w" : tensor<4x8xf16>
  // expected-error @+1 {{expected a bias of shape [4]}}
  %y = graph.project %x, %w, %x, biased : tensor<1x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %w = graph.input "w" : tensor<4x8xf16>
  // expected-error @+1 {{expected an activation among relu, silu}}
  %y = graph.project %x, %w, activation = "mish" : tensor<1x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %w = graph.input "w" : tensor<4x8xf16>
  // expected-error @+1 {{epsilon cannot be negative}}
  %y = graph.project %x, %w, epsilon = -1.0 : tensor<1x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %w = graph.input "w" : tensor<4x9xf16>
  // expected-error @+1 {{got [1, 8] and [4, 9]}}
  %y = graph.project %x, %w : tensor<1x4xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x4x8xf16>
  %k = graph.input "k" : tensor<1x2x8xf16>
  %c = graph.state "c" : tensor<2x3x9x8xf16>
  %p = graph.input "p" : tensor<1xi32>
  // expected-error @+1 {{the shapes do not agree}}
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, scale = 1.0 : tensor<1x4x8xf16>, tensor<2x3x9x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x3x8xf16>
  %k = graph.input "k" : tensor<1x2x8xf16>
  %c = graph.state "c" : tensor<2x2x9x8xf16>
  %p = graph.input "p" : tensor<1xi32>
  // expected-error @+1 {{2 key heads do not divide 3 query heads}}
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, scale = 1.0 : tensor<1x3x8xf16>, tensor<2x2x9x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<4x2x8xf16>
  %k = graph.input "k" : tensor<4x2x8xf16>
  %c = graph.state "c" : tensor<2x2x3x8xf16>
  %p = graph.input "p" : tensor<1xi32>
  // expected-error @+1 {{4 tokens do not fit in a cache of 3}}
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, scale = 1.0 : tensor<4x2x8xf16>, tensor<2x2x3x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x2x8xf16>
  %k = graph.input "k" : tensor<1x2x8xf16>
  %c = graph.state "c" : tensor<2x2x9x8xf16>
  %p = graph.input "p" : tensor<2xi32>
  // expected-error @+1 {{expected a position of [1] i32}}
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, scale = 1.0 : tensor<1x2x8xf16>, tensor<2x2x9x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x2x8xf16>
  %k = graph.input "k" : tensor<1x2x8xf16>
  %c = graph.state "c" : tensor<2x2x9x8xf16>
  %p = graph.input "p" : tensor<1xi32>
  // expected-error @+1 {{expected a rotation [T, D]}}
  %y, %d = graph.cached_attention %q, %k, %k, %c, %p, %q, scale = 1.0 : tensor<1x2x8xf16>, tensor<2x2x9x8xf16>
  func.return
}
