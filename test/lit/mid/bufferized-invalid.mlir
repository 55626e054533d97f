// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline=mid-bufferize

func.func @main() {
  %b = low.buffer "b" 64 bytes on <0:2> any
  // expected-error @+1 {{the tensor needs 512 bytes, not 64}}
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %b = low.buffer "b" 512 bytes on <0> any
  // expected-error @+1 {{tile 1 does not hold buffer 'b'}}
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  func.return
}

// -----

func.func @main() {
  %b = low.buffer "b" 512 bytes on <0:2> any
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  // expected-error @+1 {{expected to follow the mid.compute or mid.move whose result it stores}}
  mid.store %x into %b
  func.return
}

// -----

func.func @main() {
  %b = low.buffer "b" 512 bytes on <0:2> any
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  %y = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  // expected-error @+1 {{a stored value can be read only through a mid.load}}
  mid.store %y into %b
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %b = low.buffer "b" 512 bytes on <0:2> any
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  %y = mid.move "m" %x : !mid.tensor<8x64xf16>
  // expected-error @+1 {{the tensor needs 1024 bytes, not 512}}
  mid.store %y into %b
  func.return
}

// -----

func.func @main() {
  %b = low.buffer "b" 512 bytes on <0:2> any
  // expected-error @+1 {{the module is already bufferized}}
  %x = mid.load %b : !mid.tensor<8x64xf16, grid [d0 2]>
  mid.output "y" %x
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  %a = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  // expected-error @+1 {{run mid-outline-kernels first}}
  %y = mid.compute "a" "pointwise"(%a) {expression = "neg.f16($0)"} absorbs [0] : !mid.tensor<8x64xf16, grid [d0 2]>
  func.return
}
