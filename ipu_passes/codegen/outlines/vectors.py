"""The values of an outline, with Python's operators and numpy's functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ipu_target.errors import IpuError
from ipu_target.numbers import F16_MAX

if TYPE_CHECKING:
    from ipu_passes.codegen.outlines.builder import KernelBuilder

BEYOND_F16 = 1e5
"""An f32 that overflows f16 as an infinity should: to the largest value, with the flag set."""

NUMPY_FUNCTIONS: dict[str, Callable[..., Vector]] = {}
"""What numpy's functions do with vectors, by numpy's name for them. `functions.py` fills it."""


class NoCode(IpuError):
    """The generator has no code for a specialisation, which then runs as its numerics."""


class Vector:
    """1, 2, 4 or 8 lanes of one type. A single lane is broadcast where it meets more."""

    __slots__ = ("builder", "constant", "dtype", "lanes", "number")

    def __init__(self, builder: KernelBuilder, number: int, dtype: str, lanes: int):
        self.builder, self.number, self.dtype, self.lanes = builder, number, dtype, lanes
        self.constant: float | int | None = None

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("f")

    def spread(self, lanes: int) -> Vector:
        """The value with this many lanes."""
        if self.lanes not in (1, lanes):
            raise TypeError(f"cannot broadcast {self.lanes} lanes to {lanes}")
        return self if self.lanes == lanes else self.builder.compute("vector.broadcast", self.dtype, lanes, self)

    def apply(self, name: str, *others: Operand, dtype: str = "", detail: Any = None) -> Vector:
        """The op `name` on this and other values of its type."""
        values = [self, *(self.builder.vector(other, self.dtype) for other in others)]
        if any(value.dtype != self.dtype for value in values):
            raise TypeError(f"{name} needs one type, not {' and '.join(value.dtype for value in values)}")
        lanes = max([value.lanes for value in values])
        spread = [value.spread(lanes) for value in values]
        return self.builder.compute(name, dtype or self.dtype, lanes, *spread, detail=detail)

    def _arithmetic(self, name: str, other: Operand) -> Vector:
        return self.apply(f"arith.{name}{'f' if self.is_float else 'i'}", other)

    def like(self, value: Operand) -> Vector:
        """A number as a constant of this type."""
        return self.builder.vector(value, self.dtype)

    def __add__(self, other: Operand) -> Vector:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Vector:
        other = self.like(other)
        # Only an instruction's first source can be broadcast, and a sum may be turned round.
        return self + -other if self.is_float and other.lanes < self.lanes else self._arithmetic("sub", other)

    def __rsub__(self, other: Operand) -> Vector:
        return self.like(other)._arithmetic("sub", self)

    def __mul__(self, other: Operand) -> Vector:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Vector:
        return NUMPY_FUNCTIONS["divide"](self, self.like(other))

    def __rtruediv__(self, other: Operand) -> Vector:
        return self.like(other) / self

    def __pow__(self, other: Operand) -> Vector:
        return NUMPY_FUNCTIONS["power"](self, self.like(other))

    def __neg__(self) -> Vector:
        if self.constant is not None:
            return self.like(-self.constant)
        return self * -1 if self.is_float else 0 - self

    def __abs__(self) -> Vector:
        return self.apply("math.absf" if self.is_float else "math.absi")

    def __and__(self, other: Operand) -> Vector:
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> Vector:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> Vector:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Vector:
        return self ^ (1 if self.dtype == "i1" else -1)

    def __lshift__(self, other: Operand) -> Vector:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: Operand) -> Vector:
        return self.apply("arith.shrsi", other)

    __radd__, __rmul__ = __add__, __mul__

    def compare(self, predicate: str, other: Operand) -> Vector:
        return self.apply("tile.compare", other, dtype="i1", detail=predicate)

    def __eq__(self, other: Operand) -> Vector:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.compare("eq", other)

    def __ne__(self, other: Operand) -> Vector:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.compare("ne", other)

    def __lt__(self, other: Operand) -> Vector:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Vector:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Vector:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Vector:
        return self.compare("ge", other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a vector is known only on the tile, so it cannot decide an `if`; use np.where")

    def __getitem__(self, lane: int) -> Vector:
        if not 0 <= lane < self.lanes:
            raise IndexError(f"a vector of {self.lanes} lanes has no lane {lane}")
        return self if self.lanes == 1 else self.builder.compute("vector.extract", self.dtype, 1, self, detail=lane)

    def fold(self, kind: str) -> Vector:
        """The `add`, `mul`, `max` or `min` of the lanes. The last two ignore NaN."""
        return self if self.lanes == 1 else self.builder.compute("vector.reduction", self.dtype, 1, self, detail=kind)

    def larger(self, other: Operand) -> Vector:
        """The tile's own maximum, in which a NaN loses to a number."""
        return self.apply("arith.maxnumf" if self.is_float else "arith.maxsi", other)

    def smaller(self, other: Operand) -> Vector:
        """The tile's own minimum, in which a NaN loses to a number."""
        return self.apply("arith.minnumf" if self.is_float else "arith.minsi", other)

    def clamp(self, low: Operand, high: Operand) -> Vector:
        """Between two scalars. NaN stays."""
        if not self.is_float:
            return self.larger(low).smaller(high)
        limits = self.builder.pack([self.like(low), self.like(high)])
        return self.builder.compute("tile.clamp", self.dtype, self.lanes, self, limits)

    def choose(self, chosen: Operand, other: Operand, dtype: str = "f32") -> Vector:
        """`chosen` where this condition holds, and `other` elsewhere. `dtype` is for when both are Python numbers."""
        dtype = next((value.dtype for value in (chosen, other) if isinstance(value, Vector)), dtype)
        values = [self, *(self.builder.vector(value, dtype) for value in (chosen, other))]
        if self.dtype != "i1" or values[1].dtype != values[2].dtype:
            raise TypeError(f"cannot choose between {values[1].dtype} and {values[2].dtype} by {self.dtype}")
        lanes = max([value.lanes for value in values])
        return self.builder.compute("tile.select", dtype, lanes, *[value.spread(lanes) for value in values])

    def convert(self, dtype: str) -> Vector:
        """One of the tile's conversions, as it is. Narrowing to f16 needs finite values."""
        return self if dtype == self.dtype else self.apply("tile.convert", dtype=dtype)

    def to(self, dtype: str) -> Vector:
        """The value in any other type. A float is cut toward zero to an integer, and saturates to f16."""
        if dtype == self.dtype:
            return self
        if self.constant is not None and dtype in ("f16", "f32"):
            finite = dtype == "f16" and math.isfinite(self.constant)
            return self.builder.vector(min(max(self.constant, -F16_MAX), F16_MAX) if finite else self.constant, dtype)
        if self.dtype == "f8" or dtype == "f8":
            return self.convert("f16").to(dtype) if self.dtype == "f8" else self.to("f16").convert("f8")
        if dtype == "i1":
            return self != 0
        if self.dtype == "i1":
            return self.convert(dtype) if dtype == "i32" else self.choose(1, 0, dtype)
        wide = self.convert("f32")
        if dtype == "f16" and self.dtype == "f32":
            return wide.clamp(-BEYOND_F16, BEYOND_F16).convert(dtype)
        return (wide.apply("math.trunc") if dtype == "i32" else wide).convert(dtype)

    def cast(self, dtype: str) -> Vector:
        """Like `to`, but an infinity stays one in f16. Values below its range are masks, and raise no flag."""
        if (self.dtype, dtype) != ("f32", "f16") or self.constant is not None:
            return self.to(dtype)
        finite = self.clamp(-F16_MAX, BEYOND_F16).convert(dtype)
        return (self == math.inf).choose(math.inf, (self == -math.inf).choose(-math.inf, finite))

    def _numpy(self, name: str, arguments: Any) -> Vector:
        """As in numpy, a Python number takes the type of the vector beside it."""
        if name not in NUMPY_FUNCTIONS:
            raise TypeError(f"np.{name} has no code on a tile")
        if name == "where":
            return NUMPY_FUNCTIONS[name](*arguments)
        return NUMPY_FUNCTIONS[name](*map(self.like, arguments))

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Vector:
        return NotImplemented if method != "__call__" or options else self._numpy(ufunc.__name__, arguments)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Vector:
        return NotImplemented if options else self._numpy(function.__name__, arguments)

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("a vector is known only on the tile, so it cannot become an array")


Operand = Vector | float | int
