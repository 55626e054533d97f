"""Writes an allocated program as assembly, and counts its turns on the way, which gives the cycle law."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ipu_dialects.tile.instructions import PHYSICAL, Argument, Instruction, Register
from ipu_dialects.tile.machine import Code, Group, Loop, Program
from ipu_dialects.tile.sizes import Size
from ipu_passes.codegen.passes.allocate import RESUME
from ipu_passes.codegen.passes.flow import turns
from ipu_target.errors import IpuError

MAX_REPEATS = 0xFFFF


@dataclass
class Timing:
    """One pass of the busiest worker through some code: its own turns and barriers, and the loops inside."""

    turns: int = 0
    barriers: int = 0
    loops: list[tuple[Loop, "Timing"]] = field(default_factory=list)

    def total(self, sizes: Sequence[int]) -> tuple[int, int]:
        """The turns and the barriers, with the loops run out."""
        all_turns, barriers = self.turns, self.barriers
        for loop, body in self.loops:
            trips = loop.trips.value(sizes) if isinstance(loop.trips, Size) else loop.trips
            trips = min(trips, 1) if loop.kind == "if" else trips - (loop.kind == "rest")
            if loop.kind != "count" and trips > MAX_REPEATS:
                raise IpuError(f"a worker cannot repeat a loop {trips:,} times; give each tile a smaller shard")
            if trips > 0:
                inner_turns, inner_barriers = body.total(sizes)
                all_turns, barriers = all_turns + trips * inner_turns, barriers + trips * inner_barriers
        return all_turns, barriers

    @property
    def has_barriers(self) -> bool:
        return self.barriers > 0 or any(body.has_barriers for _, body in self.loops)


@dataclass(frozen=True)
class WorkerCode:
    """`lines` start at the entry, which is 8-byte aligned. A launch after a barrier starts at `.Lresume`."""

    lines: list[str]
    words: int
    timing: Timing


def _operand(operand: Argument) -> str:
    if isinstance(operand, Register) and operand.number != PHYSICAL:
        raise IpuError(f"{operand} is still virtual; run tile-allocate first")
    return str(operand.first // operand.width if isinstance(operand, Register) and operand.file == "s" else operand)


def _text(instruction: Instruction) -> str:
    return f"{instruction.mnemonic} {', '.join(map(_operand, instruction.operands))}"


class _Writer:
    """Keeps branch targets and repeated bodies on 8-byte boundaries, by giving a lone instruction an idle half."""

    def __init__(self) -> None:
        self.entries: list[str | list[str]] = []
        """A label, or the main and aux halves of a group, of which one may be empty."""
        self.words = self.labels = 0

    def add(self, timing: Timing, main: str = "", aux: str = "", cost: int = 1) -> None:
        self.entries.append([main, aux])
        self.words += bool(main) + bool(aux)
        timing.turns += cost

    def control(self, timing: Timing, text: str) -> None:
        """It joins an aux instruction that is alone just before it."""
        if self.entries and isinstance(last := self.entries[-1], list) and not last[0]:
            last[0], self.words = text, self.words + 1
        else:
            self.add(timing, text)

    def fill(self, entry: list[str]) -> None:
        self.words += entry.count("")
        entry[:] = entry[0] or "nop", entry[1] or "fnop"

    def align(self) -> None:
        if self.words % 2:
            self.fill(next(entry for entry in reversed(self.entries) if isinstance(entry, list) and "" in entry))

    def new_label(self) -> str:
        self.labels += 1
        return f".L{self.labels}"

    def label(self, name: str) -> None:
        self.align()
        self.entries.append(f"{name}:")

    def check(self, timing: Timing, holds: str, index: str, size: str) -> None:
        """The host finds a bad index in m0, and the size of its axis in m1."""
        self.control(timing, f"brnz {holds}, {(passed := self.new_label())}")
        for text in (f"st32 {index}, $m12, 0", f"mov $m1, {size}", "ld32 $m0, $m12, 0", "trap 1"):
            self.add(Timing(), text)
        self.label(passed)

    def group(self, timing: Timing, group: Group) -> None:
        if group[0].mnemonic == "barrier":
            self.add(timing, f"call {RESUME}, .Lexit", cost=3)
            self.align()
            timing.barriers += 1
        elif group[0].mnemonic == "check":
            self.check(timing, *map(_operand, group[0].operands))
        else:
            halves = {each.is_main: _text(each) for each in group}
            self.add(timing, halves.get(True, ""), halves.get(False, ""), turns(group))

    def repeated(self, timing: Timing, loop: Loop, body: Timing) -> None:
        self.control(timing, f"rpt {_operand(loop.counter)}, {len(loop.body) - 1}")
        self.align()
        for group in loop.body:
            assert not isinstance(group, Loop)
            self.group(body, group)
            self.align()

    def loop(self, timing: Timing, loop: Loop) -> None:
        body, counter, top, end = Timing(), _operand(loop.counter), self.new_label(), self.new_label()
        timing.loops.append((replace(loop, body=[]), body))
        if loop.guarded:
            self.control(timing, f"brneg {counter}, {end}")
        if loop.kind == "count":
            self.label(top)
            self.code(body, loop.body)
            self.control(body, f"brnzdec {counter}, {top}")
        elif loop.kind == "if":
            self.entries.append("")  # Nothing in the body may join what is before it.
            self.code(body, loop.body)
        else:
            self.repeated(timing, loop, body)
        if loop.guarded:
            self.label(end)

    def code(self, timing: Timing, code: Code) -> None:
        for node in code:
            self.loop(timing, node) if isinstance(node, Loop) else self.group(timing, node)


def _line(entry: str | list[str]) -> str:
    if isinstance(entry, str):
        return entry
    return f"  {{ {entry[0]}; {entry[1]} }}" if all(entry) else f"  {''.join(entry)}"


def emit(program: Program) -> WorkerCode:
    writer, timing = _Writer(), Timing()
    writer.code(timing, program.code)
    writer.entries.append(".Lexit:")
    writer.add(timing, "exitz $m15")
    if timing.has_barriers:
        writer.entries.append(".Lresume:")
        writer.add(Timing(), f"br {RESUME}")
    return WorkerCode([_line(entry) for entry in writer.entries if entry], writer.words, timing)


def assembly(name: str, code: WorkerCode, pool: Sequence[int]) -> str:
    """A unit that defines `name` and, if the code has barriers, `name_resume`."""
    lines = [f'.section .text.{name}, "ax"', ".worker", ".align 8", f".globl {name}", f"{name}:"]
    for line in code.lines:
        lines += [f".globl {name}_resume", f"{name}_resume:"] if line == ".Lresume:" else [line]
    if pool:
        lines += [f'.section .rodata.{name}, "a"', ".align 8", "pool:", f"  .word {', '.join(map(hex, pool))}"]
    return "\n".join(lines) + "\n"
