// RUN: ipu-opt %s --pass-pipeline=tile-allocate --split-input-file --verify-diagnostics | filecheck %s

// Words that an instruction takes together lie together, though each is written alone.

// CHECK:      "ld32 $a[[LOW:0|2|4|6]], $m13, $m15, 0"
// CHECK-NEXT: "ld32 $a[[HIGH:1|3|5|7]], $m13, $m15, 1"
// CHECK-NEXT: "st64 $a[[LOW]]:[[HIGH]], $m13, $m15, 1"
tile.kernel "pair" {
  tile.issue "ld32 %a1[2:3], $m13, $m15, 0"
  tile.issue "ld32 %a1[3:4], $m13, $m15, 1"
  tile.issue "st64 %a1[2:4], $m13, $m15, 1"
}

// -----

// Five pairs are live, so the one that the loop does not use waits in the worker's area.

// CHECK-LABEL: tile.kernel "spill"
// CHECK-NEXT:  "ld64 $[[IDLE:a.:.]], $m13, $m15, 0"
// CHECK-NEXT:  "st64 $[[IDLE]], $m12, $m15, $s0:1"
// CHECK:       tile.loop
// CHECK-NOT:   $m12
// CHECK:       }
// CHECK-NEXT:  "ld64 $[[BACK:a.:.]], $m12, $m15, $s0:1"
// CHECK-NEXT:  "st64 $[[BACK]], $m13, $m15, 5"
tile.kernel "spill" {
  tile.issue "ld64 %a10[0:2], $m13, $m15, 0"
  tile.issue "ld64 %a11[0:2], $m13, $m15, 1"
  tile.issue "ld64 %a12[0:2], $m13, $m15, 2"
  tile.issue "ld64 %a13[0:2], $m13, $m15, 3"
  tile.issue "ld64 %a14[0:2], $m13, $m15, 4"
  tile.issue "setzi %m1, 8"
  tile.loop "count" "%m1" trips 9 : i32 {
    tile.issue "f16v4acc %a11[0:2]"
    tile.issue "f16v4acc %a12[0:2]"
    tile.issue "f16v4acc %a13[0:2]"
    tile.issue "f16v4acc %a14[0:2]"
  }
  tile.issue "st64 %a10[0:2], $m13, $m15, 5"
}

// -----

// expected-error @+1 {{it writes both virtual and physical registers}}
tile.kernel "mixed" {
  tile.issue "setzi $m0, 1"
  tile.issue "setzi %m1, 2"
}
