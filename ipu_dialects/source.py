"""Values that the host can work out before a run: weights and constants under views."""

import base64
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ipu_dialects.graph.types import MAX_ELEMENTS
from ipu_dialects.record import SOURCE, parse_fields, print_fields
from ipu_dialects.weights import DRAWN_AT_ONCE, Weights, check_seeded, drawn, quantiles
from ipu_target import numbers
from ipu_target.block import Shape, integers
from ipu_target.view import View


@dataclass(frozen=True)
class Named:
    """A tensor of the weights file, times `factor`."""

    dtype: str
    shape: Shape
    name: str
    factor: float = 1.0


@dataclass(frozen=True)
class Seeded:
    """Normally distributed values."""

    dtype: str
    shape: Shape
    seed: int
    mean: float
    std: float


@dataclass(frozen=True)
class Literal:
    """Stored elements in row-major order."""

    dtype: str
    shape: Shape
    data: bytes


@dataclass(frozen=True)
class Joined:
    """Views of one shape, each filling the holes of the others. What none of them fills is zero."""

    dtype: str
    shape: Shape
    pieces: tuple[tuple["Source", View], ...]


@dataclass(frozen=True)
class Iteration:
    """The current slice of a stack along its first axis. Only inside `Stacked`."""

    dtype: str
    shape: Shape
    stack: "Source"


@dataclass(frozen=True)
class Stacked:
    """`body` at every iteration of a loop, along a new first axis."""

    dtype: str
    shape: Shape
    body: "Source"


Source = Named | Seeded | Literal | Joined | Iteration | Stacked


def children(source: Source) -> list[Source]:
    match source:
        case Joined():
            return [piece for piece, _ in source.pieces]
        case Iteration():
            return [source.stack]
        case Stacked():
            return [source.body]
    return []


def varies(source: Source) -> bool:
    """Whether the value differs between the iterations of the enclosing loop."""
    return isinstance(source, Iteration) or (isinstance(source, Joined) and any(map(varies, children(source))))


def _counts(source: Source) -> set[Shape]:
    """The lengths of the stacks that a loop's body steps through."""
    if isinstance(source, Iteration):
        return {source.stack.shape[:1]}
    return set().union(*map(_counts, children(source))) if isinstance(source, Joined) else set()


def describe(source: Source) -> str:
    """A name for people: that of the first tensor it is made of."""
    match source:
        case Named():
            return source.name
        case Seeded():
            return f"seed{source.seed}"
        case Literal():
            return "constant"
    return describe(children(source)[0])


def _before_padding(view: View) -> tuple[Shape, View]:
    """Where the rest of a view lies in the padding that it ends with, if any, and that rest."""
    if view.steps and view.steps[-1].kind == "pad":
        return view.steps[-1].arguments[0], View(view.source, view.steps[:-1])
    return (0,) * len(view.shape), view


def _is_pile(stack: Joined) -> bool:
    """Whether each piece is the entry of its own number along the first axis."""
    places = [_before_padding(view) for _, view in stack.pieces]
    return [(lows[0], view.shape) for lows, view in places] == [
        (index, (1, *stack.shape[1:])) for index in range(stack.shape[0])
    ]


@lru_cache(maxsize=16)
def _levels(mean: float, std: float, dtype: str) -> np.ndarray:
    return _stored(quantiles(mean, std), dtype)


@dataclass
class _Evaluator:
    weights: Weights
    stacks: dict[Source, np.ndarray] = field(default_factory=dict)

    def join(self, source: Joined, iteration: int) -> np.ndarray:
        if len(source.pieces) == 1:
            piece, view = source.pieces[0]
            return view.apply(self.value(piece, iteration))
        whole = np.zeros(source.shape, numbers.STORAGE[source.dtype])
        # Holes are zero bits, so the pieces combine exactly, negative zeros and NaNs included.
        bits = whole.view(f"u{whole.itemsize}")
        for piece, view in source.pieces:
            lows, view = _before_padding(view)
            place = tuple(slice(low, low + size) for low, size in zip(lows, view.shape, strict=True))
            bits[place] |= view.apply(self.value(piece, iteration)).view(bits.dtype)
        return whole

    def entry(self, stack: Source, index: int) -> np.ndarray:
        """One entry along the first axis. The others are not made if that can be helped, as a stack is large."""
        match stack:
            case Stacked():
                return self.value(stack.body, index)
            case Seeded() if (size := math.prod(stack.shape[1:])) % DRAWN_AT_ONCE == 0:
                check_seeded(stack.shape)
                return drawn(stack.seed, stack.shape[1:], _levels(stack.mean, stack.std, stack.dtype), index * size)
            case Joined() if _is_pile(stack):
                piece, view = stack.pieces[index]
                return _before_padding(view)[1].apply(self.value(piece))[0]
        if stack not in self.stacks:
            self.stacks[stack] = self.value(stack)
        return self.stacks[stack][index]

    def value(self, source: Source, iteration: int = 0) -> np.ndarray:
        match source:
            case Named():
                values = self.weights.load(source.name, source.shape)
                return _stored(values if source.factor == 1 else values * np.float32(source.factor), source.dtype)
            case Seeded():
                return drawn(source.seed, source.shape, _levels(source.mean, source.std, source.dtype))
            case Literal():
                return np.frombuffer(source.data, numbers.STORAGE[source.dtype]).reshape(source.shape)
            case Joined():
                return self.join(source, iteration)
            case Iteration():
                return self.entry(source.stack, iteration)
            case Stacked():
                return np.stack([self.value(source.body, index) for index in range(source.shape[0])])


def _stored(values: np.ndarray, dtype: str) -> np.ndarray:
    stored = numbers.encode(values, dtype)
    if dtype == "f16" and values.dtype != np.float16 and (stored.view(np.uint16) & 0x7FFF).max() >= 0x7C00:
        return numbers.encode(numbers.saturate_f16(values), dtype)
    return stored


def evaluate(source: Source, weights: Weights) -> np.ndarray:
    """The tensor, in the stored form of its type."""
    return _Evaluator(weights).value(source)


def entries(source: Source, weights: Weights) -> Iterator[np.ndarray]:
    """The same along its first axis, each entry made when it is asked for."""
    return map(partial(_Evaluator(weights).entry, source), range(source.shape[0]))


def to_data(source: Source) -> list[Any]:
    head = [type(source).__name__.lower(), source.dtype, source.shape]
    match source:
        case Named():
            return [*head, source.name, source.factor]
        case Seeded():
            return [*head, source.seed, source.mean, source.std]
        case Literal():
            return [*head, base64.b64encode(source.data).decode()]
        case Joined():
            return [*head, *([to_data(piece), view.to_data()] for piece, view in source.pieces)]
    return [*head, to_data(children(source)[0])]


def from_data(data: Any) -> Source:
    """Raises ValueError, TypeError or KeyError if `data` does not describe a source."""
    kind, dtype, shape, *fields = data
    shape = integers(shape)
    size = math.prod(shape) * numbers.itemsize(dtype)
    if min(shape, default=1) < 1 or math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"the shape {list(shape)} is empty or too large")
    match kind, fields:
        case "named", [str(name), *factor] if len(factor) < 2:
            return Named(dtype, shape, name, *map(float, factor))
        case "seeded", [int(seed), mean, std] if seed >= 0:
            return Seeded(dtype, shape, seed, float(mean), float(std))
        case "literal", [str(text)] if len(raw := base64.b64decode(text)) == size:
            return Literal(dtype, shape, raw)
        case "joined", [_, *_]:
            pieces = tuple((from_data(piece), View.from_data(view)) for piece, view in fields)
            if all((piece.dtype, piece.shape, shape) == (dtype, view.source, view.shape) for piece, view in pieces):
                return Joined(dtype, shape, pieces)
        case "iteration", [inner] if (stack := from_data(inner)).shape[1:] == shape and not varies(stack):
            return Iteration(dtype, shape, stack)
        case "stacked", [inner] if (body := from_data(inner)).shape == shape[1:] and _counts(body) <= {shape[:1]}:
            return Stacked(dtype, shape, body)
    raise ValueError(f"the fields of '{kind}' do not fit its shape")


@irdl_attr_definition
class SourceAttr(Data[Source]):
    """What the host writes into a weight: `<kind = "named", dtype = "f16", shape = [8, 64], name = "up">`."""

    name = "mid.source"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Source:
        with parser.in_angle_brackets():
            text = parser.parse_optional_str_literal()  # Release 0.1 wrote JSON with single quotes.
            try:
                data = SOURCE.listed(parse_fields(parser)) if text is None else json.loads(text.replace("'", '"'))
                return from_data(data)
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                parser.raise_error(f"bad weight source: {error}")

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_fields(printer, SOURCE.named(json.loads(json.dumps(to_data(self.data)))))
