"""Records a kernel's vector loops as a trace.

The planner prices thousands of calls, most of which differ only in their sizes. So a trace is plain tuples, with the
sizes kept apart, and only a trace that has not been seen before becomes IR.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from ipu_device.kernels import Specialisation
from ipu_device.kernels.kernel import Extents
from ipu_dialects.tile.machine import MAX_SCRATCH, SCRATCH_START
from ipu_passes.codegen.outlines.vectors import NoCode, Operand, Vector
from ipu_target.topology import WORKERS

SMALL_STRIDE = 64
"""Strides up to this many bytes come from an element order, and are part of the code. Larger ones are sizes."""


class Step(NamedTuple):
    """An op, by its name in the IR. Its operands are the numbers of earlier steps."""

    name: str
    dtype: str = ""
    lanes: int = 1
    operands: tuple[int, ...] = ()
    detail: Any = None


class Trace(NamedTuple):
    steps: tuple[Step, ...]
    scratch: int


@dataclass(frozen=True)
class Place:
    """An address: `base + offset`, plus an index times a stride for each term. `wide` allows 16-byte loads."""

    base: Vector
    terms: tuple[Vector, ...] = ()
    offset: int = 0
    wide: bool = False

    def plus(self, index: Vector | int, stride: int = 1) -> "Place":
        """The place `index * stride` bytes further on. The stride must be the same for every variant."""
        k = self.base.builder
        if stride == 0 or (isinstance(index, int) and (index == 0 or abs(stride) <= SMALL_STRIDE)):
            step = index * stride if isinstance(index, int) else 0
            return Place(self.base, self.terms, self.offset + step, self.wide)
        term = (k.vector(index, "i32"), k.stride(stride))
        return Place(self.base, self.terms + term, self.offset, self.wide)


class Variable:
    """A value that loops may change. Read and assign `value`."""

    def __init__(self, value: Vector):
        self.value = value


class KernelBuilder:
    """Builds the outline of `spec` for a tile whose operands use the extents `used`.

    An outline is built once for each variant and must come out the same, so anything that depends on `used` goes
    through `size`, `real` or the count of a `loop`.
    """

    def __init__(self, spec: Specialisation, used: Extents):
        self.spec, self.used = spec, used
        self.sizes: list[int] = []
        self._steps: list[Step] = []
        self._known: list[dict[Any, Vector]] = [{}]
        self._variables: list[Variable] = []
        self._scratch = 0

    @property
    def trace(self) -> Trace:
        return Trace(tuple(self._steps), self._scratch)

    def record(self, name: str, dtype: str = "", lanes: int = 1, *operands: Vector, detail: Any = None) -> Vector:
        """Adds an op that has an effect, or whose result may change."""
        self._steps.append(Step(name, dtype, lanes, tuple([each.number for each in operands]), detail))
        return Vector(self, len(self._steps) - 1, dtype, lanes)

    def compute(self, name: str, dtype: str, lanes: int, *operands: Vector, detail: Any = None) -> Vector:
        """Adds a pure op, unless the same one is already in scope. One with no operands is in scope everywhere."""
        key = (name, dtype, lanes, detail, *[each.number for each in operands])
        known = self._known[-1 if operands else 0]
        if key not in known:
            known[key] = self.record(name, dtype, lanes, *operands, detail=detail)
        return known[key]

    def vector(self, value: Operand, dtype: str) -> Vector:
        """A Python number as a constant of `dtype`. A vector stays as it is."""
        if isinstance(value, Vector):
            return value
        number = float(value) if dtype.startswith("f") else int(value)
        constant = self.compute("arith.constant", dtype, 1, detail=repr(number))  # Text tells -0.0 from 0.0.
        constant.constant = number
        return constant

    def size(self, value: int) -> Vector:
        """An integer that may differ between variants and shapes."""
        self.sizes.append(int(value))
        return self.compute("tile.size", "i32", 1, detail=len(self.sizes) - 1)

    def real(self, value: float) -> Vector:
        """An f32 that may differ between variants and shapes."""
        self.sizes.append(struct.unpack("<I", struct.pack("<f", value))[0])
        return self.compute("tile.size", "f32", 1, detail=len(self.sizes) - 1)

    def stride(self, value: int) -> Vector:
        if abs(value) <= SMALL_STRIDE:
            return self.vector(value, "i32")
        if ("stride", value) not in self._known[0]:
            self._known[0]["stride", value] = self.size(value)
        return self._known[0]["stride", value]

    def operand(self, index: int) -> Place:
        """Where an operand starts. Results come first."""
        return Place(self.compute("tile.argument", "i32", 1, detail=index))

    def origin(self, index: int = 0) -> Vector:
        """An entry of `Kernel.origins`."""
        return self.compute("tile.argument", "i32", 1, detail=len(self.spec.operands) + 1 + index)

    def worker(self) -> Vector:
        """The number of the worker, from 0 to 5."""
        return self.compute("tile.worker", "i32", 1)

    def table(self, words: Sequence[int]) -> Place:
        """Constant words."""
        return Place(self.compute("tile.table", "i32", 1, detail=tuple(words)))

    def scratch(self, size: int) -> Place:
        """A multiple of 8 bytes that all workers see."""
        if self._scratch + size > MAX_SCRATCH:
            raise NoCode(f"it needs more than {MAX_SCRATCH} bytes of scratch")
        self._scratch += size
        return Place(self.compute("tile.frame", "i32", 1), offset=SCRATCH_START + self._scratch - size)

    def load(self, place: Place, dtype: str, lanes: int = 1) -> Vector:
        """Consecutive elements. Their address is a multiple of 8, or of their size if that is less."""
        return self.record("tile.load", dtype, lanes, place.base, *place.terms, detail=(place.offset, place.wide))

    def store(self, place: Place, value: Vector) -> None:
        """A load sees what was stored only after the end of a loop, or in another worker after a barrier."""
        self.record("tile.store", "", 1, value, place.base, *place.terms, detail=place.offset)

    def pack(self, elements: Sequence[Vector]) -> Vector:
        """A vector of scalars."""
        return (
            elements[0]
            if len(elements) == 1
            else self.compute("tile.pack", elements[0].dtype, len(elements), *elements)
        )

    def lanes_below(self, count: Vector, lanes: int) -> Vector:
        """True in the first `count` lanes."""
        return count > 0 if lanes == 1 else self.compute("tile.lanes_below", "i1", lanes, count)

    def accumulate(self, value: Vector, squares: bool = False) -> None:
        """Adds 4 or 8 lanes of f16, or the squares of 8, to the worker's f32 accumulators."""
        self.record("tile.accumulate", "", 1, value, detail=squares)

    def drain(self, dtype: str, lanes: int) -> Vector:
        """The sums of `accumulate`, which start again from zero."""
        return self.record("tile.drain", dtype, lanes)

    def scale_f8(self, power: int) -> None:
        """Makes conversions to and from f8 multiply by `2**power`, until the next barrier."""
        self.record("tile.scale", "", 1, self.size(power % 64))

    def barrier(self) -> None:
        """Waits for the other workers. It cannot be inside a shared loop."""
        self.record("tile.barrier")

    def check_index(self, holds: Vector, index: Vector, size: Vector) -> None:
        """Stops the run unless `holds`, saying that `index` is out of range for an axis of `size`."""
        self.record("tile.check", "", 1, holds, index, size)

    def variable(self, value: Vector) -> Variable:
        self._variables.append(Variable(value))
        return self._variables[-1]

    @contextmanager
    def loop(self, count: Vector | int, shared: bool | int = False, granule: int = 1) -> Iterator[Vector]:
        """Gives the index. `count` is a size, a constant, or a Python integer, which becomes a size.

        The workers divide a `shared` loop between them, in multiples of `granule`. Two nested loops may be shared 3
        and 2 ways. Every worker runs all of any other loop.
        """
        count = self.size(count) if isinstance(count, int) else count
        carried, ways = list(self._variables), WORKERS if shared is True else max(shared, 1)
        index = self.record("scf.for", "i32", 1, count, *[each.value for each in carried], detail=(ways, granule))
        entering = [each.value for each in carried]
        inside = [self.record("carried", value.dtype, value.lanes) for value in entering]
        for variable, value in zip(carried, inside, strict=True):
            variable.value = value
        self._known.append({})
        yield index
        self._known.pop()
        self._variables = carried
        self.record("scf.yield", "", 1, *[each.value for each in carried])
        for variable, before, value in zip(carried, entering, inside, strict=True):
            changed = variable.value is not value
            variable.value = self.record("left", before.dtype, before.lanes, value) if changed else before
