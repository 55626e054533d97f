// RUN: ipu-opt %s --pass-pipeline=tile-split-workers --split-input-file --verify-diagnostics | filecheck %s

// The last workers get what is left, which may be nothing. The start joins the address ahead of the index.

// CHECK:      %[[ALL:.+]] = tile.size <0> : i32
// CHECK:      %[[SHARE:.+]] = tile.size <0 ways 6 granule 2> : i32
// CHECK-NEXT: %[[WORKER:.+]] = tile.worker
// CHECK-NEXT: %[[START:.+]] = arith.muli %[[WORKER]], %[[SHARE]]
// CHECK-NEXT: %[[LEFT:.+]] = arith.subi %{{.+}}, %[[START]]
// CHECK-NEXT: %[[COUNT:.+]] = arith.minsi %[[LEFT]], %[[SHARE]]
// CHECK-NEXT: scf.for %i = %zero to %[[COUNT]]
// CHECK-NEXT:   %[[INDEX:.+]] = arith.addi %i, %[[START]]
// CHECK-NEXT:   tile.store %[[INDEX]], %out[%[[START]], %eight, %i, %eight]
// CHECK-NOT:  tile.shared
// CHECK:      scf.for %j = %zero to %count
tile.kernel "iota" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  scf.for %i = %zero to %count step %one : i32 {
    tile.store %i, %out[%i, %eight] plus 0 : i32
  } {tile.shared = 6 : i32, tile.granule = 2 : i32}
  scf.for %j = %zero to %count step %one : i32 {
    tile.barrier
  }
}

// -----

// Two nested loops make a 3 x 2 grid of the workers.

// CHECK-LABEL: tile.kernel "grid"
// CHECK:       tile.size <0 ways 3>
// CHECK:       arith.shrui
// CHECK:       arith.constant 4
// CHECK:       arith.andi
// CHECK:       scf.for %i
tile.kernel "grid" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  scf.for %i = %zero to %count step %one : i32 {
    scf.for %j = %zero to %eight step %one : i32 {
      tile.store %zero, %out[%i, %count, %j, %eight] plus 0 : i32
    } {tile.shared = 2 : i32}
  } {tile.shared = 3 : i32}
}

// -----

tile.kernel "unknown" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  // expected-error @+1 {{a shared loop must count up to a constant or a plain tile.size}}
  scf.for %i = %zero to %in step %one : i32 {
  } {tile.shared = 6 : i32}
}

// -----

tile.kernel "five" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  // expected-error @+1 {{tile.shared must be 2, 3 or 6}}
  scf.for %i = %zero to %count step %one : i32 {
  } {tile.shared = 5 : i32}
}
