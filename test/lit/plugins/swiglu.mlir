// RUN: ipu-opt %s --load-plugin=%examples/plugins/swiglu.py --pass-pipeline='graph-to-mid{tiles=4}' --split-input-file --verify-diagnostics | filecheck %s

// CHECK: %[[GATE:.+]] = mid.input "gate"
// CHECK: %[[UP:.+]] = mid.input "up"
// CHECK: mid.compute "act" "swiglu"(%[[GATE]], %[[UP]])
func.func @main() {
  %gate = graph.input "gate" : tensor<8x64xf16>
  %up = graph.input "up" : tensor<8x64xf16>
  %y = example.swiglu %gate, %up {label = "act"} : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %gate = graph.input "gate" : tensor<8x64xf16>
  %up = graph.input "up" : tensor<8x32xf16>
  // expected-error @+1 {{expected operands of one shape, got [8, 64] and [8, 32]}}
  %y = example.swiglu %gate, %up : tensor<8x64xf16>
  func.return
}
