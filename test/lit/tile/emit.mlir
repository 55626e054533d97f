// RUN: ipu-opt %s --pass-pipeline=tile-emit --split-input-file --verify-diagnostics | filecheck %s

// A repeated body is all bundles, on an 8-byte boundary. A barrier exits, and the next launch comes back by m11.

// CHECK:      "brneg $m0, 0x4c028"
// CHECK-NEXT: "9ad00000"
// CHECK-NEXT: "rpt $m1, 0"
// CHECK-NEXT: "9ad00000"
// CHECK-NEXT: "st64step $a14:15, $m15, $m2+=, 1"
// CHECK-NEXT: "9ad00000"
// CHECK-NEXT: "call $m11, 0x4c028"
// CHECK-NEXT: "9ad00000"
// CHECK-NEXT: "brnzdec $m0, 0x4c008"
// CHECK:      "exitz $m15"
// CHECK-NEXT: "br $m11"
tile.kernel "fill" {
  tile.loop "count" "$m0" trips #tile.size<0> guarded {
    tile.loop "repeat" "$m1" trips 4 : i32 {
      tile.issue "st64step $a14:15, $m15, $m2+=, 1"
    }
    tile.issue "barrier"
  }
}

// -----

// expected-error @+1 {{%m1 is still virtual; run tile-allocate first}}
tile.kernel "virtual" {
  tile.issue "setzi %m1, 2"
}
