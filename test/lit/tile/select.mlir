// RUN: ipu-opt %s --pass-pipeline=tile-select --split-input-file --verify-diagnostics | filecheck %s

// Eight lanes are two pairs, a constant is broadcast by the instruction, and the accesses step their pointers.

// CHECK:      tile.kernel "scale" record [#tile.size<1 divisor 8 addend -1>, #tile.size<0 addend -1>] pool [939538432]
// CHECK:      tile.loop "count" "%m{{.+}}" trips #tile.size<0> guarded {
// CHECK-NEXT:   "ld64step %[[X:a[0-9]+]][0:2], $m15, %[[IN:m[0-9]+]]+=, 1"
// CHECK-NEXT:   "ld64step %[[X]][2:4], $m15, %[[IN]]+=, %m{{[0-9]+}}"
// CHECK-NEXT:   "ld32 %[[HALF:a[0-9]+]], %m2, $m15, 0"
// CHECK-NEXT:   "f16v4mul %[[Y:a[0-9]+]][0:2], %[[HALF]]:BL, %[[X]][0:2]"
// CHECK:        "f16v8tof8 %[[Z:a[0-9]+]][0:2], %[[Y]][0:4]"
// CHECK-NEXT:   "st64step %[[Z]][0:2], $m15, %m{{[0-9]+}}+=, 1"
// CHECK-NEXT: }
tile.kernel "scale" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  %pitch = tile.size <1> : i32
  %half = arith.constant 0.5 : f16
  scf.for %i = %zero to %count step %one : i32 {
    %x = tile.load %in[%i, %pitch] plus 0 : vector<8xf16>
    %halves = vector.broadcast %half : f16 to vector<8xf16>
    %y = arith.mulf %x, %halves : vector<8xf16>
    %z = tile.convert %y : vector<8xf16> to vector<8xf8E4M3FNUZ>
    tile.store %z, %out[%i, %eight] plus 0 : vector<8xf8E4M3FNUZ>
  }
}

// -----

// A carried value is updated where it is, and a single f16 is merged into its word.

// CHECK-LABEL: tile.kernel "largest"
// CHECK:       "f16v4max %[[BEST:a[0-9]+]][0:2], %[[BEST]][0:2], %a{{[0-9]+}}[0:2]"
// CHECK-NEXT:  }
// CHECK:       "roll16
// CHECK:       "ordered ld32
// CHECK:       "ordered st32
tile.kernel "largest" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  %first = tile.load %in[] plus 0 : vector<4xf16>
  %all = scf.for %i = %zero to %count step %one iter_args(%best = %first) -> (vector<4xf16>) : i32 {
    %x = tile.load %in[%i, %eight] plus 0 : vector<4xf16>
    %larger = arith.maxnumf %best, %x : vector<4xf16>
    scf.yield %larger : vector<4xf16>
  }
  %largest = vector.reduction <maxnumf>, %all : vector<4xf16> into f16
  tile.store %largest, %out[] plus 0 : f16
}

// -----

tile.kernel "no pattern" {
  %x = tile.size <0> : f32
  // expected-error @+1 {{no pattern selects instructions for 'math.tan'}}
  %y = math.tan %x : f32
}

// -----

tile.kernel "narrow root" {
  %x = arith.constant 2.0 : f16
  // expected-error @+1 {{the tile has this only for f32}}
  %y = math.sqrt %x : f16
}

// -----

tile.kernel "shared" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  // expected-error @+1 {{is still shared; run tile-split-workers first}}
  scf.for %i = %zero to %count step %one : i32 {
  } {tile.shared = 6 : i32}
}

// -----

tile.kernel "unbounded" {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %out = tile.argument 0
  %in = tile.argument 1
  %count = tile.size <0> : i32
  // expected-error @+1 {{must count up to a size, a constant, or the minimum of one and another value}}
  scf.for %i = %zero to %in step %one : i32 {
  }
}
