// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline=mid-call-kernels,mid-expand-moves

func.func @main() {
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  // expected-error @+1 {{has no buffers yet; run mid-bufferize first}}
  %y = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{'mid.input' remains after mid-expand-moves}}
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  func.return
}
