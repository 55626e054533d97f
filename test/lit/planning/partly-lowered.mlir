// RUN: ipu-opt %s --split-input-file --verify-diagnostics --pass-pipeline='graph-to-mid{tiles=4 effort=0}' | filecheck %s

// The mid op stays as it is. The input is laid out for it, and the graph op after it is planned where it left off.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 4]>
// CHECK-NEXT:  %b = mid.compute "mine" "pointwise"(%x) {expression = "relu.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 4]>
// CHECK-NEXT:  %n = mid.compute "theirs" "pointwise"(%b) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 4]>
// CHECK-NEXT:  %d = mid.move "read" %n : !mid.tensor<8x64xf16, grid [d1 2]>
// CHECK-NEXT:  mid.output "read" %d
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %a = builtin.unrealized_conversion_cast %x : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d0 4]>
  %b = mid.compute "mine" "pointwise"(%a) {expression = "relu.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 4]>
  %c = builtin.unrealized_conversion_cast %b : !mid.tensor<8x64xf16, grid [d0 4]> to tensor<8x64xf16>
  %n = graph.neg %c {label = "theirs", plan = {layout = "operand0"}} : tensor<8x64xf16>
  %d = builtin.unrealized_conversion_cast %n : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d1 2]>
  mid.output "read" %d
  func.return
}

// -----

// In a loop, a given parameter is moved out to where the host can write it.
// CHECK-LABEL: func.func @main
// CHECK:       %w = mid.parameter "w"
// CHECK:       mid.repeat {{.*}} invariant(%[[W:\w+]] = %w)
// CHECK:         %b = mid.compute "mine" "pointwise"(%{{.*}}, %[[W]])
// CHECK-NOT:   unrealized_conversion_cast
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %y = graph.repeat 3 carried(%h = %x : tensor<8x64xf16>) {
    %a = builtin.unrealized_conversion_cast %h : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d0 4]>
    %w = mid.parameter "w" <"['seeded','f16',[8,64],1,0.0,1.0]"> : !mid.tensor<8x64xf16, grid [d0 4]>
    %b = mid.compute "mine" "pointwise"(%a, %w) {expression = "add.f16($0, $1)"} : !mid.tensor<8x64xf16, grid [d0 4]>
    %c = builtin.unrealized_conversion_cast %b : !mid.tensor<8x64xf16, grid [d0 4]> to tensor<8x64xf16>
    graph.yield %c
  }
  graph.output "y", %y
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  // expected-error @+1 {{a cast cannot change the shape or the element type}}
  %a = builtin.unrealized_conversion_cast %x : tensor<8x64xf16> to !mid.tensor<8x64xf32>
  mid.output "y" %a
  func.return
}

// -----

func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  // expected-error @+1 {{takes only a cast of one tensor to or from one distributed tensor}}
  %a = builtin.unrealized_conversion_cast %x : tensor<8x64xf16> to tensor<512xf16>
  graph.output "y", %a
  func.return
}

// -----

func.func @main() {
  %w = mid.parameter "w" <"['seeded','f16',[8,64],1,0.0,1.0]"> : !mid.tensor<8x64xf16, grid [share 2]>
  // expected-error @+1 {{a graph value cannot be partial sums or shares}}
  %a = builtin.unrealized_conversion_cast %w : !mid.tensor<8x64xf16, grid [share 2]> to tensor<8x64xf16>
  graph.output "y", %a
  func.return
}
