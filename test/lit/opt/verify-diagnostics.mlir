// An error that never fires, one on another line and one that nothing expects each fail the run.
// RUN: not ipu-opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s

// CHECK: verify-diagnostics.mlir:5:1: error: expected error "never" was not produced
// expected-error @+1 {{never}}
builtin.module {}

// -----

// CHECK: verify-diagnostics.mlir:14:1: error: unexpected error: the op 'what.ever' is not registered
// CHECK: verify-diagnostics.mlir:12:1: error: expected error "not registered" was not produced
// expected-error @+1 {{not registered}}

what.ever
