// RUN: ipu-opt %s --split-input-file --pass-pipeline='configure{tiles=4},graph-lower' | filecheck %s

// Materialised: one block of keys. Each tile keeps its queries, and every stage runs there.
// CHECK-LABEL: func.func @main
// CHECK:       %k = mid.input "k" <[1, 2, 64, 16] transpose [0, 1, 3, 2]> : {{.*}}grid [d1 2]
// CHECK:       %[[S:\w+]] = mid.compute "a" "gemm"(%q, {{.*}}) : !mid.tensor<1x2x16x64xf16, grid [d1 2]
// CHECK-NEXT:  %[[P:\w+]], %[[STATS:\w+]] = mid.compute "a" "softmax"(%[[S]]) {scale = "0.25"} : {{.*}}, !mid.tensor<1x2x16x2xf32
// CHECK:       %[[O:\w+]] = mid.compute "a" "gemm"(%[[P]], {{.*}}) : !mid.tensor<1x2x16x16xf16, grid [d1 2]
// CHECK-NEXT:  %y = mid.compute "a" "merge"(%[[O]], %[[STATS]])
func.func @main() {
  %q = graph.input "q" : tensor<1x2x16x16xf16>
  %k = graph.input "k" : tensor<1x2x64x16xf16>
  %v = graph.input "v" : tensor<1x2x64x16xf16>
  %y = graph.attention %q, %k, %v, scale = 0.25 {label = "a", plan = {method = "materialized", block = "all", qk = "1x2x1x1x1", softmax = "1x2x1", pv = "1x2x1x1x1", pv_type = "f16"}} : tensor<1x2x16x16xf16>
  graph.output "y", %y
  func.return
}

// -----

// Flash: two blocks of keys fold into a running state in f32. Each block's softmax knows where its keys start.
// CHECK-LABEL: func.func @main
// CHECK:       mid.move "a" %k<slice [0, 0, 0, 0] [1, 1, 32, 16]{{.*}}transpose [0, 1, 3, 2]>
// CHECK:       "softmax"({{.*}}) {causal = "0", scale = "0.25"}
// CHECK:       mid.move "a" %v<slice [0, 0, 0, 0] [1, 1, 32, 16]
// CHECK:       %[[SUM:\w+]], %[[PEAK:\w+]] = mid.compute "a" "merge"({{.*}}) : !mid.tensor<1x1x64x16xf32
// CHECK-NEXT:  mid.move "a" %k<slice [0, 0, 32, 0] [1, 1, 32, 16]
// CHECK:       "softmax"({{.*}}) {causal = "32", scale = "0.25"}
// CHECK:       %y = mid.compute "a" "merge"({{.*}}, %[[SUM]], %[[PEAK]]) : !mid.tensor<1x1x64x16xf16
func.func @main() {
  %q = graph.input "q" : tensor<1x1x64x16xf16>
  %k = graph.input "k" : tensor<1x1x64x16xf16>
  %v = graph.input "v" : tensor<1x1x64x16xf16>
  %y = graph.attention %q, %k, %v, scale = 0.25, causal {label = "a", plan = {method = "flash", block = "32", qk = "1x1x1x1x1", softmax = "1x1x1", pv = "1x1x1x1x1", pv_type = "f16"}} : tensor<1x1x64x16xf16>
  graph.output "y", %y
  func.return
}
