# What a tile did between two cycle samples. Wire-compatible with the osmarks/ipu-stack project.
@0xc41f6a0d93b2e857;

enum StepKind {
  exchange @0;
  compute @1;
  synchronization @2;
  idle @3;
}

enum ActivityKind {
  send @0;
  receive @1;
  partnerBusy @2;  # The tile lends its wire to its partner's paired send.
}

struct Step {
  localIndex @0 :UInt32;
  phase @1 :UInt32;  # Equal on all tiles for one step; exchanges have the top bit set.
  epoch @2 :UInt32;  # We store the loop iteration here.
  operation @3 :Text;
  kind @4 :StepKind;
  kernel @5 :Text;
  metadata @6 :List(Metadata);
  exchangeActivities @7 :List(ExchangeActivity);
  exchangeEventCycles @8 :UInt32;  # The horizon of the whole phase.
}

struct Metadata {
  name @0 :Text;
  value @1 :Text;
}

struct ExchangeActivity {
  kind @0 :ActivityKind;
  startCycle @1 :UInt32;  # Counted from the first event of the phase.
  endCycle @2 :UInt32;
  fanout @3 :UInt16;
  paired @4 :Bool;
}
