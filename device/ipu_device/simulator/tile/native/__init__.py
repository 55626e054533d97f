"""A small language, embedded in Python, that the interpreter is written in.

Its functions run once, to emit LLVM IR: `x + y` on two Values emits an add, and `with when(c):` emits a branch, while
a plain `if` or `for` is decided as the code is emitted. So one function gives each form of the instruction table a
routine of its own, whose lanes are the host's vector lanes.
"""

from ipu_device.simulator.tile.native.flow import (
    Label,
    Variable,
    loop,
    patched,
    rarely,
    repeat,
    scratch,
    stop_with,
    when,
)
from ipu_device.simulator.tile.native.routines import Record, Routine, emit_module, routine, static, take_ticket
from ipu_device.simulator.tile.native.values import (
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    Value,
    constant,
    join,
    load,
    select,
    store,
    vector,
)

__all__ = [
    "F16", "F32", "F64", "I1", "I8", "I16", "I32", "I64", "Label", "Record", "Routine", "Value", "Variable",
    "constant", "emit_module", "join", "load", "loop", "patched", "rarely", "repeat", "routine", "scratch", "select",
    "static", "stop_with", "store", "take_ticket", "vector", "when",
]  # fmt: skip
