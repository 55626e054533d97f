# An .ipuexe file. Fields not marked "ours" are wire-compatible with the osmarks/ipu-stack project, and their tile
# numbers are physical. Ours use logical tiles, and keep number columns as little-endian 32-bit Data.
@0xe7a95c3410d86fb2;

using Steps = import "steps.capnp";

struct Application {
  schemaVersion @0 :UInt32;
  compilerVersion @1 :Text;
  target @2 :Text;
  tileMemoryBase @3 :UInt32;
  tileMemorySize @4 :UInt32;
  tiles @5 :List(TileImage);
  inputs @6 :List(Binding);
  outputs @7 :List(Binding);
  weights @8 :List(Binding);
  hostExchange @9 :HostExchange;
  entryPoints @10 :List(EntryPoint);
  deviceConfigWrites @11 :List(DeviceConfigWrite);
  profileTiles @12 :List(TileProfilePlan);
  debugSymbols @13 :List(DebugSymbol);
  debugRegions @14 :List(DebugRegion);

  # Ours. The first three are adjacent on the wire: see ipu_target/wire/seal.py.
  formatVersion @15 :UInt32;
  magic @16 :UInt64;
  checksum @17 :UInt32;
  summary @18 :Summary;
  kernels @19 :List(KernelEntry);
  steps @20 :List(ProgramStep);
  buffers @21 :List(Buffer);
  checkpoints @22 :List(Checkpoint);
  ampFlags @23 :List(UInt8);
  programs @24 :List(Program);
  state @25 :List(Text);
  attachments @26 :List(Attachment);
  paddingTiles @27 :UInt16;  # How many of `tiles`, from the last logical one down, are padding.
  ops @28 :List(OpEntry);
}

struct TileImage {
  physicalTile @0 :UInt32;
  entryPoint @1 :UInt32;
  segments @2 :List(Segment);
  commandAddress @3 :UInt32;
  diagnosticAddress @4 :UInt32;
}

struct Segment {
  address @0 :UInt32;
  memorySize @1 :UInt32;
  data @2 :Data;  # The leading bytes; the rest are zero.
  flags @3 :UInt32;  # 1 read, 2 write, 4 execute.
}

struct Binding {
  name @0 :Text;
  dtype @1 :Text;
  shape @2 :List(UInt32);
  slices @3 :List(RegionSlice);
  layout @4 :Text;  # Ours: JSON that says how the tensor lies in the slices.
  data @5 :List(Data);  # Ours: a weight's bytes, in pieces because one Data holds under 512 MiB.
  tensor @6 :Text;  # Ours: the model's name for the tensor, if it is not `name`.
}

struct RegionSlice {
  tile @0 :UInt32;
  tileAddress @1 :UInt32;
  fileOffset @2 :UInt64;
  size @3 :UInt64;
}

struct HostExchange {
  startupMark @0 :UInt32;
  commandPage @1 :UInt32;
  commandOffset @2 :UInt64;
  pages @3 :List(HostPage);
  attachOrder @4 :List(UInt32);
  calls @5 :List(HostCall);
}

struct HostPage {
  index @0 :UInt32;
  size @1 :UInt64;
}

struct HostCall {
  name @0 :Text;
  command @1 :UInt32;
  phases @2 :UInt32;
  inputs @3 :List(HostSlice);
  outputs @4 :List(HostSlice);
  invocations @5 :UInt32 = 1;
  inputBatchEnds @6 :List(UInt32);
  outputBatchEnds @7 :List(UInt32);
}

struct HostSlice {
  page @0 :UInt32;
  pageOffset @1 :UInt64;
  fileOffset @2 :UInt64;
  size @3 :UInt64;
}

struct EntryPoint {
  name @0 :Text;
  command @1 :UInt32;
  externalSyncs @2 :UInt32;
}

struct DeviceConfigWrite {
  offset @0 :UInt32;
  value @1 :UInt32;
}

struct TileProfilePlan {
  physicalTile @0 :UInt32;
  steps @1 :List(Steps.Step);
}

struct DebugSymbol {
  name @0 :Text;
  address @1 :UInt32;
}

struct DebugRegion {
  physicalTile @0 :UInt32;  # 0xffffffff means every tile.
  address @1 :UInt32;
  size @2 :UInt32;
  name @3 :Text;
}

# The rest are ours. The dataclasses of the same names in ipu_target/package say what each field means.

struct Summary {
  target @0 :Text;
  clockHz @1 :UInt64;
  precision @2 :Text;
  flops @3 :UInt64;
  cycles @4 :UInt64;
  computeCycles @5 :UInt64;
  exchangeCycles @6 :UInt64;
  estimatedShare @7 :Float64;
  maxTileBytes @8 :UInt32;
  costModel @9 :Text;
  plugins @10 :List(Text);
  memoryBudget @11 :UInt32;
}

struct OpEntry {
  label @0 :Text;
  kind @1 :Text;
  loop @2 :Text;
  iterations @3 :UInt64;
  layers @4 :List(Text);
}

struct KernelEntry {
  address @0 :UInt32;
  symbol @1 :Text;
  specialisation @2 :Text;
  hasCode @3 :Bool;
}

struct ProgramStep {
  kind @0 :Text;
  op @1 :Text;
  name @2 :Text;
  starts @3 :Data;
  ends @4 :Data;
  plan @5 :Text;
  horizon @6 :UInt32;
  lowerBound @7 :UInt32;
  cycles @8 :Data;
}

struct Buffer {
  name @0 :Text;
  op @1 :Text;
  role @2 :Text;
  address @3 :UInt32;
  size @4 :UInt64;
  tiles @5 :Data;
  firstStep @6 :UInt32;
  lastStep @7 :UInt32;
  used @8 :Data;
}

struct Checkpoint {
  step @0 :UInt32;
  op @1 :Text;
  layout @2 :Text;
  address @3 :UInt32;
  tiles @4 :Data;
}

struct Program {
  name @0 :Text;
  step @1 :UInt32;
  inputs @2 :List(Text);
  outputs @3 :List(Text);
  cycles @4 :UInt64;
}

struct Attachment {
  name @0 :Text;
  data @1 :Data;
}
