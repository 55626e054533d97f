// RUN: ipu-opt %s --split-input-file --pass-pipeline=low-forward-copies | filecheck %s

// Each tile reads its own part of the source, and the buffer of the copy goes too.
// CHECK-LABEL: func.func @main
// CHECK-NOT: low.buffer "b"
// CHECK-NOT: low.copy
// CHECK:     low.call "k" %c = {{.*}}(%a)
// CHECK:     starts <(input0)
// CHECK-NEXT: [0]
// CHECK-NEXT: [16]>
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 16, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// A call that worked in place keeps its result there.
// CHECK-LABEL: func.func @main
// CHECK-NOT: low.copy
// CHECK:     low.call "k" %b = {{.*}}(%a)
// CHECK:     low.call "k" %c = {{.*}}(%b)
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 16, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// The copy gathers.
// CHECK-LABEL: func.func @main
// CHECK:     low.copy
// CHECK-NOT: starts
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 8, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 0, 0, 4, 8, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// One start is not aligned.
// CHECK-LABEL: func.func @main
// CHECK:     low.copy
// CHECK-NOT: starts
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 4, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// The source changes before the call.
// CHECK-LABEL: func.func @main
// CHECK:     low.copy
// CHECK-NOT: starts
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 16, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.fill "f" %a <(tile, offset, bytes) [0, 0, 8]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// A second call reads the copy.
// CHECK-LABEL: func.func @main
// CHECK:     low.copy
// CHECK-NOT: starts
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 16, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  low.call "k" %c = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}

// -----

// The copy lands on bytes that were cleared.
// CHECK-LABEL: func.func @main
// CHECK:     low.copy
// CHECK-NOT: starts
func.func @main() {
  %a = low.buffer "a" 32 bytes on <0:2> any
  %b = low.buffer "b" 16 bytes on <0:2> any
  %c = low.buffer "c" 16 bytes on <0:2> any
  low.fill "f" %b <(tile, offset, bytes) [0, 0, 16]>
  low.copy "own" %b = %a itemsize 4 <(tile, src, dst, count0, src_stride0, dst_stride0, count1, src_stride1, dst_stride1, count2, src_stride2, dst_stride2, count3, src_stride3, dst_stride3) [0, 0, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0] [1, 16, 0, 4, 4, 4, 1, 0, 0, 1, 0, 0, 1, 0, 0]>
  low.call "k" %b = <["pointwise", [["f32", [4], [[0, 1]], [1], 0, false]], [["f32", [4], [[0, 1]], [1], 0, false]], {expression = "neg.f32($0)"}, [[[4], [4]]]]>(%b) <(tile, variant) [0, 0] [1, 0]>
  func.return
}
