// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  // expected-error @+1 {{operand #0 of 'graph.neg' does not dominate this use}}
  %a = "graph.neg"(%b) : (tensor<4xf16>) -> tensor<4xf16>
  %b = "graph.neg"(%a) : (tensor<4xf16>) -> tensor<4xf16>
  func.return
}

// -----

func.func @main() {
  // expected-error @below {{%nowhere is used but never defined}}
  %a = "graph.neg"(%nowhere) : (tensor<4xf16>) -> tensor<4xf16>
  func.return
}

// -----

func.func @main() {
  %a = graph.nonsense : tensor<4xf16> // expected-error-re {{{{graph\.[a-z]+}}' is not registered}}
}

// -----

func.func @main() {
  // expected-error @above {{at most one block}}
  func.return
^second:
  func.return
}

// -----

// expected-error @+1 {{expected its block to end with a terminator}}
"func.func"() <{sym_name = "main", function_type = () -> ()}> ({
^entry:
}) : () -> ()

// -----

// expected-error @+1 {{tiles must be from 1 to 1472 on ipu21, got 2000}}
builtin.module attributes {ipu.tiles = 2000} {}

// -----

// expected-error @+1 {{precision needs a name or text}}
builtin.module attributes {ipu.precision = 16} {}
