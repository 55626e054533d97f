"""Writes the assembly of small kernels whose shapes are part of their code, and counts their cycles.

These run a few hundred cycles, so loading shapes from a record would be a large part of them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.kernel import Specialisation
from ipu_target.numbers import ceil_div, round_up
from ipu_target.topology import WORKERS

CALL_CYCLES, LAUNCH_CYCLES = 22, 19
"""What the supervisor adds to a call, with a cycle for each operand, and to the turns of each launch."""
WORKER = "$m6"
"""Holds the worker's number. A launch may use m0 to m10 otherwise, and m11 is this module's."""
_LARGEST_IMMEDIATE = 32767


class Launch:
    """The code that all six workers run, and the turns that the busiest takes."""

    def __init__(self, name: str):
        self.name, self.lines, self.turns, self._times = name, list[str](), 0, 1
        self.issue(f"get {WORKER}, $WSR")
        self.issue(f"and {WORKER}, {WORKER}, CSR_W_WSR__CTXTID_M1__MASK")

    def issue(self, main: str, aux: str = "") -> None:
        self.lines.append(f"{{ {main}; {aux} }}" if main and aux else main or aux)
        self.turns += self._times

    def add(self, register: str, amount: int, aux: str = "") -> None:
        if abs(amount) > _LARGEST_IMMEDIATE:
            self.issue(f"setzi $m11, {amount}")
        self.issue(f"add {register}, {register}, {'$m11' if abs(amount) > _LARGEST_IMMEDIATE else amount}", aux)

    def pointer(self, register: str, operand: int, step: int = 0, index: str = WORKER, aux: str = "") -> None:
        """Loads an operand's address, and adds `step` bytes for each count of `index`."""
        self.issue(f"ld32 {register}, $m13, $mzero, {operand}", aux)
        if step:
            if step > _LARGEST_IMMEDIATE:
                self.issue(f"setzi $m11, {step}")
            self.issue(f"mul $m11, {index}, {'$m11' if step > _LARGEST_IMMEDIATE else step}")
            self.issue(f"add {register}, {register}, $m11")

    def take_every_sixth(self, register: str, items: int) -> int:
        """Sets `register` to one less than the worker's items, or exits. Returns the most that any has."""
        self.issue(f"cmpult {register}, {WORKER}, {items % WORKERS}")
        self.add(register, items // WORKERS - 1)
        if items < WORKERS:
            self.issue(f"brneg {register}, .L{self.name}_done")
        return ceil_div(items, WORKERS)

    @contextmanager
    def loop(self, register: str, trips: int) -> Iterator[None]:
        """`register` holds one less than the trips, of which there are at most `trips`."""
        self.lines.append(f"{(label := f'.L{self.name}_{len(self.lines)}')}:")
        self._times *= trips
        yield
        if trips > 1:
            self.issue(f"brnzdec {register}, {label}")
        self._times //= trips

    def repeat(self, count: int, bundles: Sequence[tuple[str, str]]) -> None:
        if count >= 1 << 12:
            self.issue(f"setzi $m11, {count}")
        if count:
            self.issue(f"rpt {'$m11' if count >= 1 << 12 else count}, {len(bundles) - 1}")
            self.lines += [f"{{ {main or 'nop'}; {aux or 'fnop'} }}" for main, aux in bundles]
            self.turns += self._times * count * len(bundles)

    def text(self) -> list[str]:
        return [".p2align 3", f".L{self.name}:", *self.lines, f".L{self.name}_done: exitz $mzero"]


def body(spec: Specialisation, launches: Sequence[Launch]) -> Body:
    """The supervisor puts the operands' addresses on its stack, where each launch's workers find them."""
    count = len(spec.operands)
    frame = round_up(4 * count, 8)
    lines = [f"add $m11, $m11, -{frame}", f"setzi $m0, .L{launches[0].name}"]
    lines += [f"st32 $m{2 + index}, $m11, $mzero, {index}" for index in range(count)]
    for following in launches[1:]:
        lines += ["runall $m0, $m11, 0", f"setzi $m0, .L{following.name}", "sync 2"]
    lines += ["runall $m0, $m11, 0", "sync 2", f"add $m11, $m11, {frame}", "br $m10"]
    head = [".allow_optimizations", ".supervisor", ".p2align 2", f".globl {spec.symbol}", f"{spec.symbol}:"]
    workers = [line for launch in launches for line in launch.text()]
    return (Unit(spec.symbol, "\n".join([*head, *lines, ".worker", *workers, ""])),)


def cycles(spec: Specialisation, launches: Sequence[Launch]) -> int:
    return CALL_CYCLES + len(spec.operands) + sum(LAUNCH_CYCLES + WORKERS * (each.turns + 1) for each in launches)
