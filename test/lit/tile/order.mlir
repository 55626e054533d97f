// RUN: ipu-opt %s --pass-pipeline=tile-order --split-input-file --verify-diagnostics | filecheck %s

// The first pair is finished before the second is loaded. Nothing crosses a barrier.

// CHECK:      "ld64step %a2[0:2]
// CHECK-NEXT: "f16v4add %a3[0:2]
// CHECK-NEXT: "st64 %a3[0:2]
// CHECK-NEXT: "ld64step %a2[2:4]
// CHECK-NEXT: "f16v4add %a3[2:4]
// CHECK-NEXT: "st64 %a3[2:4]
// CHECK-NEXT: "barrier"
// CHECK-NEXT: "st64 %a3[2:4]
tile.kernel "pairs" {
  tile.issue "ld64step %a2[0:2], $m15, %m1+=, 1"
  tile.issue "ld64step %a2[2:4], $m15, %m1+=, 1"
  tile.issue "f16v4add %a3[2:4], %a2[2:4], %a2[2:4]"
  tile.issue "f16v4add %a3[0:2], %a2[0:2], %a2[0:2]"
  tile.issue "st64 %a3[0:2], $m13, $m15, 0"
  tile.issue "st64 %a3[2:4], $m13, $m15, 2"
  tile.issue "barrier"
  tile.issue "st64 %a3[2:4], $m13, $m15, 1"
}

// -----

tile.kernel "outline" {
  // expected-error @+1 {{expected instructions, got 'tile.worker'}}
  %worker = tile.worker
}
