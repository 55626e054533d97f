// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  %x = graph.input "x" : tensor<4x8xf16>
  %w = graph.input "w" : tensor<2x8xf16>
  // expected-error @+1 {{expected a batch, spatial axes and channels, got [4, 8]}}
  %y = graph.conv %x, %w : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x8xf16>
  // expected-error @+1 {{expected one entry for each of 1 spatial axes}}
  %y = graph.conv %x, %w, strides = [1, 1] : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x8xf16>
  // expected-error @+1 {{expected positive window sizes, strides and dilations}}
  %y = graph.conv %x, %w, dilations = [0] : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x8xf16>
  // expected-error @+1 {{padding cannot be negative}}
  %y = graph.conv %x, %w, low = [-1] : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x2x8xf16>
  %w = graph.input "w" : tensor<2x3x8xf16>
  // expected-error @+1 {{a window that spans 3 leaves nothing of 2 padded by 0 and 0}}
  %y = graph.conv %x, %w : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x2xf16>
  // expected-error @+1 {{4 groups do not divide 2}}
  %y = graph.conv %x, %w, groups = 4 : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x4xf16>
  // expected-error @+1 {{expected 4 channels, got 8}}
  %y = graph.conv %x, %w : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2x3x8xf16>
  // expected-error @+1 {{expected a bias of [2]}}
  %y = graph.conv %x, %w, %w : tensor<1x4x2xf16>
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<1x6x8xf16>
  %w = graph.input "w" : tensor<2xf16>
  // expected-error @+1 {{expected one of max, sum, mean, got 'min'}}
  %y = graph.pool "min", %x, sizes = [3] : tensor<1x4x2xf16>
  func.return
}
