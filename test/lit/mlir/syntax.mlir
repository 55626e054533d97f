// RUN: ipu-opt %s --verify-roundtrip --print-debuginfo | filecheck %s

// The short forms become the generic form of the specification, and aliases of locations may come last.
// CHECK: dense<[0xff800000, 1.000000e-06, 0x7fc00000]> : tensor<3xf32>
// CHECK: dense<[true, false, false, false, false, false, false, false, false, true]>
// CHECK: "stablehlo.slice"(%x) <{start_indices = array<i64: 0, 1>, limit_indices = array<i64: 4, 8>, strides = array<i64: 1, 3>}>
// CHECK-SAME: loc("slice"("model.py":7:3))
// CHECK: "stablehlo.compare"(%x, %x) <{comparison_direction = #stablehlo<comparison_direction GE>, compare_type = #stablehlo<comparison_type FLOAT>}>
// CHECK: #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
// CHECK: "stablehlo.reduce"(%x, %zero) <{dimensions = array<i64: 0>}>
// CHECK: "stablehlo.add"
// CHECK: graph.rms_norm %x, %sum, epsilon = 1.0e-06
#early = loc("model.py":7:3 to :20)
module @jit_f {
  sdy.mesh @mesh = <[]>
  func.func public @main(%x: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>} loc("x")) {
    %special = stablehlo.constant dense<[0xFF800000, 1e-06, 0x7FC00000]> : tensor<3xf32>
    %packed = stablehlo.constant dense<"0x0102"> : tensor<10xi1>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %part = stablehlo.slice %x [0:4, 1:8:3] : (tensor<4x8xf32>) -> tensor<4x3xf32> loc(#late)
    %more = stablehlo.compare GE, %x, %x, FLOAT : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xi1>
    %dot = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x4xf32>
    %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4x8xf32>, tensor<f32>) -> tensor<8xf32>
    %norm = graph.rms_norm %x, %sum, epsilon = 1e-06 : tensor<4x8xf32> loc(fused<"why">[#early, #late])
    return
  }
}
#late = loc("slice"(#early))
