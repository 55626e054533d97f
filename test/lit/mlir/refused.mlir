// RUN: ipu-opt %s --split-input-file --mlir-to-graph --verify-diagnostics
// RUN: not ipu-opt %s --split-input-file --mlir-to-graph 2>&1 | filecheck %s

// CHECK:      note: stablehlo.cholesky at {{.*}}refused.mlir:12:3 and 1 more
// CHECK-NEXT: note: stablehlo.custom_call at {{.*}}: it calls "mine"
// CHECK-NEXT: note: stablehlo.popcnt at
// CHECK-NEXT: note: stablehlo.while at {{.*}}: its trip count depends on data
// CHECK-NEXT: note: stablehlo.convert at {{.*}}: the type complex<f32> is not supported
!t = tensor<4x4xf32>
func.func @main(%x: !t, %n: tensor<i32>) -> !t {
  // expected-error @below {{unsupported ops: stablehlo.cholesky, stablehlo.custom_call, stablehlo.popcnt, stablehlo.while, stablehlo.convert, stablehlo.real}}
  %a = stablehlo.cholesky %x, lower = true : !t
  %b = stablehlo.cholesky %a, lower = true : !t
  %c = stablehlo.custom_call @mine(%b) {backend_config = ""} : (!t) -> !t
  %d:2 = stablehlo.while(%h = %c, %i = %n) : !t, tensor<i32>
  cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %j = stablehlo.popcnt %i : tensor<i32>
    stablehlo.return %h, %j : !t, tensor<i32>
  }
  %e = stablehlo.convert %d#0 : (!t) -> tensor<4x4xcomplex<f32>>
  %f = stablehlo.real %e : (tensor<4x4xcomplex<f32>>) -> !t
  return %f : !t
}

// -----

// CHECK: it is declared to give tensor<2x3xf32>, but gives tensor<3x2xf32>
// CHECK: it has no 'permutation'
// CHECK: it holds a number that does not fit the 32-bit integers of a tile
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<i64>) {
  // expected-error @below {{unsupported ops: stablehlo.transpose, stablehlo.constant}}
  %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %z = "stablehlo.transpose"(%y) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %big = stablehlo.constant dense<3000000000> : tensor<i64>
  return %z, %big : tensor<2x3xf32>, tensor<i64>
}

// -----

// CHECK: its bounds must be constants
func.func @main(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %one = arith.constant 1 : index
  // expected-error @below {{unsupported ops: scf.for}}
  %y = scf.for %i = %one to %n step %one iter_args(%h = %x) -> (tensor<4xf32>) {
    scf.yield %h : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{the operands have the types (tensor<4xf32>)}}
  %y = stablehlo.tanh %x : tensor<5xf32>
  return
}

// -----

// expected-error @below {{an argument or result of @main is refused: its shape is dynamic}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = stablehlo.tanh %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @below {{recursion cannot be inlined: @main calls @main}}
func.func @main() {
  call @main() : () -> ()
  return
}

// -----

func.func private @elsewhere()
func.func @main() {
  // expected-error @below {{@elsewhere has no body in this module}}
  call @elsewhere() : () -> ()
  return
}

// -----

#loop = loc("again"(#later))
func.func @main() {
  return
}
// expected-error @below {{the location #later is defined by itself}}
#later = loc("again"(#later))
