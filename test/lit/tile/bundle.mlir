// RUN: ipu-opt %s --pass-pipeline=tile-bundle | filecheck %s

// A load may overwrite what its partner reads. A store cannot join the instruction that makes its value.

// CHECK:      tile.issue "ld32 $a0, $m13, $m15, 0"{{$}}
// CHECK-NEXT: tile.issue "ld32 $a0, $m13, $m15, 1", "f32exp $a1, $a0"
// CHECK-NEXT: tile.issue "f32add $a1, $a1, $a0"{{$}}
// CHECK-NEXT: tile.issue "st32 $a1, $m13, $m15, 2", "f32mul $a2, $a1, $a1"
tile.kernel "pairs" {
  tile.issue "ld32 $a0, $m13, $m15, 0"
  tile.issue "f32exp $a1, $a0"
  tile.issue "ld32 $a0, $m13, $m15, 1"
  tile.issue "f32add $a1, $a1, $a0"
  tile.issue "st32 $a1, $m13, $m15, 2"
  tile.issue "f32mul $a2, $a1, $a1"
}
