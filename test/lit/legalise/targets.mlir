// One graph, legalised for each target.
// RUN: ipu-opt %s -p 'configure{target=ipu21},graph-legalise' | filecheck %s --check-prefix=WHOLE
// RUN: ipu-opt %s -p 'configure{target=cuda},graph-legalise' | filecheck %s --check-prefix=WHOLE
// RUN: not ipu-opt %s -p 'configure{target=gc200},graph-legalise' 2>&1 | filecheck %s --check-prefix=GC200
// RUN: sed 's/, value_scale = -4//' %s > %t
// RUN: ipu-opt %t -p 'configure{target=tensix},graph-legalise' | filecheck %s --check-prefix=TENSIX
// RUN: ipu-opt %t -p 'configure{target=rdu},graph-legalise' | filecheck %s --check-prefix=RDU
// RUN: not ipu-opt %t -p 'configure{target=generic},graph-legalise' 2>&1 | filecheck %s --check-prefix=GENERIC

func.func @main() {
  %x = graph.input "x" : tensor<1x2x8x4xf16>
  %scale = graph.parameter "scale", seed = 1 : tensor<4xf16>
  %n = graph.rms_norm %x, %scale, epsilon = 1.0e-05 {label = "norm"} : tensor<1x2x8x4xf16>
  %a = graph.attention %n, %n, %n, scale = 0.5, value_scale = -4 {label = "mix"} : tensor<1x2x8x4xf16>
  %y = graph.gelu %a : tensor<1x2x8x4xf16>
  graph.output "y", %y
  func.return
}

// WHOLE:      graph.rms_norm
// WHOLE-NEXT: graph.attention
// WHOLE-NEXT: graph.gelu

// GC200: targets.mlir:14:3: error: gc200 cannot run 'graph.gemm': its matrix unit cannot read f8 operands

// TENSIX:      graph.rms_norm
// TENSIX:      graph.gemm {{.*}} transpose_rhs
// TENSIX-NEXT: graph.softmax
// TENSIX-NEXT: graph.gemm {{.*}} {label = "mix"}
// TENSIX-NEXT: graph.gelu

// RDU-NOT:  graph.rms_norm
// RDU:      graph.rsqrt
// RDU:      graph.gemm
// RDU-NOT:  graph.softmax
// RDU:      graph.exp
// RDU:      graph.gemm
// RDU-NEXT: graph.gelu

// GENERIC: :14:3: error: generic cannot run 'graph.attention': a site has no room for the scores
