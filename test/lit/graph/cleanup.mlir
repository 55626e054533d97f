// RUN: ipu-opt %s --pass-pipeline=graph-cse | filecheck %s --check-prefix=CSE
// RUN: ipu-opt %s --pass-pipeline=graph-dce | filecheck %s --check-prefix=DCE
// RUN: ipu-opt %s --pass-pipeline=graph-label | filecheck %s --check-prefix=LABEL

// CSE:      %a = graph.softmax
// CSE-NEXT: %c = graph.softmax %x, axis = 1
// CSE-NEXT: graph.add %a, %a
// CSE-NEXT: graph.add %a, %c

// DCE:      graph.input "unused"
// DCE-NEXT: %a = graph.softmax
// DCE-NEXT: %b = graph.softmax
// DCE-NEXT: %y = graph.add
// DCE-NEXT: graph.output

// LABEL:      graph.input "x" {label = "x.input"}
// LABEL:      %a = graph.softmax %x, axis = 0 {label = "x"}
// LABEL-NEXT: %b = graph.softmax %x, axis = 0 {label = "x_1"}
// LABEL-NEXT: %c = graph.softmax %x, axis = 1 {label = "softmax"}
// LABEL-NEXT: {label = "add"}
// LABEL-NEXT: {label = "add_1"}
func.func @main() {
  %x = graph.input "x" : tensor<4x4xf16>
  %unused = graph.input "unused" : tensor<4xf16>
  %a = graph.softmax %x, axis = 0 {label = "x"} : tensor<4x4xf16>
  %b = graph.softmax %x, axis = 0 {label = "x"} : tensor<4x4xf16>
  %c = graph.softmax %x, axis = 1 : tensor<4x4xf16>
  %y = graph.add %a, %b : tensor<4x4xf16>
  %dead = graph.add %a, %c : tensor<4x4xf16>
  graph.output "y", %y
  func.return
}
