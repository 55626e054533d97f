// RUN: ipu-opt %s --split-input-file --pass-pipeline=mid-bufferize | filecheck %s
// RUN: ipu-opt %s --split-input-file --pass-pipeline=mid-bufferize | ipu-opt --split-input-file --pass-pipeline=mid-bufferize,mid-call-kernels | filecheck %s --check-prefix=CALL

// The first kernel may not overwrite the input. The second works in place, and a move that does nothing is its buffer.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = low.buffer "x" 512 bytes on <0:2>
// CHECK-NEXT:  low.bind %x input "x"
// CHECK-NEXT:  %a = low.buffer "a.elementwise.0" 512 bytes on <0:2>
// CHECK-NEXT:  %[[X:\w+]] = mid.load %x : !mid.tensor<8x64xf16, grid [d0 2]>
// CHECK-NEXT:  %[[A:\w+]] = mid.compute "a" "pointwise"(%[[X]])
// CHECK-NEXT:  mid.store %[[A]] into %a
// CHECK-NEXT:  %[[AGAIN:\w+]] = mid.load %a
// CHECK-NEXT:  %[[B:\w+]] = mid.compute "b" "pointwise"(%[[AGAIN]])
// CHECK-NEXT:  mid.store %[[B]] into %a
// CHECK-NEXT:  low.bind %a output "y"

// CALL-LABEL: func.func @main
// CALL-NOT:   mid.
// CALL:       low.call "a" %a = {{.*}}neg.f16($0){{.*}}(%x) <(tile, variant)
// CALL-NEXT:  [0, 0]
// CALL-NEXT:  [1, 0]>
// CALL-NEXT:  low.call "b" %a = {{.*}}abs.f16($0){{.*}}(%a)
func.func @main() {
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  %a = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  %b = mid.compute "b" "pointwise"(%a) {expression = "abs.f16($0)"} : !mid.tensor<8x64xf16, grid [d0 2]>
  %y = mid.move "flat" %b<reshape [512]> : !mid.tensor<512xf16, grid [d0 2]>
  mid.output "y" %y
  func.return
}

// -----

// A loop copies its input into the buffer that it carries, and steps through its stack.
// CHECK-LABEL: func.func @main
// CHECK:       %w = low.buffer {{.*}} 1536 bytes
// CHECK:       %h = low.buffer "loop.carried" 512 bytes
// CHECK-NEXT:  low.copy "loop" %h = %x
// CHECK:       low.repeat 3 {
// CHECK-NEXT:    %row = low.step %w stride 512
// CHECK:         mid.store %{{.*}} into %h
// CHECK-NEXT:  }
// CHECK-NEXT:  low.bind %h output "y"

// CALL:      low.repeat 3 {
// CALL-NEXT:   low.step
// CALL-NEXT:   low.call "sum" %h = {{.*}}(%h, %row)
func.func @main() {
  %x = mid.input "x" <[8, 64]> : !mid.tensor<8x64xf16, grid [d0 2]>
  %w = mid.parameter "w" <"['seeded','f16',[3,8,64],1,0.0,1.0]"> : !mid.tensor<8x64xf16, grid [d0 2], stack 3>
  %y = mid.repeat "loop" 3 carried(%h = %x) stacked(%row = %w) {
    %next = mid.compute "sum" "pointwise"(%h, %row) {expression = "add.f16($0, $1)"} : !mid.tensor<8x64xf16, grid [d0 2]>
    mid.yield %next
  }
  mid.output "y" %y
  func.return
}
