// RUN: ipu-opt %s --pass-pipeline='graph-print-clusters' | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='configure{fuse=false},graph-print-clusters' | filecheck %s --check-prefix=OFF

// GELU's result is read twice, so it ends its cluster.
// CHECK:      // cluster: up, bias, act
// CHECK-NEXT: // cluster: negate, sum
// CHECK-NOT:  cluster:
// OFF-NOT:    cluster:
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1 : tensor<64x64xf16>
  %b = graph.parameter "b", seed = 2 : tensor<64xf16>
  %up = graph.gemm %x, %w {label = "up"} : tensor<8x64xf16>
  %biased = graph.add %up, %b {label = "bias"} : tensor<8x64xf16>
  %act = graph.gelu %biased {label = "act"} : tensor<8x64xf16>
  %negated = graph.neg %act {label = "negate"} : tensor<8x64xf16>
  %y = graph.add %negated, %act {label = "sum"} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
