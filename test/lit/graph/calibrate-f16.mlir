// RUN: python -c "import numpy, sys; numpy.savez(sys.argv[1], x=numpy.full(4, 400.0))" %t.npz
// RUN: ipu-opt %s --pass-pipeline='configure{precision=f16 calibrate=%t.npz},graph-calibrate-f16' 2>%t.err | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file=%t.err

// Only the ops that hold 120,000 are pinned.
// CHECK: {label = "negated"}
// CHECK: {label = "grown", plan = {precision = "f32"}}
// CHECK: {label = "bounded", plan = {precision = "f32"}}
// CHECK: {label = "after"}
// REMARK: remark: stays in f32: it holds values up to 1.2e+05
func.func @main() {
  %x = graph.input "x" : tensor<4xf32>
  %gain = graph.constant -300.0 : tensor<f32>
  %negated = graph.neg %x {label = "negated"} : tensor<4xf32>
  %grown = graph.mul %negated, %gain {label = "grown"} : tensor<4xf32>
  %bounded = graph.tanh %grown {label = "bounded"} : tensor<4xf32>
  %y = graph.neg %bounded {label = "after"} : tensor<4xf32>
  graph.output "y", %y
  func.return
}
