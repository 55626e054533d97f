// RUN: ipu-opt %s --split-input-file --verify-diagnostics

tile.kernel "k" {
  // expected-error @+1 {{a call has arguments 0 to 7}}
  %r = tile.argument 8
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{a size is an i32 or an f32}}
  %r = tile.size <0> : f16
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{the ways, granule and divisor of a size must be positive}}
  %r = tile.size <0 ways 0> : i32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{expected a stride after each index}}
  %r = tile.load %i[%i] plus 0 : f32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{expected 1, 2, 4 or 8 lanes}}
  %r = tile.load %i[] plus 0 : vector<3xf32>
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{f8 is loaded and stored in whole words}}
  %r = tile.load %i[] plus 0 : vector<2xf8E4M3FNUZ>
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  %f = tile.size <0> : f32
  // expected-error @+1 {{expected a stride after each index}}
  tile.store %f, %i[%i] plus 0 : f32
}

// -----

tile.kernel "k" {
  %f = tile.size <0> : f32
  // expected-error @+1 {{expected a predicate among eq}}
  %r = tile.compare "ult" %f, %f : (f32, f32) -> i1
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  %h = tile.load %i[] plus 0 : vector<4xf16>
  // expected-error @+1 {{expected numbers of one type, and an i1 for each lane}}
  %r = tile.compare "lt" %h, %h : (vector<4xf16>, vector<4xf16>) -> i1
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  %f = tile.size <0> : f32
  %c = tile.compare "lt" %i, %i : (i32, i32) -> i1
  // expected-error @+1 {{expected an i1 for each lane, and values}}
  %r = tile.select %c, %f, %i : (i1, f32, i32) -> f32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{the tile cannot convert 1 i32 to f16}}
  %r = tile.convert %i : i32 to f16
}

// -----

tile.kernel "k" {
  %f = tile.size <0> : f32
  // expected-error @+1 {{expected floats, and two limits of their type}}
  %r = tile.clamp %f, %f : (f32, f32) -> f32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{expected floats of the result's type}}
  %r = tile.sigmoid %i : (i32) -> i32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  %f = tile.size <0> : f32
  // expected-error @+1 {{expected a scalar for each of several lanes}}
  %r = tile.pack %f, %i : (f32, i32) -> vector<2xf32>
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  // expected-error @+1 {{expected a result of i1}}
  %r = tile.lanes_below %i : vector<4xf16>
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  %h = tile.load %i[] plus 0 : vector<4xf16>
  // expected-error @+1 {{expected 8 lanes of f16, or 4 without squares}}
  tile.accumulate %h squares : vector<4xf16>
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{expected 4 or 8 lanes of f16 or f32}}
  %r = tile.drain : f32
}

// -----

tile.kernel "k" {
  %i = tile.argument 0
  scf.for %j = %i to %i step %i : i32 {
    // expected-error @+1 {{cannot be in a shared loop}}
    tile.barrier
  } {tile.shared = 6 : i32}
}

// -----

// expected-error @+1 {{scratch must be a multiple of 8 bytes, and at most 216}}
tile.kernel "k" scratch 224 {
  tile.barrier
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{is no instruction of a worker}}
  tile.issue "f16v4add %a1, %a1, %a1"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{is no instruction of a worker}}
  tile.issue "add %m1, %m1, 70000"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{is no register, number or symbol}}
  tile.issue "add %m1, %x1, 1"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{must be one word, or an aligned pair or quad}}
  tile.issue "st64 %a1[1:3], $m13, $m15, 0"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{'check' takes 3 m registers}}
  tile.issue "check %m1"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{a bundle is a main instruction and then an aux one}}
  tile.issue "setzi %a1, 0", "setzi %m2, 0"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{the halves of a bundle must not write one register}}
  tile.issue "ld32 %a1, $m13, $m15, 0", "setzi %a1, 0"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{a control instruction stands alone}}
  tile.issue "barrier", "setzi %a1, 0"
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{expected a kind among count}}
  tile.loop "while" "%m1" trips 1 : i32 {
    tile.issue "barrier"
  }
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{the counter must be an m register}}
  tile.loop "count" "%a1" trips 1 : i32 {
    tile.issue "barrier"
  }
}

// -----

tile.kernel "k" {
  // expected-error @+1 {{rpt takes 1 to 256 groups, with no control}}
  tile.loop "repeat" "%m1" trips 1 : i32 {
    tile.issue "barrier"
  }
}
