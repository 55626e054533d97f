// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  %s = graph.input "s" : tensor<4x2xf16>
  // expected-error @+1 {{got f16}}
  %y = graph.shl %s, %s : tensor<4x2xf16>
  func.return
}

// -----

func.func @main() {
  %w = graph.input "w" : tensor<4x2xi32>
  %s = graph.input "s" : tensor<4x2xf16>
  // expected-error @+1 {{expected 8 or 4 bits, got 2}}
  %y = graph.dequantise %w, %s, %s, bits = 2 : tensor<4x32xf16>
  func.return
}

// -----

func.func @main() {
  %s = graph.input "s" : tensor<4x2xf16>
  // expected-error @+1 {{expected rows of i32 words}}
  %y = graph.dequantise %s, %s, %s, bits = 8 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %w = graph.input "w" : tensor<4x2xi32>
  %t = graph.input "t" : tensor<3xf16>
  // expected-error @+1 {{3 groups do not divide a row of 8 codes}}
  %y = graph.dequantise %w, %t, %t, bits = 8 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %w = graph.input "w" : tensor<4x2xi32>
  %s = graph.input "s" : tensor<4x2xf16>
  %t = graph.input "t" : tensor<3xf16>
  // expected-error @+1 {{does not broadcast to the groups}}
  %y = graph.dequantise %w, %s, %t, bits = 8 : tensor<4x8xf16>
  func.return
}

// -----

func.func @main() {
  %w = graph.input "w" : tensor<4x2xi32>
  // expected-error @+1 {{got i32}}
  %y = graph.dequantise %w, %w, %w, bits = 8 : tensor<4x8xf16>
  func.return
}
