// RUN: ipu-opt %s --pass-pipeline=tile-pipeline | filecheck %s

// The constant leaves the loop, and each load runs beside the product of the iteration before.

// CHECK-LABEL: tile.kernel "scale"
// CHECK-NEXT:  tile.loop "if" "%m1" trips #tile.size<0> guarded {
// CHECK-NEXT:    "ld32 %a4, $m13, $m15, 0"
// CHECK-NEXT:    "ld64step %a5[0:2], $m15, %m2+=, 1"
// CHECK-NEXT:    tile.loop "rest" "%m1" trips #tile.size<0> {
// CHECK-NEXT:      "ld64step %a5[0:2], $m15, %m2+=, 1", "f16v4mul %a6[0:2], %a4:BL, %a5[0:2]"
// CHECK-NEXT:      "st64step %a6[0:2], $m15, %m3+=, 1"
// CHECK-NEXT:    }
// CHECK-NEXT:    "f16v4mul %a6[0:2], %a4:BL, %a5[0:2]"
// CHECK-NEXT:    "st64step %a6[0:2], $m15, %m3+=, 1"
// CHECK-NEXT:  }
tile.kernel "scale" {
  tile.loop "count" "%m1" trips #tile.size<0> guarded {
    tile.issue "ld64step %a5[0:2], $m15, %m2+=, 1"
    tile.issue "ld32 %a4, $m13, $m15, 0"
    tile.issue "f16v4mul %a6[0:2], %a4:BL, %a5[0:2]"
    tile.issue "st64step %a6[0:2], $m15, %m3+=, 1"
  }
}

// With nothing to overlap, the whole count is repeated.

// CHECK-LABEL: tile.kernel "fill"
// CHECK-NEXT:  "add %m1, %m1, 1"
// CHECK-NEXT:  tile.loop "repeat" "%m1" trips 9 : i32 {
tile.kernel "fill" {
  tile.loop "count" "%m1" trips 9 : i32 {
    tile.issue "st64step $a14:15, $m15, %m2+=, 1"
  }
}

// A control instruction cannot be under rpt.

// CHECK-LABEL: tile.kernel "barriers"
// CHECK-NEXT:  tile.loop "count"
tile.kernel "barriers" {
  tile.loop "count" "%m1" trips 9 : i32 {
    tile.issue "barrier"
  }
}
