# An .ipurecord file: what one stage of a compile decided. Ops are numbered in the order in which the mid module
# prints them, and values in the order of their definitions, with a loop's results before its arguments.
@0xc59b27e1a4d8f363;

struct Record {
  opCount @0 :UInt32;
  # These three are adjacent on the wire: see ipu_target/wire/seal.py.
  formatVersion @1 :UInt32;
  magic @2 :UInt64;
  checksum @3 :UInt32;
  valueCount @4 :UInt32;
  # Exactly one of these is set.
  dispatch @5 :Dispatch;
  memory @6 :Memory;
  kernel @7 :Kernels;
  target @8 :Target;
}

struct Dispatch {
  ops @0 :List(Op);
  items @1 :List(WorkItem);
  itemOfOp @2 :List(UInt32);
}

struct Op {
  name @0 :Text;
  label @1 :Text;
}

struct WorkItem {
  root @0 :UInt32;
  inputs @1 :List(UInt32);  # Values.
  fused @2 :List(UInt32);  # Ops that run inside the root's kernel.
  kernel @3 :Text;
}

struct Memory {
  slots @0 :List(Slot);
  slotOfValue @1 :List(Int32);  # -1 for an elided value.
  elided @2 :List(UInt32);
  bindings @3 :List(Binding);
}

struct Slot {
  role @0 :Text;
  values @1 :List(UInt32);
  stack @2 :Int32;  # The slot that this is one iteration's entry of, or -1.
  memoryClass @3 :Text;
  layout @4 :Text;
  tileBytes @5 :UInt64;
}

struct Binding {
  role @0 :Text;
  name @1 :Text;
  slot @2 :UInt32;
}

struct Kernels {
  outlines @0 :List(Outline);
  specialisations @1 :List(Specialisation);
  slotCount @2 :UInt32;
  units @3 :List(Unit);  # From version 2.
}

struct Outline {
  kind @0 :Text;
  name @1 :Text;
  root @2 :UInt32;
  inputs @3 :List(UInt32);  # Slots, as are outputs and arguments.
  outputs @4 :List(UInt32);
  elements @5 :UInt64;
  ops @6 :UInt32;
  arguments @7 :List(UInt32);
  specialisation @8 :Int32;  # -1 for a move or a loop.
}

struct Specialisation {
  symbol @0 :Text;
  json @1 :Text;
  units @2 :List(UInt32);  # Those that make up its program. None if it has no code.
}

struct Unit {
  name @0 :Text;
  kind @1 :Text;  # "assembly", or "elf" for an object file in hexadecimal.
  source @2 :Text;
}

struct Target {
  profile @0 :Profile;
  numerics @1 :Numerics;
  kernels @2 :List(KernelInterface);
}

struct Profile {
  name @0 :Text;
  tiles @1 :UInt32;
  tileBytes @2 :UInt64;
  clockHz @3 :UInt64;
  features @4 :List(Text);
}

struct Numerics {
  precision @0 :Text;
  activation @1 :Text;
  formats @2 :List(Text);
  accumulators @3 :List(Text);
  fusedTolerance @4 :Float64;
  minCosine @5 :Float64;
}

struct KernelInterface {
  symbol @0 :Text;
  arguments @1 :List(Argument);
  features @2 :List(Text);
}

struct Argument {
  register @0 :Text;
  role @1 :Text;
  type @2 :Text;
  alignment @3 :UInt32;
  overRead @4 :UInt32;
}
