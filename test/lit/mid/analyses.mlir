// RUN: ipu-opt %s --check-analyses --pass-pipeline='mid-print-schedule,mid-print-buffers,mid-print-layouts,mid-print-outlines' | filecheck %s
// RUN: ipu-opt %s --pass-pipeline='mid-lower' | filecheck %s --check-prefix=LOW
// RUN: ipu run %s --tiles 4

// CHECK:      item 2: mid.compute "twice"
// CHECK-NEXT: item 3: mid.compute "join" fusing mid.compute "left" fusing mid.compute "right"

// A value that is read twice is kept, though a kernel asks to absorb it. The sum then overwrites it.
// CHECK:      slot 0: input holds %x
// CHECK-NEXT: slot 1: constant holds %w
// CHECK-NEXT: slot 2: temporary holds %twice, %join, %flat, %h, %next, %looped
// CHECK-NEXT: slot 3: constant entry of slot 1 holds %e
// CHECK-NEXT: slot 4: output holds %turned
// CHECK-NEXT: slot 5: output holds %total
// CHECK-NEXT: elided: %left
// CHECK-NEXT: elided: %right

// CHECK:      slot 1: standard, 384 bytes on 2 tiles, 128xf16, grid [d0 2], stack 3, standard
// CHECK:      slot 4: interleaved, 128 bytes on 2 tiles

// CHECK:      outline twice.elementwise.0: elementwise inputs [0] outputs [2] elements 128 ops 1
// CHECK-NEXT: outline join.elementwise.0: elementwise inputs [2] outputs [2] elements 128 ops 3
// CHECK-NEXT: outline loop.iterate.0: iterate inputs [2, 1] outputs [2] elements 128 ops 2
// CHECK-NEXT: outline step.elementwise.0: elementwise inputs [2, 3] outputs [2]
// CHECK-NEXT: outline turn.shape.0: shape inputs [2] outputs [4]
// CHECK-NEXT: outline total.reduction.0: reduction inputs [4] outputs [5] elements 16 ops 1
// CHECK:      %left = mid.compute

// LOW:      low.call "twice" %[[T:[^ ]+]] =
// LOW-NOT:  low.buffer
// LOW:      low.call "join" %[[T]] = {{.*}}add.f16(neg.f16($0), abs.f16($0)){{.*}}(%[[T]])
// LOW:      low.repeat 3
// LOW-NEXT:   low.step
// LOW-NEXT:   low.call "step" %[[T]] =
// LOW-NOT:    low.copy "loop"
// LOW:      low.exchange "turn"
// LOW-NOT:  mid.compute
func.func @main() {
  %x = mid.input "x" <[8, 16]> : !mid.tensor<8x16xf16, grid [d0 2]>
  %w = mid.parameter "w" <"['seeded','f16',[3,128],1,0,1]"> : !mid.tensor<128xf16, grid [d0 2], stack 3, standard>
  %twice = mid.compute "twice" "pointwise"(%x) {expression = "mul.f16($0, 2.0)"} : !mid.tensor<8x16xf16, grid [d0 2]>
  %left = mid.compute "left" "pointwise"(%twice) {expression = "neg.f16($0)"} absorbs [0] : !mid.tensor<8x16xf16, grid [d0 2]>
  %right = mid.compute "right" "pointwise"(%twice) {expression = "abs.f16($0)"} absorbs [0] : !mid.tensor<8x16xf16, grid [d0 2]>
  %join = mid.compute "join" "pointwise"(%left, %right) {expression = "add.f16($0, $1)"} absorbs [0, 1] : !mid.tensor<8x16xf16, grid [d0 2]>
  %flat = mid.move "flat" %join<reshape [128]> : !mid.tensor<128xf16, grid [d0 2]>
  %looped = mid.repeat "loop" 3 carried(%h = %flat) stacked(%e = %w) {
    %next = mid.compute "step" "pointwise"(%h, %e) {expression = "add.f16($0, $1)"} : !mid.tensor<128xf16, grid [d0 2]>
    mid.yield %next
  }
  %turned = mid.move "turn" %looped<reshape [8, 16] transpose [1, 0]> : !mid.tensor<16x8xf16, grid [d0 2], interleaved>
  %total = mid.compute "total" "reduce"(%turned) {function = "sum"} : !mid.tensor<16x1xf32, grid [d0 2]>
  mid.output "turned" %turned
  mid.output "total" %total
  func.return
}
