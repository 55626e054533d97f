// RUN: ipu-opt %s --split-input-file --verify-diagnostics -p graph-merge-programs,cse | filecheck %s

// Weights are shared across programs. What is computed from them is not, and neither is a reading of state.
// CHECK:      func.func @main() {
// CHECK-NEXT:   graph.program "put"
// CHECK-NEXT:   %w = graph.parameter "w"
// CHECK-NEXT:   graph.exp %w {label = "put/e"}
// CHECK-NEXT:   graph.state "s", program = "put"
// CHECK:        graph.assign "s", %{{.*}}, program = "put"
// CHECK-NEXT:   graph.program "get"
// CHECK-NEXT:   graph.exp %w {label = "get/e"}
// CHECK-NEXT:   graph.state "s", program = "get"
// CHECK:        graph.output "get/y"
// CHECK-NOT:  func.func @get
func.func @put() {
  %w = graph.parameter "w", seed = 1 : tensor<4xf16>
  %e = graph.exp %w {label = "e"} : tensor<4xf16>
  %s = graph.state "s" : tensor<4xf16>
  %t = graph.add %s, %e : tensor<4xf16>
  graph.assign "s", %t
  func.return
}
func.func @get() {
  %w = graph.parameter "w", seed = 1 : tensor<4xf16>
  %e = graph.exp %w {label = "e"} : tensor<4xf16>
  %s = graph.state "s" : tensor<4xf16>
  %y = graph.mul %s, %e : tensor<4xf16>
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %a = graph.state "s" : tensor<4xf16>
  // expected-error @+1 {{the state 's' is tensor<5xf16> here, but tensor<4xf16> where it is first used}}
  %b = graph.state "s" : tensor<5xf16>
  func.return
}

// -----

func.func @main() {
  %a = graph.state "s" : tensor<4xf16>
  graph.assign "s", %a
  // expected-error @+1 {{one program assigns the state 's' twice}}
  graph.assign "s", %a
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4xf16>
  %y = graph.repeat 2 carried(%h = %x : tensor<4xf16>) {
    %s = graph.state "s" : tensor<4xf16>
    graph.yield %s
  }
  %z = graph.repeat 2 carried(%h = %y : tensor<4xf16>) {
    // expected-error @+1 {{one program uses the state 's' in two loops}}
    %s = graph.state "s" : tensor<4xf16>
    graph.yield %s
  }
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected a name without a slash}}
  graph.program "a/b"
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<4xf16>
  %y = graph.repeat 2 carried(%h = %x : tensor<4xf16>) {
    // expected-error @+1 {{expected to be directly inside a function}}
    graph.program "inner"
    graph.yield %h
  }
  func.return
}
