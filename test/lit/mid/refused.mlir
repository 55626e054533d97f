// RUN: ipu-opt %s --pass-pipeline='configure{tiles=4},mid-lower' --split-input-file --verify-diagnostics

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{no kernel named 'nonesuch' is declared}}
  %y = mid.compute "c" "nonesuch"(%x) : !mid.tensor<8x16xf16, grid [d0 2]>
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{calls the unknown function 'wibble'}}
  %y = mid.compute "c" "pointwise"(%x) {expression = "wibble.f16($0)"} : !mid.tensor<8x16xf16, grid [d0 2]>
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{has an expression with no ',' or ')'}}
  %y = mid.compute "c" "pointwise"(%x) {expression = "add.f16($0"} : !mid.tensor<8x16xf16, grid [d0 2]>
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{the kernel 'gemm' needs its second input in right order}}
  %y = mid.compute "c" "gemm"(%x, %x) : !mid.tensor<8x16xf16, grid [d0 2]>
  mid.output "y" %y
  func.return
}

// -----

func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  // expected-error @+1 {{the layout needs 8 tiles, and there are 4}}
  %y = mid.move "m" %x : !mid.tensor<8x16xf16, grid [d0 8]>
  mid.output "y" %y
  func.return
}
