// RUN: ipu-opt %s --split-input-file --pass-pipeline=cse,dce | filecheck %s

// One pass serves a module of several dialects.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = graph.input
// CHECK-NEXT:  %n = graph.neg %x
// CHECK-NEXT:  %a = builtin.unrealized_conversion_cast %n
// CHECK-NEXT:  %p = mid.move "p" %a
// CHECK-NEXT:  mid.output "p" %p
// CHECK-NEXT:  mid.output "q" %p
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %n = graph.neg %x : tensor<8x64xf16>
  %m = graph.neg %x : tensor<8x64xf16>
  %dead = graph.abs %m : tensor<8x64xf16>
  %a = builtin.unrealized_conversion_cast %n : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d0 4]>
  %b = builtin.unrealized_conversion_cast %m : tensor<8x64xf16> to !mid.tensor<8x64xf16, grid [d0 4]>
  %p = mid.move "p" %a : !mid.tensor<8x64xf16, grid [d1 2]>
  %q = mid.move "q" %b : !mid.tensor<8x64xf16, grid [d1 2]>
  mid.output "p" %p
  mid.output "q" %q
  func.return
}

// -----

// Equal buffers stay two and equal steps both run, but equal slices are one and an unused buffer goes.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %a = low.buffer
// CHECK-NEXT:  %b = low.buffer
// CHECK-NEXT:  low.fill "f" %a
// CHECK-NEXT:  low.fill "f" %a
// CHECK-NEXT:  low.repeat 2
// CHECK-NEXT:    %s = low.step %a
// CHECK-NEXT:    low.exchange "e"(%s, %s, %b)
func.func @main() {
  %a = low.buffer "a" 16 bytes on <0:2> any
  %b = low.buffer "a" 16 bytes on <0:2> any
  %unused = low.buffer "unused" 16 bytes on <0> any
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 16]>
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 16]>
  low.repeat 2 {
    %s = low.step %a stride 8
    %t = low.step %a stride 8
    low.exchange "e"(%s, %t, %b) <(transfer, source, source_buffer, source_offset, tile, buffer, offset, words) [0, 0, 1, 0, 1, 2, 0, 2]>
  }
  func.return
}
