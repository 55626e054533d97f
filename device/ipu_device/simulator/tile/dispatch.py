"""From a word to the routine that executes it. The instruction table decides everything here."""

import functools
from collections.abc import Callable

import numpy as np

from ipu_device.simulator.tile import semantics  # noqa: F401  (It defines the instructions.)
from ipu_device.simulator.tile.native import (
    I16,
    I32,
    I64,
    Record,
    Routine,
    Value,
    Variable,
    load,
    loop,
    rarely,
    routine,
    select,
    static,
    stop_with,
    store,
    vector,
    when,
)
from ipu_device.simulator.tile.semantics.step import execute, run_of
from ipu_device.simulator.tile.state import CODE_WORDS, CONTEXT, DROPPED, TILE, TRACE, Status
from ipu_target.isa.forms import FORMS, Form
from ipu_target.memory import SRAM_START

_FORMS = sorted(FORMS.values(), key=lambda form: form.value >> 24)
"""Form `i` has the number `i + 1`, and 0 is no instruction. A search starts by bits 30:24, which hold no operand."""
SIGNATURE = I32, (TILE, CONTEXT, I64, I32, I64)
_ROUTINES = [Routine(functools.partial(execute, form), *SIGNATURE) for form in _FORMS]
_REFUSE = Routine(lambda *arguments: Status.BAD_INSTRUCTION, *SIGNATURE)
call = _REFUSE.call_at
"""Takes the address of a routine, the tile, the context, the memory, the word and the banks to watch."""

_ENTRY = np.dtype(
    [("mask", "u4"), ("value", "u4"), ("reads", "u1", 4), ("writes", "u1", 2), ("is_aux", "u1"), ("repeatable", "u1")]
)
"""`reads` and `writes` give where the `m` registers are in the word, or 32."""


def _entries() -> np.ndarray:
    entries = np.zeros(len(_FORMS) + 1, _ENTRY)
    entries["reads"] = entries["writes"] = 32
    for entry, form in zip(entries[1:], _FORMS, strict=True):
        entry["mask"], entry["value"] = form.mask, form.value
        entry["is_aux"], entry["repeatable"] = form.pipeline == "aux", not form.kind
        for name, other_role in ("reads", "out"), ("writes", "in"):
            bits = [each.pieces[0][0] for each in form.operands if each.file == "m" and each.role != other_role]
            entry[name][: len(bits)] = bits
    return entries


def entry_of(number: Value) -> Record:
    return Record(static("forms", _entries()) + number * _ENTRY.itemsize, _ENTRY)


def _table(name: str, admits: Callable[[Form], bool]) -> Callable[[Value], Value]:
    routines = [_REFUSE, *(each if admits(form) else _REFUSE for form, each in zip(_FORMS, _ROUTINES, strict=True))]
    return lambda number: load(static(name, routines) + number * 8, I64)


main_routine = _table("main", lambda form: form.context != "supervisor" and form.pipeline == "main")
aux_routine = _table("aux", lambda form: form.pipeline == "aux")
supervisor_routine = _table("supervisor", lambda form: form.context != "worker")


@routine(I32, I32)
def decode(word: Value) -> None:
    """The number of the word's form."""
    firsts = 1 + np.searchsorted([form.value >> 24 for form in _FORMS], np.arange(129)).astype(np.uint16)
    place = static("first forms", firsts) + (word >> 24 & 0x7F) * 2
    number = Variable(load(place, I16).to(I32))
    with loop(lambda: number.value < load(place + 2, I16)):
        entry = entry_of(number.value)
        with when(word & entry["mask"] == entry["value"]):
            stop_with(number.value)
        number.value += 1


def fetch(memory: Value, pc: Value) -> tuple[Value, Value]:
    """The word at a PC and its form's number.

    All tiles share a note of the last word seen at each address, so a kernel is decoded once, and code that is
    overwritten or differs between tiles is simply decoded again. Threads may race for a note, as it is stored whole.
    """
    word, place = load(memory + pc, I32), static("decoded", 8 * CODE_WORDS + 8) + (pc - SRAM_START) * 2
    note = Variable(load(place, I64))
    with rarely(note.value.to(I32) != word):
        note.value = decode(word).to(I64) << 32 | word
        store(place, note.value)
    return word, (note.value >> 32).to(I32)


def register_in(word: Value, bit: Value) -> Value:
    return select(bit < 32, word >> (bit & 31) & 15, DROPPED)


@routine(I32, TILE, CONTEXT, I64)
def observe(tile: Record, context: Record, cycle: Value) -> None:
    """Counts the group that has just issued, and traces it if there is room."""
    run = run_of(tile)
    place = run["counts"] + (context["pc"] - SRAM_START) * 2
    store(place, load(place, I64) + 1)
    with when(run["trace"] < run["trace_end"]):
        entry = Record(run["trace"], TRACE)
        entry["cycle"], entry["context"], entry["pc"] = cycle, context["number"], context["pc"]
        for file in "ma":
            store(entry.at(file), load(context.at(file), vector(I32, TRACE[file].shape[0])))
        run["trace"] += TRACE.itemsize
