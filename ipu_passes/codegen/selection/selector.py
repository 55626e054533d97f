"""What the patterns of instruction selection share: where values are, and how to get them into registers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects.base import error_at
from ipu_dialects.tile.instructions import A_ZERO, A_ZEROS, AREA, FRAME, ZERO, Argument, Instruction, Register, form_for
from ipu_dialects.tile.machine import Code, Loop, Program
from ipu_dialects.tile.sizes import Size

BITS = {"f8": 8, "f16": 16, "f32": 32, "mask8": 8, "mask16": 16, "mask32": 32}


class FrameWord(NamedTuple):
    number: int


Scalar = Register | int | str | Size | FrameWord
"""An integer. Only the first kind is in a register already; the others are fetched where they are used."""


@dataclass(eq=False)
class Lanes:
    """Where a value is. Integers have a `Scalar` for each lane, and the others an `a` register or bits for each word.

    A condition is of the kind `mask8`, `mask16` or `mask32` in `a` registers, `i32` as 0 or 1, or `below` for the lanes
    below a count. A single f16 fills both halves of its word. A broadcast value has only its `scalar`.
    """

    kind: str
    count: int
    words: Sequence[Any] = ()
    scalar: "Lanes | None" = None
    at_most: Size | int | None = None
    """For an integer: a bound that some worker reaches."""

    @property
    def word_count(self) -> int:
        return word_count(self.kind, self.count)

    @property
    def bits(self) -> int | None:
        """The word that a constant repeats."""
        words = (self.scalar or self).words
        return words[0] if self.kind in BITS and len(words) == 1 and type(words[0]) is int else None

    def lane(self, index: int) -> Scalar:
        return self.scalar.words[0] if self.scalar else self.words[index]


def word_count(kind: str, count: int) -> int:
    return max(1, count * BITS[kind] // 32)


@dataclass(eq=False)
class Scope:
    """The kernel's body or a loop's. `pointers` are those that move with each iteration, by their strides."""

    parent: "Scope | None" = None
    code: Code = field(default_factory=list)
    known: dict[Any, Any] = field(default_factory=dict)
    """What has been fetched since the last loop here. To keep it longer would tie up registers."""
    addresses: dict[Any, Register] = field(default_factory=dict)
    pointers: list[tuple[Register, Scalar]] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


Pattern = Callable[["Selector", Any], "Lanes | None"]
PATTERNS: dict[type[Operation], Pattern] = {}
SomePattern = TypeVar("SomePattern", bound=Pattern)


def pattern(*ops: type[Operation]) -> Callable[[SomePattern], SomePattern]:
    """Declares the function that emits the instructions of these ops, and says where their result is."""

    def declare(function: SomePattern) -> SomePattern:
        PATTERNS.update(dict.fromkeys(ops, function))
        return function

    return declare


class Selector:
    def __init__(self) -> None:
        self.scope = Scope()
        self.values: dict[SSAValue, Lanes] = {}
        self.homes: dict[SSAValue, Scope] = {}
        self.op: Operation | None = None
        self._registers = 0
        self._record: dict[Size, int] = {}
        self._pool: list[int] = []
        self.record_address, self.pool_address = self.new("m"), self.new("m")

    @property
    def code(self) -> Code:
        return self.scope.code

    def block(self, block: Block) -> None:
        for op in block.ops:
            self.op = op
            if type(op) not in PATTERNS:
                raise error_at(op, f"no pattern selects instructions for '{op.name}'")
            if (result := PATTERNS[type(op)](self, op)) is not None:
                self.define(op.results[0], result)

    def define(self, value: SSAValue, lanes: Lanes) -> None:
        self.values[value], self.homes[value] = lanes, self.scope

    def finish(self, code: Code, scratch: int) -> Program:
        """The program, with only the words of the record that it still loads."""
        sizes, kept = list(self._record), dict[Size, int]()

        def renumbered(node: Any) -> Any:
            if isinstance(node, Loop):
                node.body = [renumbered(inner) for inner in node.body]
            elif node[0].operands[1:2] == (self.record_address,):
                *rest, slot = node[0].operands
                return (node[0].with_operands([*rest, kept.setdefault(sizes[slot], len(kept))]),)
            return node

        return Program([renumbered(node) for node in code], list(kept), self._pool, scratch)

    def new(self, file: str, width: int = 1) -> Register:
        self._registers += 1
        return Register(file, self._registers, 0, width)

    def new_lanes(self, kind: str, count: int) -> Lanes:
        """Room for a result. Words that an instruction may take together are in one register."""
        words = word_count(kind, count)
        quads = [self.new("a") for _ in range(0, words, 4)]
        return Lanes(kind, count, [quads[index // 4].part(index % 4) for index in range(words)])

    def emit(self, mnemonic: str, *operands: Argument, ordered: bool = False) -> None:
        self.scope.code.append((Instruction(mnemonic, *operands, ordered=ordered),))

    def make(self, file: str, mnemonic: str, *sources: Argument, width: int = 1) -> Register:
        """Emits an instruction into a new register."""
        self.emit(mnemonic, result := self.new(file, width), *sources)
        return result

    def _shared(self, mnemonic: str, *sources: Argument) -> Register:
        if (key := (mnemonic, *sources)) not in self.scope.known:
            self.scope.known[key] = self.make("m", mnemonic, *sources)
        return self.scope.known[key]

    def location(self, value: Size | FrameWord) -> tuple[Register, Register, int]:
        """The operands with which a load fetches it."""
        if isinstance(value, Size):
            return self.record_address, ZERO, self._record.setdefault(value, len(self._record))
        return FRAME, ZERO, value.number

    def m(self, value: Scalar) -> Register:
        """An integer in a register that must not be written."""
        if isinstance(value, Register):
            return value
        if isinstance(value, Size | FrameWord):
            return self._shared("ld32", *self.location(value))
        if value == 0:
            return ZERO
        if isinstance(value, int) and -0x8000 <= value < 0:
            return self._shared("add", ZERO, value)
        if isinstance(value, str) or 0 <= value < 1 << 20:
            return self._shared("setzi", value)
        return self._shared("or", self.m(value & 0xFFFFF), value & 0xFFF00000)

    def alu(self, mnemonic: str, x: Scalar, y: Scalar) -> Register:
        """An integer instruction, with an immediate where it has one."""
        if type(x) is int and type(y) is not int and mnemonic in ("add", "mul", "and", "or", "max", "min", "cmpeq"):
            x, y = y, x
        if type(y) is int and form_for(mnemonic, (ZERO, ZERO, y)):
            return self._shared(mnemonic, self.m(x), y)
        if type(x) is int and form_for(mnemonic, (ZERO, x, ZERO)):
            return self._shared(mnemonic, x, self.m(y))
        return self._shared(mnemonic, self.m(x), self.m(y))

    def own(self, value: Scalar) -> Register:
        """An integer in a register that may be written."""
        if isinstance(value, Size | FrameWord):
            return self.make("m", "ld32", *self.location(value))
        if isinstance(value, str) or (type(value) is int and 0 <= value < 1 << 20):
            return self.make("m", "setzi", value)
        return self.make("m", "or", self.m(value), 0)

    def pooled(self, words: Sequence[int]) -> int:
        """The index of these words in the pool, which is even if there are several."""
        words, step = list(words), min(len(words), 2)
        for start in range(0, len(self._pool), step):
            if self._pool[start : start + len(words)] == words:
                return start
        self._pool += [0] * (len(self._pool) % step) + words
        return len(self._pool) - len(words)

    def to_a(self, values: Sequence[Scalar]) -> Register:
        """One or two integers in `a` registers. No instruction moves them there, so they go through memory."""
        if len(values) == 1 and isinstance(values[0], Size | FrameWord):
            return self.make("a", "ld32", *self.location(values[0]))
        slot = self.new("s", len(values))
        for index, value in enumerate(values):
            self.emit("st32", self.m(value), AREA, ZERO, slot.part(index))
        return self.make("a", f"ld{32 * len(values)}", AREA, ZERO, slot, width=len(values))

    def a(self, value: Lanes, first: int = 0, width: int = 1) -> Register:
        """Consecutive words of a value in one register. A constant is loaded anew, as a load is usually free."""
        words = [value.scalar.words[0]] * width if value.scalar else value.words[first : first + width]
        head = words[0]
        if width <= 2 and all(type(word) is int for word in words):
            if not any(words):
                return A_ZERO if width == 1 else A_ZEROS
            return self.make("a", f"ld{32 * width}", self.pool_address, ZERO, self.pooled(words) // width, width=width)
        if type(head) is Size and width == 1:
            return self.to_a([head])
        if type(head) is Register and head.first % width == 0 and list(words) == [head.part(i) for i in range(width)]:
            return head.part(0, width)
        if (key := ("joined", *words)) not in self.scope.known:
            joined = self.scope.known[key] = self.new("a", width)
            for index, word in enumerate(words):
                self.emit("or", joined.part(index), self.a(Lanes("f32", 1, [word])), 0)
        return self.scope.known[key]

    def pieces(self, result: Lanes) -> list[tuple[int, int, Register]]:
        """The first word, the width and the register of each pair of a result, or of its only word."""
        width = min(result.word_count, 2)
        return [(first, width, result.words[first].part(0, width)) for first in range(0, result.word_count, width)]
