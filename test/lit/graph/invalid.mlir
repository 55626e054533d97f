// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  // expected-error @+1 {{expected a ranked tensor}}
  %r = graph.input "r" : f16
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{element types f16, f32, i32, i1, got f64}}
  %r = graph.input "r" : tensor<4xf64>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected static sizes of at least 1, got [?, 4]}}
  %r = graph.input "r" : tensor<?x4xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{rank 13 is above the limit}}
  %r = graph.input "r" : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{above the limit of 1,099,511,627,776 elements}}
  %r = graph.input "r" : tensor<2000000x2000000xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a name that is not empty}}
  %r = graph.input "" : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected 1 result, got 0}}
  graph.input "r"
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{mean and std need a seed}}
  %r = graph.parameter "w", std = 2.0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{not negative}}
  %r = graph.parameter "w", seed = -1 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{only floats can be seeded}}
  %r = graph.parameter "w", seed = 1 : tensor<4xi32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected 1 or 32 elements, got 2}}
  %r = graph.constant [1, 2] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected 1 or 32 elements, got 1.5}}
  %r = "graph.constant"() <{data = dense<1> : tensor<3xi8>}> : () -> tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{too large for f16}}
  %r = graph.constant 1.0e5 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{not an i32}}
  %r = graph.constant 1.5 : tensor<i32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{elements in hex}}
  %r = graph.constant "0x00Z" : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 2 operand(s), got 1}}
  %r = graph.add %x : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{has no parameter 'axis'}}
  %r = graph.add %x, %x, axis = 1 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{missing parameter 'axis'}}
  %r = graph.softmax %x : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 'axis' to be an integer}}
  %r = "graph.softmax"(%x) <{axis = "1"}> : (tensor<4x8xf16>) -> tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 'plan' to be a dictionary of strings}}
  %r = graph.neg %x {plan = {grid = 4}} : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected result type tensor<4x8xf16>, got tensor<8x4xf16>}}
  %r = graph.neg %x : tensor<8x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %f = graph.input "f" : tensor<4x8xf32>
  // expected-error @+1 {{one element type, got f16 and f32}}
  %r = graph.add %x, %f : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x4x2x8xf16>
  %k = graph.input "k" : tensor<1x3x2x8xf16>
  // expected-error @+1 {{do not broadcast}}
  %r = graph.add %q, %k : tensor<1x4x2x8xf16>
  func.return
}

// -----

func.func @main() {
  %i = graph.input "i" : tensor<4xi32>
  // expected-error @+1 {{operands of f16 or f32, got i32}}
  %r = graph.exp %i : tensor<4xi32>
  func.return
}

// -----

func.func @main() {
  %b = graph.input "b" : tensor<4xi1>
  // expected-error @+1 {{got i1}}
  %r = graph.add %b, %b : tensor<4xi1>
  func.return
}

// -----

func.func @main() {
  %i = graph.input "i" : tensor<4xi32>
  // expected-error @+1 {{operands of i1, got i32}}
  %r = graph.not %i : tensor<4xi32>
  func.return
}

// -----

func.func @main() {
  %i = graph.input "i" : tensor<4xi32>
  // expected-error @+1 {{got 'less'}}
  %r = graph.compare "less", %i, %i : tensor<4xi1>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected an i1 condition}}
  %r = graph.select %x, %x, %x : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{cannot reshape [4, 8] to [31]}}
  %r = graph.reshape %x : tensor<31xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected a permutation of 2 axes}}
  %r = graph.transpose %x, permutation = [0, 0] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 2 starts, got 1}}
  %r = graph.slice %x, starts = [0] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{a step cannot be 0}}
  %r = graph.slice %x, starts = [0, 0], steps = [1, 0] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{indices 1 to 8 are outside axis 1}}
  %r = graph.slice %x, starts = [0, 1] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{cannot broadcast}}
  %r = graph.broadcast %x : tensor<8x8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{padding cannot be negative}}
  %r = graph.pad %v, low = [-1], high = [1] : tensor<8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{of at least 1}}
  %r = graph.window %v, axes = [0], sizes = [2], strides = [0], dilations = [1] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{spanning 9 does not fit}}
  %r = graph.window %v, axes = [0], sizes = [5], strides = [1], dilations = [2] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{differ off axis 0}}
  %r = graph.concat %x, %v, axis = 0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{got 'median'}}
  %r = graph.reduce "median", %v, axes = [0] : tensor<f16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{at least one axis}}
  %r = graph.reduce "sum", %v, axes = [] : tensor<f16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{distinct axes}}
  %r = graph.reduce "sum", %x, axes = [0, 0] : tensor<f16>
  func.return
}

// -----

func.func @main() {
  %i = graph.input "i" : tensor<4xi32>
  // expected-error @+1 {{got i32}}
  %r = graph.reduce "mean", %i, axes = [0] : tensor<i32>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %r = graph.cumsum %x, axis = 2 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{expected i32 indices}}
  %r = graph.gather %x, %v, axis = 0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %s = graph.input "s" : tensor<f16>
  // expected-error @+1 {{at least one axis}}
  %r = graph.rms_norm %s, %s, epsilon = 0.0 : tensor<f16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{epsilon cannot be negative}}
  %r = graph.rms_norm %x, %v, epsilon = -1.0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{a scale and bias of shape [8]}}
  %r = graph.layer_norm %x, %v, %x, epsilon = 0.0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{rank 2 or more}}
  %r = graph.gemm %x, %v : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{inner sizes differ: 8 in [4, 8] and 4 in [4, 8]}}
  %r = graph.gemm %x, %x : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{both operands or neither}}
  %r = graph.gemm %x, %x, transpose_rhs, lhs_scale = 0 : tensor<4x4xf16>
  func.return
}

// -----

func.func @main() {
  %f = graph.input "f" : tensor<4x8xf32>
  // expected-error @+1 {{f8 scales need f16 operands}}
  %r = graph.gemm %f, %f, transpose_rhs, lhs_scale = 0, rhs_scale = 0 : tensor<4x4xf32>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{from -32 to 31}}
  %r = graph.gemm %x, %x, transpose_rhs, lhs_scale = 0, rhs_scale = 32 : tensor<4x4xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{operands of rank 4}}
  %r = graph.attention %x, %x, %x, scale = 1.0 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x4x2x8xf16>
  %n = graph.input "n" : tensor<1x4x2x4xf16>
  // expected-error @+1 {{differ in batch or head size}}
  %r = graph.attention %q, %n, %n, scale = 1.0 : tensor<1x4x2x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x4x2x8xf16>
  %t = graph.input "t" : tensor<1x4x3x8xf16>
  // expected-error @+1 {{k and v differ}}
  %r = graph.attention %q, %q, %t, scale = 1.0 : tensor<1x4x2x8xf16>
  func.return
}

// -----

func.func @main() {
  %q = graph.input "q" : tensor<1x4x2x8xf16>
  %k = graph.input "k" : tensor<1x3x2x8xf16>
  // expected-error @+1 {{3 key heads do not divide 4 query heads}}
  %r = graph.attention %q, %k, %k, scale = 1.0 : tensor<1x4x2x8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  %q = graph.input "q" : tensor<1x4x2x8xf16>
  // expected-error @+1 {{does not broadcast to [1, 4, 2, 2]}}
  %r = graph.attention %q, %q, %q, %v, scale = 1.0 : tensor<1x4x2x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{at least one result}}
  graph.kernel_call "k", reads(%x)
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 1 aliases}}
  %r = graph.kernel_call "k", reads(%x), aliases = [0, 0] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{alias 1 is not an operand}}
  %r = graph.kernel_call "k", reads(%x), aliases = [1] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %v = graph.input "v" : tensor<8xf16>
  // expected-error @+1 {{differ in type}}
  %r = graph.kernel_call "k", reads(%v), aliases = [0] : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{two results overwrite operand 0}}
  %r, %u = graph.kernel_call "k", reads(%x), aliases = [0, 0] : tensor<4x8xf16>, tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{a count from 1 to 65536}}
  %r = graph.repeat 0 carried(%c = %x : tensor<4x8xf16>) { graph.yield %c }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{at least one carried value}}
  graph.repeat 2 invariant(%c = %x : tensor<4x8xf16>) { graph.yield %c }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected 2 stacked rows}}
  %r = graph.repeat 2 carried(%c = %x : tensor<4x8xf16>) stacked(%w = %x : tensor<8xf16>) { graph.yield %c }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected body arguments of types}}
  %r = graph.repeat 4 carried(%c = %x : tensor<4x8xf16>) stacked(%w = %x : tensor<4x8xf16>) { graph.yield %c }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{expected yielded values of types}}
  %r = graph.repeat 4 carried(%c = %x : tensor<4x8xf16>) stacked(%w = %x : tensor<8xf16>) { graph.yield %w }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{defined out of its}}
  %r = graph.repeat 2 carried(%c = %x : tensor<4x8xf16>) { graph.yield %x }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{cannot be nested}}
  %r = graph.repeat 2 carried(%c = %x : tensor<4x8xf16>) { %d = graph.repeat 2 carried(%e = %c : tensor<4x8xf16>) { graph.yield %e } graph.yield %d }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{directly inside a function}}
  %r = graph.repeat 2 carried(%c = %x : tensor<4x8xf16>) { %d = graph.input "d" : tensor<4x8xf16> graph.yield %d }
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{more invariants than operands}}
  %r = "graph.repeat"(%x) <{count = 2, invariants = 1}> ({ ^bb0(%c: tensor<4x8xf16>): graph.yield %c }) : (tensor<4x8xf16>) -> tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  // expected-error @+1 {{inside a graph.repeat}}
  graph.yield %x
}

// -----

func.func @main() {
  // expected-error @+1 {{only floats can have a factor, got i32}}
  %w = graph.parameter "w", factor = 0.5 : tensor<4x8xi32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{only i32 can travel in bytes, got f16}}
  %x = graph.input "x", in_bytes : tensor<4x8xf16>
  func.return
}
