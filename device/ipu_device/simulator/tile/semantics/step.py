"""One instruction as its meaning sees it: operands by the names of the instruction table, and the tile's state."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipu_device.simulator.tile.native import I16, I32, I64, Record, Value, load, rarely, select, stop_with, store
from ipu_device.simulator.tile.state import DROPPED, RUN, Status
from ipu_target.isa.forms import Form, Operand

Meaning = Callable[..., Any]
MEANINGS: dict[str, Meaning] = {}
"""By a pattern of mnemonics. A meaning takes the Step and the pattern's groups, and may return a Status."""
WRITABLE = {"m": 12, "a": 8}


def defines(pattern: str) -> Callable[[Meaning], Meaning]:
    return lambda meaning: MEANINGS.setdefault(pattern, meaning)


def fail_if(condition: Value, status: Any) -> None:
    with rarely(condition):
        stop_with(status)


def pass_on(status: Value) -> None:
    """Returns the status of a routine that was called, unless that is still running."""
    fail_if(status != Status.RUNNING, status)


def run_of(tile: Record) -> Record:
    return Record(tile["run"], RUN)


def merge_pair(context: Record, pair: Value, value: Value, mask: Value) -> None:
    """The `a` registers are always stored in pairs: a host stalls when it loads more than it has just stored."""
    place = context.at("a", pair)
    store(place, load(place, I64) & ~mask | value)


@dataclass
class Step:
    """`memory` plus a tile address is the host's address. Bit `n` of `watched` is set if an access to the 16 KiB from
    `n << 14` needs a closer look."""

    form: Form
    tile: Record
    context: Record
    memory: Value
    word: Value
    watched: Value

    def operand(self, name: str) -> Operand:
        return next(operand for operand in self.form.operands if operand.name == name)

    def field(self, name: str) -> Value:
        """An immediate, or the number of the lowest register. A tile ignores the low bits of a pair's or a quad's."""
        operand = self.operand(name)
        value = self.word.like(0) + operand.extract(self.word)
        return value & -operand.count if operand.count > 1 else value

    def __getitem__(self, name: str) -> Value:
        """An immediate or one register as 32 bits, or a pair as 64."""
        operand = self.operand(name)
        if not operand.file:
            return self.field(name)
        value = load(self.context.at(operand.file, self.field(name)), I64 if operand.count > 1 else I32)
        if operand.suffix in (":BL", ":BU"):
            return value.lanes(I16)[[int(operand.suffix == ":BU")] * 2].bits()
        return value

    def pair(self, name: str) -> Value:
        """64 bits, in which a single register is there twice. So each format needs only its widest operation."""
        return self[name] if self.operand(name).count > 1 else self[name].repeated(2).bits()

    def pairs(self, name: str) -> list[Value]:
        first = self.field(name)
        return [load(self.context.at("a", first + offset), I64) for offset in range(0, self.operand(name).count, 2)]

    def sources(self) -> list[Value]:
        return [self[operand.name] for operand in self.form.operands if operand.role == "in"]

    def __setitem__(self, name: str, value: Value | list[Value]) -> None:
        """Takes as many low bits as the operand has, or for a quad two pairs."""
        operand, context, number = self.operand(name), self.context, self.field(name)
        number = select(number < WRITABLE[operand.file], number, DROPPED)
        if isinstance(value, list):
            store(context.at("a", number), value[0])
            store(context.at("a", (number + 2).at_most(DROPPED)), value[1])
            return
        value = value.bits().to(I64 if operand.count > 1 else I32)
        if operand.file == "m":
            store(context.at("m", number), value)
            return
        mask = self.watched.like(-1)
        if operand.count == 1:
            shift = (number & 1) * 32
            number, value, mask = number & -2, value.to(I64) << shift, mask.like(0xFFFFFFFF) << shift
        if self.form.pipeline == "aux":
            context["result_pair"], context["result"], context["result_mask"] = number, value, mask
        else:
            merge_pair(context, number, value, mask)


def execute(form: Form, tile: Record, context: Record, memory: Value, word: Value, watched: Value) -> Any:
    """The body of a form's routine."""
    for pattern, meaning in MEANINGS.items():
        if match := re.fullmatch(pattern, form.mnemonic):
            status = meaning(Step(form, tile, context, memory, word, watched), *match.groups(""))
            if form.pipeline == "main":
                return status
            if all(operand.role == "in" for operand in form.operands):
                context["result"] = context["result_mask"] = 0
            return context["trapped"]
    return Status.NOT_SIMULATED
