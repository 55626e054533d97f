// RUN: ipu-opt -canonicalise %s --cse --dce --dump-pass-pipeline --pass-statistics 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REPORT < %t
// CHECK:      %a = graph.tanh %x
// CHECK-NEXT: graph.add %a, %a
// REPORT:      builtin.module(canonicalize,cse,dce)
// REPORT:      canonicalize: ran 1, changed the IR 1
// REPORT-NEXT:   -1 graph.exp
// REPORT-NEXT:   -1 graph.transpose
// REPORT:      dce: ran 1, changed the IR 0

// RUN: ipu-opt %s -p 'dce,dce,graph-canonicalize' --print-ir-before-all --mlir-print-ir-after-change 2>&1 | grep Dump | filecheck %s --check-prefix=CHANGE
// CHANGE:      Before dce
// CHANGE-NEXT: After dce
// CHANGE-NEXT: Before dce
// CHANGE-NEXT: Before graph-canonicalise
// CHANGE-NEXT: After graph-canonicalise

// RUN: ipu-opt %s --graph-to-mid='tiles=2 precision=f32' --print-ir-before=graph-optimise --print-ir-after=graph-to-mid -o %t 2>&1 | filecheck %s --check-prefix=NAMED
// NAMED: IR Dump Before graph-optimise
// NAMED: graph.exp
// NAMED: IR Dump After graph-to-mid
// NAMED: mid.compute {{.*}}xf32

// RUN: not ipu-opt %s --dce --graph-lower --print-ir-after-failure 2>&1 | filecheck %s --check-prefix=FAILURE
// FAILURE-NOT: After dce
// FAILURE:     IR Dump After graph-lower Failed
// FAILURE:     error:

// The pattern of higher benefit wins, from a file or from the module.
// RUN: ipu-opt %s --apply-pdl=pdl-file=%S/Inputs/rules.mlir | filecheck %s --check-prefix=PDL
// RUN: cat %S/Inputs/rules.mlir %s | ipu-opt --apply-pdl | filecheck %s --check-prefix=PDL
// RUN: sed s/erf/tanh/ %S/Inputs/rules.mlir > %t && cat %t %s | not ipu-opt --apply-pdl 2>&1 | filecheck %s --check-prefix=LOOPS
// RUN: sed s/erf/nothing/ %S/Inputs/rules.mlir > %t && cat %t %s | not ipu-opt --apply-pdl 2>&1 | filecheck %s --check-prefix=UNKNOWN
// PDL-NOT: pdl.
// PDL:     %a = graph.erf %x
// LOOPS:   error: the rewrite patterns do not converge
// UNKNOWN: <stdin>:14:5: error: the op 'graph.nothing' is not registered

// RUN: not ipu-opt %s --cse -p dce 2>&1 | filecheck %s --check-prefix=BOTH
// RUN: not ipu-opt %s --canonicalze 2>&1 | filecheck %s --check-prefix=TYPO
// RUN: ipu-opt --version | filecheck %s --check-prefix=VERSION
// BOTH:    error: give passes as flags or in --pass-pipeline, not both
// TYPO:    did you mean '--canonicalize'?
// VERSION: ipu-compiler {{[0-9]}}
func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %a = graph.tanh %x : tensor<4x8xf16>
  %b = graph.tanh %x : tensor<4x8xf16>
  %dead = graph.exp %x : tensor<4x8xf16>
  %same = graph.transpose %b, permutation = [0, 1] : tensor<4x8xf16>
  %y = graph.add %a, %same : tensor<4x8xf16>
  graph.output "y", %y
  func.return
}
