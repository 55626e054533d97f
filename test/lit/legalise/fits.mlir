// RUN: ipu-opt %s -p graph-legalise --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @deep
// CHECK-COUNT-4: graph.gemm {{.*}} : tensor<2x2xf16>
// CHECK: graph.add {{.*}} : tensor<2x2xf32>
func.func @deep() {
  %x = graph.input "x" : tensor<2x80000xf16>
  // expected-remark @+1 {{its f16 accumulator holds a sum of 32,768 products, not 80,000}}
  %y = graph.gemm %x, %x, transpose_rhs : tensor<2x2xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @too_deep() {
  %x = graph.input "x" : tensor<1x4000000xf16>
  // expected-error @+1 {{ipu21 cannot run 'graph.gemm': its f16 accumulator}}
  %y = graph.gemm %x, %x, transpose_rhs : tensor<1x1xf16>
  func.return
}

// -----

// CHECK-LABEL: func.func @view
// CHECK: graph.gelu %x
// CHECK-NOT: graph.gelu
// CHECK: graph.tanh
builtin.module attributes {ipu.target = "tensix"} {
  func.func @view() {
    %x = graph.input "x" : tensor<2x4xf16>
    %kept = graph.gelu %x : tensor<2x4xf16>
    %t = graph.transpose %kept, permutation = [1, 0] : tensor<4x2xf16>
    // expected-remark @+1 {{a fused op cannot read through 'graph.transpose'}}
    %y = graph.gelu %t : tensor<4x2xf16>
    graph.output "y", %y
    func.return
  }
}
