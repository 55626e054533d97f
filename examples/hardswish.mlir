// Needs --load-plugin examples/plugins/hardswish.py
func.func @main() {
  %x = graph.input "x" : tensor<8x64xf16>
  %y = example.hardswish %x : tensor<8x64xf16>
  graph.output "y", %y
  func.return
}
