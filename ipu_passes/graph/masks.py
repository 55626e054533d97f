"""The masks of attention, and when one that *replaces* scores may become one that is *added* to them.

`select(keep, score, fill)` and `score + select(keep, 0, fill)` differ in two ways. A hidden score that is NaN or
infinite gets through the sum. And a hidden score is `score + fill` in place of `fill`, which shows in a row that has
no visible key, unless the fill is so large that it absorbs the score. Each way of adding below rules both out.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import UnionType

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, GraphOp, Shape, dtype_of, shape_of
from ipu_passes.graph.rules import Emitter, Statics, made_by
from ipu_target.numbers import MASK_BELOW

ABSORBS_ANY = -1e18
"""Adding this in f32 leaves nothing of any score below 1e10."""
MAX_SOURCE_OPS = 64


@dataclass(frozen=True)
class Mask:
    """`factor * value` is added to scores of `shape`. With a `fill`, that replaces them where `value` is not `keep`."""

    value: SSAValue
    shape: Shape
    factor: float
    fill: float | None = None
    keep: bool = True

    @property
    def scaled_fill(self) -> float:
        return (self.fill or 0.0) * self.factor

    def placed(self, value: SSAValue, shape: Shape, emit: Emitter) -> SSAValue:
        """`value`, which broadcasts to this mask's scores, made to broadcast to the same scores in `shape`."""
        if self.shape == shape or math.prod(shape_of(value)[:-2]) == 1:
            return emit.reshape(value, shape_of(value)[-len(shape) :])
        matrix = (1, 1, *shape_of(value))[-2:]
        return emit.reshape(emit(graph.BroadcastOp(value, self.shape[:-2] + matrix)), shape[:-2] + matrix)

    def choose(self, condition: SSAValue, kept: SSAValue, other: SSAValue, emit: Emitter) -> SSAValue:
        return emit(graph.SelectOp(condition, *((kept, other) if self.keep else (other, kept))))


class Way(enum.Enum):
    ADD = enum.auto()
    """As it stands."""
    CLEAR_KEYS = enum.auto()
    """The mask hides whole keys. Zeroing them makes each hidden score 0, and so its sum with the fill exact."""
    CLEAR_QUERIES = enum.auto()
    """Zeroing the queries that see no key does the same for their rows. In other rows a mask value has no weight."""


def is_causal(mask: Mask) -> bool:
    """Every row of such a mask has a visible key, beside which a mask value has no weight."""
    constant = made_by(mask.value, graph.ConstantOp)
    if constant is None or constant.shape[-2:] != mask.shape[-2:] or constant.splat is not None:
        return False
    visible, array = np.tri(*mask.shape[-2:], dtype=bool), constant.array
    if mask.fill is not None:
        return mask.scaled_fill <= MASK_BELOW and bool(((array == mask.keep) == visible).all())
    return bool(np.where(visible, array == 0, array.astype(np.float64) * mask.factor <= MASK_BELOW).all())


def _tokens(value: SSAValue, statics: Statics, through: UnionType) -> set[SSAValue] | None:
    """The activations that `value` is projected from, looking back `through` some kinds of op."""
    found, seen, pending = set[SSAValue](), {value}, [value]
    while pending and len(seen) < MAX_SOURCE_OPS:
        op = (item := pending.pop()).owner
        is_vector = graph.size_of(item) in (1, *shape_of(item)[-1:])
        table = isinstance(op, graph.GatherOp) and op.data in statics
        if item in statics or table or isinstance(op, graph.SinOp | graph.CosOp) or (is_vector and item is not value):
            continue  # Weights, biases and rotary factors are the same for every token, or bounded.
        if isinstance(op, GraphOp) and isinstance(op, through):
            pending += (sources := {source for source in op.operands if dtype_of(source) in FLOATS} - seen)
            seen |= sources
        else:
            found.add(op.lhs if isinstance(op, graph.GemmOp) else item)
    return None if pending else found


def keys_spoil_values(key: SSAValue, value: SSAValue) -> bool:
    """Whether both are projected from the same tokens. A NaN key then comes with a NaN value, which no mask stops."""
    statics, linear = Statics(), graph.ViewOp | graph.ConcatOp | graph.AddOp | graph.SubOp | graph.MulOp | graph.NegOp
    keys, values = _tokens(key, statics, linear | graph.NormOp), _tokens(value, statics, linear)
    return keys is not None and values is not None and keys <= values


def way_to_add(mask: Mask, alone: bool, nan_is_moot: bool) -> Way | None:
    """None if no added mask does what this one does."""
    if mask.fill is None or (nan_is_moot and mask.scaled_fill <= ABSORBS_ANY):
        return Way.ADD
    if shape_of(mask.value)[-2:-1] in ((), (1,)):
        return Way.CLEAR_KEYS
    if not (nan_is_moot and alone and mask.scaled_fill <= MASK_BELOW):
        return None
    constant = made_by(mask.value, graph.ConstantOp)
    return Way.ADD if constant and (constant.array == mask.keep).any(-1).all() else Way.CLEAR_QUERIES


def add_masks(
    masks: Sequence[tuple[Mask, Way]], q: SSAValue, k: SSAValue, shape: Shape, emit: Emitter
) -> tuple[SSAValue, SSAValue, SSAValue | None]:
    """The queries, the keys and the one mask that stand for `masks`, applied in order to scores of `shape`."""

    def number(value: float) -> SSAValue:
        return emit(graph.ConstantOp(value, dtype_of(q)))

    total = None
    for mask, way in masks:
        value = mask.value
        if mask.fill is None:
            value = mask.placed(
                value if mask.factor == 1 else emit(graph.MulOp(value, number(mask.factor))), shape, emit
            )
            total = value if total is None else emit(graph.AddOp(total, value))
            continue
        condition = mask.placed(value, shape, emit)
        with np.errstate(over="ignore"):
            total = mask.choose(condition, total or number(0), number(float(np.float32(mask.scaled_fill))), emit)
        *batch, rows, columns = (1, 1, 1, 1, *shape_of(condition))[-4:]
        if way is Way.CLEAR_KEYS:
            k = mask.choose(emit.reshape(condition, (*batch, columns, 1)), k, number(0), emit)
        elif way is Way.CLEAR_QUERIES:
            shown = mask.choose(condition, number(1), number(0), emit)
            seeing = emit(graph.ReduceOp(shown, kind="max", axes=[len(shape_of(shown)) - 1]))
            q = emit(graph.MulOp(q, emit.reshape(seeing, (*batch, rows, 1))))
    return q, k, total
