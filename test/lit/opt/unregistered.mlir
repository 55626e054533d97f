// RUN: ipu-opt %s --split-input-file --allow-unregistered-dialect --verify-roundtrip --verify-diagnostics --canonicalize --cse | filecheck %s
// RUN: not ipu-opt %s --split-input-file 2>&1 | filecheck %s --check-prefix=STRICT

// An unknown op may have effects, so both stay.
// CHECK:      "mine.probe"(%x) {how = #mine.mode<fast>} : (tensor<4xf16>) -> !mine.handle
// CHECK-NEXT: "mine.probe"(%x)
// STRICT:     error: the op 'mine.probe' is not registered
func.func @main() {
  %x = graph.input "x" : tensor<4xf16>
  %a = "mine.probe"(%x) {how = #mine.mode<fast>} : (tensor<4xf16>) -> !mine.handle
  %b = "mine.probe"(%x) {how = #mine.mode<fast>} : (tensor<4xf16>) -> !mine.handle
  func.return
}

// -----

func.func @main() {
  // expected-error @below {{the op 'graph.probe' is not registered}}
  "graph.probe"() : () -> ()
  func.return
}
