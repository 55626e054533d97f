// RUN: ipu-opt %s --inline | filecheck %s --check-prefix=INLINE
// RUN: ipu-opt %s --inline --func-to-graph | filecheck %s
// RUN: not ipu-opt %s --func-to-graph 2>&1 | filecheck %s --check-prefix=EARLY

// INLINE-NOT: @once
// INLINE:     func.func @model(%x: tensor<4xf16>, %unused: tensor<i32>)
// INLINE-NOT: call

// CHECK:      func.func @main() {
// CHECK-NEXT:   %x = graph.input "arg0" : tensor<4xf16>
// CHECK-NEXT:   %unused = graph.input "arg1" : tensor<i32>
// CHECK-NEXT:   %[[A:.+]] = graph.tanh %x
// CHECK-NEXT:   %[[B:.+]] = graph.tanh %[[A]]
// CHECK-NEXT:   graph.output "result0", %[[B]]
// CHECK-NEXT:   graph.output "result1", %x

// EARLY: error: a call remains; run the pass 'inline' first
func.func @once(%x: tensor<4xf16>) -> tensor<4xf16> {
  %y = graph.tanh %x : tensor<4xf16>
  return %y : tensor<4xf16>
}
func.func @model(%x: tensor<4xf16>, %unused: tensor<i32>) -> (tensor<4xf16>, tensor<4xf16>) {
  %y = call @twice(%x) : (tensor<4xf16>) -> tensor<4xf16>
  return %y, %x : tensor<4xf16>, tensor<4xf16>
}
func.func private @twice(%x: tensor<4xf16>) -> tensor<4xf16> {
  %a = call @once(%x) : (tensor<4xf16>) -> tensor<4xf16>
  %b = call @once(%a) : (tensor<4xf16>) -> tensor<4xf16>
  return %b : tensor<4xf16>
}
