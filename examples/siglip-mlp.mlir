// The MLP of one SigLIP So400m encoder layer, with seeded random weights.
//
//   ipu run examples/siglip-mlp.mlir --check
builtin.module {
  func.func @main() {
    %x = graph.input "x" : tensor<1x729x1152xf16>
    %up = graph.parameter "up", seed = 1133833840, std = 0.0295 : tensor<1152x4304xf16>
    %down = graph.parameter "down", seed = 486510651, std = 0.0234 : tensor<4304x1152xf16>
    %up_1 = graph.gemm %x, %up {label = "up"} : tensor<1x729x4304xf16>
    %gelu = graph.gelu %up_1 {label = "gelu"} : tensor<1x729x4304xf16>
    %down_1 = graph.gemm %gelu, %down {label = "down"} : tensor<1x729x1152xf16>
    graph.output "y", %down_1
    func.return
  }
}
