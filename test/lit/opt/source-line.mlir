// RUN: not ipu-opt %s 2>&1 | filecheck %s --strict-whitespace
// RUN: not ipu-opt < %s 2>&1 | filecheck %s --strict-whitespace

func.func @main() {
  %x = graph.input "x" : tensor<4xf16>
  %y = graph.neg %x : tensor<5xf16>
  func.return
}

// CHECK: {{source-line.mlir|<stdin>}}:6:3: error: 'graph.neg' op expected result type tensor<4xf16>, got tensor<5xf16>
// CHECK-NEXT:{{^}}  %y = graph.neg %x : tensor<5xf16>
// CHECK-NEXT:{{^}}  ^
