// RUN: ipu-opt %s --pass-pipeline=graph-canonicalise --split-input-file | filecheck %s

// Identities go, and constants fold.
// CHECK-LABEL: graph.input "identities"
// CHECK-NEXT:    %[[C:.+]] = graph.constant [3.0, 4.0]
// CHECK-NEXT:    %[[Y:.+]] = graph.sub %[[C]], %x
// CHECK-NEXT:    graph.output "y", %[[Y]]
func.func @main() {
  %x = graph.input "identities" : tensor<2xf32>
  %one = graph.constant 1.0 : tensor<f32>
  %c = graph.constant [2.0, 3.0] : tensor<2xf32>
  %a = graph.mul %one, %x : tensor<2xf32>
  %b = graph.cast %a : tensor<2xf32>
  %sum = graph.add %c, %one : tensor<2xf32>
  %y = graph.sub %sum, %b : tensor<2xf32>
  graph.output "y", %y
  func.return
}

// -----

// The way PyTorch transposes keys is one transpose. A square transpose is not an identity.
// CHECK-LABEL: graph.input "views"
// CHECK-NEXT:    %[[Y:.+]] = graph.transpose %x, permutation = [0, 1, 3, 2]
// CHECK-NEXT:    graph.output "y", %[[Y]]
func.func @main() {
  %x = graph.input "views" : tensor<2x3x4x4xf16>
  %a = graph.reshape %x : tensor<6x4x4xf16>
  %b = graph.transpose %a, permutation = [0, 2, 1] : tensor<6x4x4xf16>
  %y = graph.reshape %b : tensor<2x3x4x4xf16>
  graph.output "y", %y
  func.return
}

// -----

// A flattened linear layer works on whole rows again, and keeps its label. A cast weight is stored cast.
// CHECK-LABEL: graph.input "linear"
// CHECK-NEXT:    %[[W:.+]] = graph.parameter "w" : tensor<4x5xf16>
// CHECK-NEXT:    %[[Y:.+]] = graph.gemm %x, %[[W]] {label = "up"} : tensor<2x3x5xf16>
// CHECK-NEXT:    graph.output "y", %[[Y]]
func.func @main() {
  %x = graph.input "linear" : tensor<2x3x4xf16>
  %w = graph.parameter "w" : tensor<4x5xf32>
  %half = graph.cast %w : tensor<4x5xf16>
  %rows = graph.reshape %x : tensor<6x4xf16>
  %h = graph.gemm %rows, %half {label = "up"} : tensor<6x5xf16>
  %y = graph.reshape %h : tensor<2x3x5xf16>
  graph.output "y", %y
  func.return
}

// -----

// Evenly spaced indices are a slice, and others stay. So does a cast that rounds.
// CHECK-LABEL: graph.input "gathers"
// CHECK:         graph.slice %x, starts = [7], steps = [-2] : tensor<3xf32>
// CHECK:         graph.gather
// CHECK:         graph.cast %x : tensor<8xf16>
func.func @main() {
  %x = graph.input "gathers" : tensor<8xf32>
  %even = graph.constant [-1, 5, 3] : tensor<3xi32>
  %uneven = graph.constant [0, 1, 3] : tensor<3xi32>
  %a = graph.gather %x, %even, axis = 0 : tensor<3xf32>
  %b = graph.gather %x, %uneven, axis = 0 : tensor<3xf32>
  %half = graph.cast %x : tensor<8xf16>
  %c = graph.cast %half : tensor<8xf32>
  graph.output "a", %a
  graph.output "b", %b
  graph.output "c", %c
  func.return
}

// -----

// The transposes between two convolutions cancel across an activation.
// CHECK-LABEL: graph.input "channels"
// CHECK-NEXT:    %[[Y:.+]] = graph.relu %x
// CHECK-NEXT:    graph.output "y", %[[Y]]
func.func @main() {
  %x = graph.input "channels" : tensor<1x4x5x8xf16>
  %a = graph.transpose %x, permutation = [0, 3, 1, 2] : tensor<1x8x4x5xf16>
  %b = graph.relu %a : tensor<1x8x4x5xf16>
  %y = graph.transpose %b, permutation = [0, 2, 3, 1] : tensor<1x4x5x8xf16>
  graph.output "y", %y
  func.return
}
