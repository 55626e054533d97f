// RUN: ipu-opt %s --split-input-file --verify-diagnostics --verify-roundtrip | filecheck %s
// RUN: ipu-opt %s --split-input-file --verify-diagnostics --print-op-generic | filecheck %s --check-prefix=GENERIC

// Bare lists, decimal addresses and plain words are read too.
// CHECK:      at 0x5c000 on <0> layout <view = {shape = [4]}, block = {dtype = "f32", extents = [4], order = [d0 by 2, d0], grain = [2]}, bounds = {{\[\[}}0, 4]], replicas = 2>
// CHECK:      target.words <(tile, word)
// CHECK-NEXT:   [0, delay events=28] // at 0
// CHECK-NEXT:   [0, send events=4 from=0x5c000 sctl=1] // at 28
// CHECK-NEXT:   [0, br m10] // at 32
// CHECK-NEXT:   [1, sendpicp events=2 from=0x50008 sctl=5 pair_tile=3 pointer=0x50000] // at 0
// CHECK-NEXT:   [1, 0x80000001]
// GENERIC:      [0, 0x40a0001b]
// GENERIC:      [0, 0x43a00000]
func.func @main() {
  target.bind input "x" at 376832 on <0> layout <[1, [[4]], ["f32", [4], [[0, 2], [0, 1]], [2], 0, false], [[0, 4]], 2, [], 0]>
  %rows = target.words <(tile, word)
    [0, 1084227611]
    [0, send sctl=1 events=4 from=0x5c000]  // A comment [with, brackets].
    [0, br m10]
    [1, sendpicp events=2 from=0x50008 sctl=5 pair_tile=3 pointer=0x50000]
    [1, -2147483647]>
  target.exchange "fetch" %rows bound 1 <(tile, horizon, base_stride) [0, 32, 0]>
  func.return
}

// -----

// expected-error @below {{the operands do not fit 'send'}}
%rows = target.words <(tile, word) [0, send events=65 from=0x5c000 sctl=1]>

// -----

// expected-error @below {{cannot read 'size=4'}}
%rows = target.words <(tile, word) [0, send size=4]>

// -----

// expected-error @below {{expected a number, or one of the instructions delay}}
%rows = target.words <(tile, word) [0, receive events=4]>

// -----

// expected-error @below {{unknown field 'blocks'; expected version, view, block}}
target.bind input "x" at 0x5c000 on <0> layout <blocks = {}>

// -----

// expected-error @below {{the field 'view' is missing}}
target.bind input "x" at 0x5c000 on <0> layout <bounds = []>
