// RUN: ipu-opt %s --split-input-file --stablehlo-to-graph | filecheck %s

// Broadcasts become implicit, the reduction keeps its axis, and bf16 is held in f32.
// CHECK:      func.func @centre(%x: tensor<4x8xf32>) -> tensor<4x8xf32>
// CHECK-NEXT:   %[[MEAN:.+]] = graph.reduce "mean", %x, axes = [1], keepdims
// CHECK-NEXT:   %[[Y:.+]] = graph.sub %x, %[[MEAN]]
// CHECK-NEXT:   func.return %[[Y]]
func.func @centre(%x: tensor<4x8xbf16>) -> tensor<4x8xbf16> {
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %eight = stablehlo.constant dense<8.0> : tensor<4xbf16>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xbf16>, tensor<bf16>) -> tensor<4xbf16>
  %mean = stablehlo.divide %sum, %eight : tensor<4xbf16>
  %wide = stablehlo.broadcast_in_dim %mean, dims = [0] : (tensor<4xbf16>) -> tensor<4x8xbf16>
  %y = stablehlo.subtract %x, %wide : tensor<4x8xbf16>
  %unused = stablehlo.popcnt %x : tensor<4x8xbf16>
  return %y : tensor<4x8xbf16>
}

// -----

// CHECK:      @activations
// CHECK-NEXT:   graph.sigmoid %x
// CHECK-NEXT:   graph.relu
// CHECK-NEXT:   func.return
func.func @activations(%x: tensor<8xf32>) -> tensor<8xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<8xf32>
  %zero = stablehlo.subtract %one, %one : tensor<8xf32>
  %n = stablehlo.negate %x : tensor<8xf32>
  %e = stablehlo.exponential %n : tensor<8xf32>
  %d = stablehlo.add %one, %e : tensor<8xf32>
  %s = stablehlo.divide %one, %d : tensor<8xf32>
  %y = stablehlo.maximum %s, %zero : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// An index out of range takes the last branch.
// CHECK:      @branch
// CHECK-DAG:    %[[LAST:.+]] = graph.neg %x
// CHECK-DAG:    %[[FIRST:.+]] = graph.compare "eq", %i,
// CHECK:        graph.select %[[FIRST]], %x, %[[LAST]]
func.func @branch(%x: tensor<8xf32>, %i: tensor<i32>) -> tensor<8xf32> {
  %y = "stablehlo.case"(%i) ({
    stablehlo.return %x : tensor<8xf32>
  }, {
    %n = stablehlo.negate %x : tensor<8xf32>
    stablehlo.return %n : tensor<8xf32>
  }) : (tensor<i32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// What does not change leaves the loop, and a slice at the counter is a stacked operand.
// CHECK:      @loop
// CHECK:        %[[ONCE:.+]] = graph.exp %x
// CHECK:        graph.repeat 3 carried(%[[H:.+]] = %x : tensor<8xf32>) invariant(%[[E:.+]] = %[[ONCE]] : tensor<8xf32>) stacked(%[[ROW:.+]] = %{{.+}} : tensor<8xf32>)
// CHECK-NEXT:     %[[P:.+]] = graph.mul %[[H]], %[[ROW]]
// CHECK-NEXT:     %[[NEXT:.+]] = graph.add %[[P]], %[[E]]
// CHECK-NEXT:     graph.yield %[[NEXT]]
func.func @loop(%x: tensor<8xf32>, %w: tensor<6x8xf32>) -> tensor<8xf32> {
  %low = arith.constant 1 : index
  %high = arith.constant 6 : index
  %step = arith.constant 2 : index
  %y = scf.for %i = %low to %high step %step iter_args(%h = %x) -> (tensor<8xf32>) {
    %row = tensor.extract_slice %w[%i, 0] [1, 8] [1, 1] : tensor<6x8xf32> to tensor<8xf32>
    %e = graph.exp %x : tensor<8xf32>
    %p = graph.mul %h, %row : tensor<8xf32>
    %next = graph.add %p, %e : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}
