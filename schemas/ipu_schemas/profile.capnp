# An .ipuprofile file. Fields not marked "ours" are wire-compatible with the osmarks/ipu-stack project.
@0xf20b7d58a1c6943e;

using Steps = import "steps.capnp";
using Package = import "package.capnp";

struct Profile {
  schemaVersion @0 :UInt32;
  clockHz @1 :UInt64;
  tiles @2 :List(TileProfile);
  formatVersion @3 :UInt32;  # Ours.
  program @4 :Program;  # Ours.
}

struct TileProfile {
  physicalTile @0 :UInt32;
  samples @1 :List(CycleSample);  # In execution order.
}

struct CycleSample {
  step @0 :Steps.Step;
  startCycle @1 :UInt32;  # The counter wraps at 2^32.
  endCycle @2 :UInt32;
}

# Ours: what the report needs from the package. The summary holds the simulator's counts, not the prediction.
struct Program {
  summary @0 :Package.Summary;
  steps @1 :List(Package.ProgramStep);
  buffers @2 :List(Package.Buffer);
  # From format version 2 on.
  ops @3 :List(Package.OpEntry);
  symbols @4 :List(Package.DebugSymbol);
  code @5 :List(CodeCounts);
}

# Ours: the instructions that one tile issued in the calls of one step.
struct CodeCounts {
  step @0 :UInt32;
  symbol @1 :Text;
  tile @2 :UInt32;
  calls @3 :UInt64;
  cycles @4 :UInt64;
  addresses @5 :Data;
  counts @6 :Data;
  words @7 :Data;  # Two for each address.
}
