func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %w = graph.parameter "w", seed = 1, std = 0.125 : tensor<64x16xf16>
  %h = graph.gemm %x, %w {label = "up", plan = {grid = "1x1x2"}} : tensor<8x16xf16>
  %y = graph.gelu %h {label = "act"} : tensor<8x16xf16>
  graph.output "y", %y
  func.return
}
