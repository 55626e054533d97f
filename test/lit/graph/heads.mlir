// RUN: ipu-opt %s --pass-pipeline=graph-pad-heads | filecheck %s --check-prefix=PAD
// RUN: ipu-opt %s --pass-pipeline=graph-merge-qkv | filecheck %s --check-prefix=MERGE
// RUN: ipu-opt %s --pass-pipeline='configure{pin=k:grid=1x1x1},graph-merge-qkv' | filecheck %s --check-prefix=PINNED

// PAD:      graph.pad %{{.+}}, low = [0, 0, 0], high = [0, 0, 4] : tensor<8x2x16xf16>
// PAD:      graph.gemm %x, %{{.+}}, model_flops = 384 {label = "q"} : tensor<1x32xf16>
// PAD:      graph.attention {{.*}} scale = 0.5 : tensor<1x2x1x16xf16>
// PAD:      graph.pad %{{.+}}, low = [0, 0, 0], high = [0, 4, 0] : tensor<2x16x8xf16>
// PAD-NOT:  graph.slice

// MERGE:      %[[W:.+]] = graph.concat %wq, %wk, %wv, axis = 1
// MERGE-NEXT: %[[ALL:.+]] = graph.gemm %x, %[[W]] {label = "q+k+v"} : tensor<1x72xf16>
// MERGE:      graph.slice %[[ALL]], starts = [0, 48] : tensor<1x24xf16>
// MERGE:      graph.gemm %x, %wq {label = "unrelated"}

// PINNED: {label = "q+v"}
// PINNED: {label = "k"}
func.func @main() {
  %x = graph.input "x" : tensor<1x8xf16>
  %wq = graph.parameter "wq" : tensor<8x24xf16>
  %q = graph.gemm %x, %wq {label = "q"} : tensor<1x24xf16>
  %qh = graph.reshape %q : tensor<1x2x1x12xf16>
  %wk = graph.parameter "wk" : tensor<8x24xf16>
  %k = graph.gemm %x, %wk {label = "k"} : tensor<1x24xf16>
  %kh = graph.reshape %k : tensor<1x2x1x12xf16>
  %wv = graph.parameter "wv" : tensor<8x24xf16>
  %v = graph.gemm %x, %wv {label = "v"} : tensor<1x24xf16>
  %vh = graph.reshape %v : tensor<1x2x1x12xf16>
  %a = graph.attention %qh, %kh, %vh, scale = 0.5 : tensor<1x2x1x12xf16>
  %rows = graph.reshape %a : tensor<1x24xf16>
  %wo = graph.parameter "wo" : tensor<24x8xf16>
  %y = graph.gemm %rows, %wo : tensor<1x8xf16>
  %z = graph.gemm %x, %wq {label = "unrelated"} : tensor<1x24xf16>
  graph.output "y", %y
  graph.output "z", %z
  func.return
}
