"""Compiles a worker's hot code for the host, from the same meanings that the interpreter calls.

With its words known, nothing is left to fetch or decode. Whatever is not plainly legal is left to the interpreter, and
so is code that differs from these words, so a translation changes nothing but the time that a run takes.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipu_device.simulator.tile import dispatch, workers
from ipu_device.simulator.tile.native import (
    I32,
    I64,
    Label,
    Record,
    Routine,
    Value,
    constant,
    emit_module,
    load,
    repeat,
    static,
    stop_with,
    vector,
    when,
)
from ipu_device.simulator.tile.semantics.access import WORKER_FETCH_BYTES, always_watched, fetched_banks
from ipu_device.simulator.tile.semantics.step import execute, fail_if, pass_on
from ipu_device.simulator.tile.state import CONTEXT, TILE, TURN, Status
from ipu_target import isa
from ipu_target.memory import SRAM_START, STANDARD_ELEMENT_BYTES

MOST_GROUPS = 400
_ENDS = ("br", "bri", "call", "trap", "exitz", "exitnz", "exitpos", "exitneg")


class Group(NamedTuple):
    """The words of the main and the aux half, or 0, and after an `rpt` the groups of its body."""

    pc: int
    main: int
    aux: int
    body: tuple["Group", ...] = ()

    @property
    def end(self) -> int:
        return self.pc + 4 * (bool(self.main) + bool(self.aux))

    @property
    def following(self) -> int | None:
        """Where it goes on if it does not jump."""
        return None if self.main and _form(self.main).mnemonic in _ENDS else self.end + 8 * len(self.body)

    @property
    def target(self) -> int | None:
        return _operand(self.main, "target") if self.main else None


def _form(word: int) -> isa.Form:
    form = isa.match(word)
    assert form
    return form


def _operand(word: int, name: str) -> int | None:
    return next((int(each.extract(word)) for each in _form(word).operands if each.name == name and not each.file), None)


def _is_half(word: int, pipeline: str) -> bool:
    form = isa.match(word) if word else None
    return form is not None and form.pipeline == pipeline and form.context != "supervisor"


def _plain_group(code: dict[int, int], pc: int) -> Group | None:
    first, second = code.get(pc, 0), code.get(pc + 4, 0)
    if first & isa.BUNDLED:
        is_bundle = _is_half(first, "main") and _is_half(second, "aux") and second & isa.BUNDLED
        return Group(pc, first, second) if is_bundle else None
    return Group(pc, first, 0) if _is_half(first, "main") else Group(pc, 0, first) if _is_half(first, "aux") else None


def _group(code: dict[int, int], pc: int) -> Group | None:
    group = _plain_group(code, pc)
    if not group or not group.main or _form(group.main).mnemonic != "rpt":
        return group
    body = [_plain_group(code, group.end + 8 * index) for index in range((_operand(group.main, "size") or 0) + 1)]
    legal = [each for each in body if each and all(word and not _form(word).kind for word in (each.main, each.aux))]
    return group._replace(body=tuple(legal)) if len(legal) == len(body) and group.end % 8 == 0 else None


def reachable(words: np.ndarray, entry: int) -> tuple[Group, ...]:
    """The groups that `entry` leads to, itself first. They lie in one bank, which no running code may store into."""
    bank = range(entry - entry % STANDARD_ELEMENT_BYTES, entry | STANDARD_ELEMENT_BYTES - 1, 4)[:-1]
    code = dict(zip(bank, words[(bank.start - SRAM_START) // 4 :][: len(bank)].tolist(), strict=True))
    found, waiting = dict[int, Group](), [entry]
    for pc in waiting:
        if pc not in found and len(found) < MOST_GROUPS and (group := _group(code, pc)):
            found[pc] = group
            waiting += [each for each in (group.following, group.target) if each]
    return tuple(found.values())


@functools.cache
def _inlined(form_id: str) -> Routine:
    return Routine(functools.partial(execute, isa.FORMS[form_id]), *dispatch.SIGNATURE, inline=True)


class _Translator:
    def __init__(self, groups: Sequence[Group], tile: Record, worker: Record, memory: Value):
        self.tile, self.worker, self.memory, self.watched = tile, worker, memory, always_watched(tile)
        self.labels = {group.pc: Label() for group in groups}

    def execute(self, word: int, fetched: tuple[int, int] | None = None) -> Value:
        banks = fetched_banks(*(constant(I32, address) for address in fetched)) if fetched else 0
        return _inlined(_form(word).id)(self.tile, self.worker, self.memory, word, self.watched | banks)

    def go_to(self, pc: int | None) -> None:
        """The worker's `next` is already there, for the interpreter."""
        self.labels[pc].jump() if pc in self.labels else stop_with(Status.JUMPING)

    def repeated(self, body: Sequence[Group]) -> None:
        worker, count, span = self.worker, self.worker["repeats"], (body[0].pc, body[-1].end)
        workers.check_time(self.tile, worker, count * len(body) * TURN)
        with repeat(count):
            for group in body:
                worker["pc"] = group.pc
                pass_on(self.execute(group.aux, span))
                pass_on(self.execute(group.main, span))
                workers.commit(worker)
                worker["clock"] += TURN
        workers.end_repeat(worker, count * len(body))

    def issue(self, group: Group) -> None:
        worker, status = self.worker, constant(I32, Status.RUNNING)
        self.labels[group.pc].place()
        worker["pc"], worker["next"] = group.pc, group.end
        if group.main and group.aux:
            worker["bundles"] += 1
        if group.aux:
            pass_on(self.execute(group.aux))
        if group.main:
            status = self.execute(group.main, (group.pc + 4, group.pc + WORKER_FETCH_BYTES))
            fail_if(status > Status.EXITING, status)
        if group.aux:
            workers.commit(worker)
        worker["groups"] += 1
        if group.main and _form(group.main).kind:
            with when(status == Status.EXITING):
                stop_with(Status.RUNNING)
        worker["clock"] += TURN
        if group.body:
            self.repeated(group.body)
        elif group.main and _form(group.main).kind:
            with when(status == Status.JUMPING):
                workers.after_jump(self.tile, worker, self.memory)
                self.go_to(group.target)
        self.go_to(group.following)


def _leave_if_changed(groups: Sequence[Group], memory: Value) -> None:
    every = (each for group in groups for each in (group, *group.body))
    code = dict(sorted(pair for g in every for pair in zip((g.pc, g.pc + 4), filter(None, g[1:3]), strict=False)))
    addresses, expected = np.array(list(code)), static("words", np.array(list(code.values()), np.uint32))
    starts = np.union1d(np.flatnonzero(np.diff(addresses, prepend=0) != 4), range(0, len(code), 8)).tolist()
    for first, end in zip(starts, [*starts[1:], len(code)], strict=True):
        kind = vector(I32, end - first)
        fail_if((load(memory + int(addresses[first]), kind) != load(expected + 4 * first, kind)).any(), Status.JUMPING)


def generate(groups: tuple[Group, ...]) -> str:
    """LLVM IR that runs a worker from the first group. It returns JUMPING where the interpreter must carry on."""

    def run(tile: Record, worker: Record, memory: Value) -> None:
        _leave_if_changed(groups, memory)
        translator = _Translator(groups, tile, worker, memory)
        translator.go_to(groups[0].pc)
        for group in groups:
            translator.issue(group)
        Label().place()

    return emit_module(run=Routine(run, I32, (TILE, CONTEXT, I64)))
