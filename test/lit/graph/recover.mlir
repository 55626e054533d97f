// RUN: ipu-opt %s --split-input-file --pass-pipeline=graph-recover-gelu,graph-recover-norms,graph-recover-attention | filecheck %s

// CHECK-LABEL: graph.input "gelu"
// CHECK:         graph.gelu %x, exact {label = "act"}
// CHECK:         %other = graph.mul
func.func @main() {
  %x = graph.input "gelu" : tensor<8xf32>
  %root = graph.constant 1.4142135 : tensor<f32>
  %one = graph.constant 1.0 : tensor<f32>
  %half = graph.constant 0.5 : tensor<f32>
  %a = graph.div %x, %root : tensor<8xf32>
  %b = graph.erf %a : tensor<8xf32>
  %c = graph.add %b, %one : tensor<8xf32>
  %d = graph.mul %x, %c : tensor<8xf32>
  %y = graph.mul %d, %half {label = "act"} : tensor<8xf32>
  %other = graph.mul %d, %root : tensor<8xf32>
  graph.output "y", %y
  graph.output "other", %other
  func.return
}

// -----

// CHECK-LABEL: graph.input "norm"
// CHECK:         %y = graph.layer_norm %x, %scale, %bias, epsilon = 0.5
// CHECK-NEXT:    graph.output "y", %y
func.func @main() {
  %x = graph.input "norm" : tensor<4x8xf32>
  %scale = graph.parameter "scale" : tensor<8xf32>
  %bias = graph.parameter "bias" : tensor<8xf32>
  %epsilon = graph.constant 0.5 : tensor<f32>
  %mean = graph.reduce "mean", %x, axes = [1], keepdims : tensor<4x1xf32>
  %centred = graph.sub %x, %mean : tensor<4x8xf32>
  %squares = graph.mul %centred, %centred : tensor<4x8xf32>
  %variance = graph.reduce "mean", %squares, axes = [1], keepdims : tensor<4x1xf32>
  %sum = graph.add %variance, %epsilon : tensor<4x1xf32>
  %root = graph.sqrt %sum : tensor<4x1xf32>
  %normed = graph.div %centred, %root : tensor<4x8xf32>
  %scaled = graph.mul %scale, %normed : tensor<4x8xf32>
  %y = graph.add %scaled, %bias : tensor<4x8xf32>
  graph.output "y", %y
  func.return
}

// -----

// Columns are not rows.
// CHECK-LABEL: graph.input "columns"
// CHECK-NOT:     norm
// CHECK:         graph.output
func.func @main() {
  %x = graph.input "columns" : tensor<4x8xf32>
  %epsilon = graph.constant 0.5 : tensor<f32>
  %squares = graph.mul %x, %x : tensor<4x8xf32>
  %mean = graph.reduce "mean", %squares, axes = [0], keepdims : tensor<1x8xf32>
  %sum = graph.add %mean, %epsilon : tensor<1x8xf32>
  %root = graph.rsqrt %sum : tensor<1x8xf32>
  %y = graph.mul %x, %root : tensor<4x8xf32>
  graph.output "y", %y
  func.return
}

// -----

// CHECK-LABEL: graph.input "attention"
// CHECK-NEXT:    %y = graph.attention %q, %q, %q, scale = 0.25, causal
// CHECK-NEXT:    graph.output "y", %y
func.func @main() {
  %q = graph.input "attention" : tensor<1x3x2x16xf32>
  %four = graph.constant 4.0 : tensor<f32>
  %mask = graph.constant [0.0, -inf, 0.0, 0.0] : tensor<2x2xf32>
  %scores = graph.gemm %q, %q, transpose_rhs : tensor<1x3x2x2xf32>
  %scaled = graph.div %scores, %four : tensor<1x3x2x2xf32>
  %masked = graph.add %scaled, %mask : tensor<1x3x2x2xf32>
  %weights = graph.softmax %masked, axis = 3 : tensor<1x3x2x2xf32>
  %y = graph.gemm %weights, %q : tensor<1x3x2x16xf32>
  graph.output "y", %y
  func.return
}

// -----

// The weights are wanted too.
// CHECK-LABEL: graph.input "weights"
// CHECK-NOT:     graph.attention
func.func @main() {
  %q = graph.input "weights" : tensor<1x3x2x16xf32>
  %scores = graph.gemm %q, %q, transpose_rhs : tensor<1x3x2x2xf32>
  %weights = graph.softmax %scores, axis = 3 : tensor<1x3x2x2xf32>
  %y = graph.gemm %weights, %q : tensor<1x3x2x16xf32>
  graph.output "y", %y
  graph.output "p", %weights
  func.return
}

// -----

// A softmax by hand, and a mask of whole keys. Zeroing those keys makes the added fill exact.
// CHECK-LABEL: graph.input "keys"
// CHECK:         %[[MASK:.+]] = graph.select %keep, %{{.+}}, %{{.+}} : tensor<2xf32>
// CHECK:         %[[K:.+]] = graph.select %{{.+}}, %q, %{{.+}} : tensor<1x1x2x4xf32>
// CHECK:         graph.attention %q, %[[K]], %v, %[[MASK]], scale = 1.0
func.func @main() {
  %q = graph.input "keys" : tensor<1x1x2x4xf32>
  %v = graph.input "v" : tensor<1x1x2x4xf32>
  %keep = graph.input "keep" : tensor<2xi1>
  %fill = graph.constant -10000.0 : tensor<f32>
  %scores = graph.gemm %q, %q, transpose_rhs : tensor<1x1x2x2xf32>
  %masked = graph.select %keep, %scores, %fill : tensor<1x1x2x2xf32>
  %peak = graph.reduce "max", %masked, axes = [3], keepdims : tensor<1x1x2x1xf32>
  %shifted = graph.sub %masked, %peak : tensor<1x1x2x2xf32>
  %powers = graph.exp %shifted : tensor<1x1x2x2xf32>
  %total = graph.reduce "sum", %powers, axes = [3], keepdims : tensor<1x1x2x1xf32>
  %weights = graph.div %powers, %total : tensor<1x1x2x2xf32>
  %y = graph.gemm %weights, %v : tensor<1x1x2x4xf32>
  graph.output "y", %y
  func.return
}

// -----

// A key that only some queries see might be NaN, so this select cannot become a sum.
// CHECK-LABEL: graph.input "pairs"
// CHECK-NOT:     graph.attention
// CHECK:         graph.output
func.func @main() {
  %q = graph.input "pairs" : tensor<1x1x2x4xf32>
  %v = graph.input "v" : tensor<1x1x2x4xf32>
  %keep = graph.input "keep" : tensor<2x2xi1>
  %fill = graph.constant -inf : tensor<f32>
  %scores = graph.gemm %q, %q, transpose_rhs : tensor<1x1x2x2xf32>
  %masked = graph.select %keep, %scores, %fill : tensor<1x1x2x2xf32>
  %weights = graph.softmax %masked, axis = 3 : tensor<1x1x2x2xf32>
  %y = graph.gemm %weights, %v : tensor<1x1x2x4xf32>
  graph.output "y", %y
  func.return
}
