// RUN: ipu-opt %s --split-input-file --verify-diagnostics

func.func @main() {
  %x = mid.input "x" <[8]> : !mid.tensor<8xf32>
  // expected-error @+1 {{expected a mid.state, or a loop's entry of one}}
  mid.assign "s" %x = %x
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8]> : !mid.tensor<8xf32>
  %s = mid.state "s" : !mid.tensor<8xf32, grid [d0 2]>
  // expected-error @+1 {{expected a value in the state's layout}}
  mid.assign "s" %s = %x
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8]> : !mid.tensor<8xf32>
  // expected-error @+1 {{state is whole shards}}
  %s = mid.state "s" : !mid.tensor<8xf32, grid [partial 2]>
  func.return
}
