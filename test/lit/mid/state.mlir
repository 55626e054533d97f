// RUN: ipu-opt %s -p 'configure{tiles=2},mid-snapshot-state' | filecheck %s --check-prefix=SNAPSHOT
// RUN: ipu-opt %s -p 'configure{tiles=2},mid-to-low' | filecheck %s --check-prefix=LOW
// RUN: ipu-opt %s -p 'compile{tiles=2}' | ipu-opt | filecheck %s --check-prefix=TARGET

// Only the program that outputs the old value copies it. The other updates the state's one buffer in place.
// SNAPSHOT:      mid.program "step"
// SNAPSHOT-NOT:  mid.snapshot
// SNAPSHOT:      mid.program "swap"
// SNAPSHOT:      %[[OLD:\w+]] = mid.snapshot "s" %t
// SNAPSHOT:      mid.assign "s" %t = %x
// SNAPSHOT-NEXT: mid.output "swap/old" %[[OLD]]

// LOW:      low.bind %s weight "s" state on <0:2>
// LOW-NOT:  low.copy
// LOW:      low.call "negate" %s = {{.*}}(%s)
// LOW-NOT:  low.copy
// LOW:      low.program "swap"
// LOW:      low.copy "s" %{{\w+}} = %s
// LOW:      low.copy "s" %s = %x

// TARGET: target.bind weight "s" state at
// TARGET: target.program "step"
// TARGET: target.program "swap"
func.func @main() {
  mid.program "step"
  %s = mid.state "s" : !mid.tensor<8xf32, grid [d0 2]>
  %n = mid.compute "negate" "pointwise"(%s) {expression = "neg.f32($0)"} : !mid.tensor<8xf32, grid [d0 2]>
  mid.assign "s" %s = %n
  mid.program "swap"
  %t = mid.state "s" : !mid.tensor<8xf32, grid [d0 2]>
  %x = mid.input "swap/x" <[8]> : !mid.tensor<8xf32, grid [d0 2]>
  mid.assign "s" %t = %x
  mid.output "swap/old" %t
  func.return
}
