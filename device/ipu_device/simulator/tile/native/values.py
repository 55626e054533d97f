"""Numbers and vectors whose operators emit LLVM instructions."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
_FLOAT_BITS = {F16: 16, F32: 32, F64: 64}

builders: list[Any] = []
"""One for each routine that is being emitted, the innermost last."""


def vector(lane: Any, count: int) -> Any:
    return ir.VectorType(lane, count)


def bits_in(kind: Any) -> int:
    if isinstance(kind, ir.VectorType):
        return kind.count * bits_in(kind.element)
    return _FLOAT_BITS.get(kind) or kind.width


def constant(kind: Any, number: Any) -> "Value":
    """A list gives the lanes of a vector, and one number fills them all."""
    if isinstance(kind, ir.VectorType):
        lanes = number if isinstance(number, list) else [number] * kind.count
        return Value(ir.Constant(kind, [constant(kind.element, lane).ref for lane in lanes]))
    return Value(ir.Constant(kind, float(number) if kind in _FLOAT_BITS else int(number)))


def _operator(integer: str, floating: str = "", swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        operands = [self.ref, self.like(other).ref]
        method = getattr(builders[-1], floating if self.is_float else integer)
        return Value(method(*(reversed(operands) if swapped else operands)))

    return emit


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"

    def emit(self: "Value", other: Any) -> "Value":
        method = getattr(builders[-1], floating if self.is_float else "icmp_unsigned")
        return Value(method(symbol, self.ref, self.like(other).ref))

    return emit


class Value:
    """Integers are unsigned and wrap. The right operand takes the type of the left, and fills its lanes."""

    def __init__(self, ref: Any):
        self.ref, self.kind = ref, ref.type
        self.count: int = getattr(ref.type, "count", 0)
        self.lane = ref.type.element if self.count else ref.type
        self.is_float = self.lane in _FLOAT_BITS

    __add__, __radd__ = _operator("add", "fadd"), _operator("add", "fadd", swapped=True)
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swapped=True)
    __mul__, __rmul__ = _operator("mul", "fmul"), _operator("mul", "fmul", swapped=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swapped=True)
    __and__, __or__, __xor__, __mod__ = _operator("and_"), _operator("or_"), _operator("xor"), _operator("urem")
    __ror__ = __or__
    __lshift__, __rshift__, shift_signed = _operator("shl"), _operator("lshr"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")

    def __eq__(self, other: Any) -> "Value":  # pyright: ignore[reportIncompatibleMethodOverride]
        return _comparison("==")(self, other)

    def __ne__(self, other: Any) -> "Value":  # pyright: ignore[reportIncompatibleMethodOverride]
        return _comparison("!=")(self, other)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known while code is emitted; use `when` or `select`")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def __getitem__(self, lanes: int | Sequence[int]) -> "Value":
        """One lane, or a vector of the listed lanes."""
        if isinstance(lanes, int):
            return Value(builders[-1].extract_element(self.ref, I32(lanes)))
        return join(self, self, lanes)

    def like(self, other: Any) -> "Value":
        if not isinstance(other, Value):
            return constant(self.kind, other)
        other = other.to(self.lane)
        return other.repeated(self.count) if self.count and not other.count else other

    def repeated(self, count: int) -> "Value":
        return self.view(vector(self.kind, 1))[[0] * count]

    def below_signed(self, other: Any) -> "Value":
        return Value(builders[-1].icmp_signed("<", self.ref, self.like(other).ref))

    def view(self, kind: Any) -> "Value":
        """The same bits as another type."""
        return Value(builders[-1].bitcast(self.ref, kind))

    def lanes(self, lane: Any) -> "Value":
        """The same bits as a vector, the lowest first."""
        return self.view(vector(lane, bits_in(self.kind) // bits_in(lane)))

    def bits(self) -> "Value":
        return self.view(ir.IntType(bits_in(self.kind)))

    def any(self) -> "Value":
        return self.bits() != 0

    def to(self, lane: Any, signed: bool = False) -> "Value":
        """Converts each lane."""
        if lane == self.lane:
            return self
        wider, sign = bits_in(lane) > bits_in(self.lane), "s" if signed else "u"
        if self.is_float:
            name = ("fpext" if wider else "fptrunc") if lane in _FLOAT_BITS else f"fpto{sign}i"
        else:
            name = f"{sign}itofp" if lane in _FLOAT_BITS else ("sext" if signed else "zext") if wider else "trunc"
        return Value(getattr(builders[-1], name)(self.ref, vector(lane, self.count) if self.count else lane))

    def call(self, name: str, *others: "Value") -> "Value":
        """The result, of this type, of a function of the C library or of LLVM."""
        module, operands = builders[-1].module, [self.ref, *(other.ref for other in others)]
        signature = ir.FunctionType(self.kind, [operand.type for operand in operands])
        return Value(builders[-1].call(module.globals.get(name) or ir.Function(module, signature, name), operands))

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        lanes = f"v{self.count}" if self.count else ""
        return self.call(f"llvm.{name}.{lanes}{'f' if self.is_float else 'i'}{bits_in(self.lane)}", *others)

    def at_least(self, other: Any) -> "Value":
        """A NaN stays, here and in `at_most`."""
        return select(self < other, self.like(other), self)

    def at_most(self, other: Any) -> "Value":
        return select(self > other, self.like(other), self)


def join(low: Value, high: Value, lanes: Sequence[int] | None = None) -> Value:
    """The lanes of `low` and then those of `high`, or the listed ones of these."""
    lanes = list(range(2 * low.count) if lanes is None else lanes)
    return Value(builders[-1].shuffle_vector(low.ref, high.ref, constant(vector(I32, len(lanes)), lanes).ref))


def select(condition: Value, chosen: Any, otherwise: Any) -> Value:
    """With two plain numbers the result has 32 bits."""
    typed = next((value for value in (chosen, otherwise) if isinstance(value, Value)), constant(I32, 0))
    return Value(builders[-1].select(condition.ref, typed.like(chosen).ref, typed.like(otherwise).ref))


def load(address: Value, kind: Any) -> Value:
    """Addresses of the host are 64-bit integers."""
    return Value(builders[-1].load(builders[-1].inttoptr(address.ref, kind.as_pointer()), align=1))


def store(address: Value, value: Value) -> None:
    builders[-1].store(value.ref, builders[-1].inttoptr(address.ref, value.kind.as_pointer()), align=1)
