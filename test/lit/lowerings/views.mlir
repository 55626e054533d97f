// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Views leave no op. The reader's one move carries them all out, from both sources.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %x = mid.input "x"
// CHECK-NEXT:  %n = mid.compute "n"
// CHECK-NEXT:  %[[JOINED:\w+]] = mid.move "a" %n<slice [0, 64] [2, 64] [1, 1] pad [0, 0] [0, 128]>, %n<pad [0, 64] [0, 0]> : !mid.tensor<2x192xf16
// CHECK-NEXT:  %y = mid.compute "a" "pointwise"(%[[JOINED]])
func.func @main() {
  %x = graph.input "x" : tensor<2x128xf16>
  %n = graph.neg %x {label = "n", plan = {layout = "rows"}} : tensor<2x128xf16>
  %s = graph.slice %n, starts = [0, 64] : tensor<2x64xf16>
  %c = graph.concat %s, %n, axis = 1 : tensor<2x192xf16>
  %y = graph.abs %c {label = "a", plan = {layout = "rows"}} : tensor<2x192xf16>
  graph.output "y", %y
  func.return
}
