// RUN: ipu-opt %s --pass-pipeline='builtin.module(configure{tiles=64 pin=a:b=c,d=e pin="f:g=h"}, func.func(configure{effort=2}))' | filecheck %s
// CHECK: ipu.target = "ipu21", ipu.tiles = 64 : i64, ipu.pin = ["a:b=c,d=e", "f:g=h"], ipu.effort = 2

// RUN: ipu-opt %s --mlir-print-op-generic -o %t && filecheck %s --check-prefix=GENERIC < %t
// RUN: ipu-opt %t | filecheck %s --check-prefix=CUSTOM
// GENERIC: "graph.gelu"(%x)
// CUSTOM: graph.gelu %x

// RUN: ipu-opt %s -p 'configure{target=generic},graph-legalise' --print-ir-after-all -o %t 2>&1 | filecheck %s --check-prefix=ALL
// ALL: IR Dump After configure
// ALL: graph.gelu
// ALL: IR Dump After graph-legalise
// ALL: graph.tanh

// RUN: ipu-opt %s -p configure,graph-legalise --mlir-print-ir-after=graph-legalise --timing --work-report -o %t 2>&1 | filecheck %s --check-prefix=ONE
// ONE-NOT: After configure
// ONE: IR Dump After graph-legalise
// ONE: Execution time report
// ONE: graph-legalise {{[0-9.]+}}
// ONE: pass graph-legalise
// ONE-NEXT: total charged: {{[0-9]+}}

// RUN: not ipu-opt %s -p configure --work-limit=1 2>&1 | filecheck %s --check-prefix=LIMIT
// LIMIT: error: pass 'configure': work exhausted

// RUN: ipu-opt --list-passes --show-dialects | filecheck %s --check-prefix=LIST
// LIST: graph-legalise Keeps the ops
// LIST: graph-to-mid
// LIST: builtin,func,{{.*}}stablehlo,{{.*}}graph,mid,low,target

// RUN: not ipu-opt %s -p graph-legalize 2>&1 | filecheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: unknown pass 'graph-legalize'; did you mean 'graph-legalise'?

func.func @main() {
  %x = graph.input "x" : tensor<4xf16>
  %y = graph.gelu %x : tensor<4xf16>
  graph.output "y", %y
  func.return
}
