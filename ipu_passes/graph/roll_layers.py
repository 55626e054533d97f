"""Rolls identical layers into one loop, so that they are planned once and share their code and exchange tables."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import GraphOp
from ipu_passes.graph.cleanup import erase_dead, structure
from ipu_passes.graph.label import given_label
from ipu_passes.graph.rules import Emitter, Statics
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.options import pinned_labels

MAX_PERIOD = 512
MAX_RUNS = 16
MAX_SHIFTS = 8
_NUMBERED = re.compile(r"\d+(?=[./])")

Layers = Sequence[Sequence[GraphOp]]
Place = tuple[int, int]
"""The position of an op in its layer, and the index of an operand or result."""


def _chain(block: Block, statics: Statics) -> list[GraphOp]:
    """The ops that could belong to a layer, in order.

    That leaves out what layers share, such as a mask, which exporters compute in the middle of the first layer.
    A value is shared if equal ops use it at different depths.
    """
    ops = [op for op in block.ops if isinstance(op, GraphOp) and not op.is_root and op.result not in statics]
    depth: dict[object, int] = {}
    first_depth: dict[Hashable, int] = {}
    shared: set[object] = set()
    for op in ops:
        depth[op] = isinstance(op, graph.ProductOp) + max(
            (depth.get(value.owner, 0) for value in op.operands), default=0
        )
        for index, value in enumerate(op.operands):
            if first_depth.setdefault((value, index, structure(op)), depth[op]) != depth[op]:
                shared.add(value.owner)
    for op in reversed(ops):
        if op in shared:
            shared.update(value.owner for value in op.operands)
    return [op for op in ops if op not in shared]


def _runs(chain: Sequence[GraphOp], statics: Statics) -> list[tuple[int, int, int]]:
    """The start, length and period of stretches in which the ops repeat, those that would save most ops first."""
    numbers: dict[Hashable, int] = {}
    keys = [(structure(op), *((value.type, value in statics) for value in op.operands)) for op in chain]
    kinds = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    products = np.cumsum([0] + [isinstance(op, graph.ProductOp) for op in chain])
    found: list[tuple[int, int, int, int]] = []
    for period in range(2, min(MAX_PERIOD, len(chain) // 2) + 1):
        edges = np.flatnonzero(np.diff(kinds[period:] == kinds[:-period], prepend=False, append=False))
        starts, lengths = edges[::2], edges[1::2] - edges[::2] + period
        counts, work = lengths // period, products[starts + period] - products[starts]
        for index in np.flatnonzero((counts >= 2) & (counts * work >= 3))[:MAX_RUNS]:  # Less is not worth a loop.
            found.append((-int(counts[index] - 1) * period, period, int(starts[index]), int(lengths[index])))
    return [(start, length, period) for _, period, start, length in sorted(found)[:MAX_RUNS]]


@dataclass
class _Wiring:
    """Where the operands of the first layer come from, if not from inside it."""

    layers: Layers
    carried: dict[Place, SSAValue] = field(default_factory=dict)
    """For each result that the next layer reads, what the first layer reads in its stead."""
    reads: dict[Place, Place] = field(default_factory=dict)
    """For operands that are carried, the result that they are."""
    outer: dict[Place, tuple[SSAValue, ...]] = field(default_factory=dict)
    """For operands from outside, their value in each layer."""


def _wire(layers: Layers, statics: Statics, pinned: set[str]) -> _Wiring | None:
    """None unless every layer is connected as the first is, and only the last one's carried values are used outside."""
    made = {
        result: (number, (position, result.index))
        for number, layer in enumerate(layers)
        for position, op in enumerate(layer)
        for result in op.results
    }
    wiring = _Wiring(layers)
    for position, column in enumerate(zip(*layers, strict=True)):
        if column[0].regions or any({op.label, given_label(op)} & pinned for op in column[1:]):
            return None
        for index, values in enumerate(zip(*(op.operands for op in column), strict=True)):
            places = [made.get(value) for value in values]
            if places[0] and places == [(number, places[0][1]) for number in range(len(layers))]:
                continue
            if places[1] and places == [None] + [(number, places[1][1]) for number in range(len(layers) - 1)]:
                if wiring.carried.setdefault(places[1][1], values[0]) is not values[0]:
                    return None
                wiring.reads[position, index] = places[1][1]
            elif not any(places) and (len(set(values)) == 1 or values[0] in statics):
                wiring.outer[position, index] = values
            else:
                return None
    inside = {op for layer in layers for op in layer}
    for value, (number, place) in made.items():
        if (number < len(layers) - 1 or place not in wiring.carried) and any(
            u.operation not in inside for u in value.uses
        ):
            return None
    return wiring if wiring.carried else None


def _cuts(chain: Sequence[GraphOp], start: int, length: int, period: int, count: int) -> Iterator[Layers]:
    """Ways to cut `count` layers from a stretch, latest first. It may begin and end with part of a layer."""
    slack = length - count * period
    for shift in sorted(
        {*range(min(slack, MAX_SHIFTS) + 1), *range(max(slack - MAX_SHIFTS, 0), slack + 1)}, reverse=True
    ):
        yield [chain[first : first + period] for first in range(start + shift, start + shift + count * period, period)]


def _layer_names(layers: Layers) -> list[str]:
    """Where labels are paths, as in /layers.3/mlp/MatMul, a layer's name is the numbered path that most of them have.

    Any other is named by its first and last ops.
    """
    labels = [[op.label or op.name for op in layer] for layer in layers]
    paths = [Counter(at.string[: at.end()] for own in layer for at in _NUMBERED.finditer(own)) for layer in labels]
    common = set(paths[0]).intersection(*paths)
    names = [next((path for path, _ in found.most_common() if path not in common), "") for found in paths]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{layer[0]} to {layer[-1]}" for layer in labels]


def _roll(wiring: _Wiring) -> None:
    first, last = wiring.layers[0], wiring.layers[-1]
    emit = Emitter(last[-1])
    columns = list(dict.fromkeys(wiring.outer.values()))
    same = [values for values in columns if len(set(values)) == 1]
    constants = {values: op for values in same if isinstance(op := values[0].owner, graph.ConstantOp)}
    invariant = [values for values in same if values not in constants]
    stacked = [values for values in columns if values not in same]
    stacks = [
        emit(graph.ConcatOp(*(emit.reshape(value, (1, *graph.shape_of(value))) for value in values), axis=0))
        for values in stacked
    ]
    loop = graph.RepeatOp(len(wiring.layers), [*wiring.carried.values()], [values[0] for values in invariant], stacks)
    loop.attributes["layers"] = ArrayAttr(map(StringAttr, _layer_names(wiring.layers)))
    emit(loop)
    body = loop.body.block
    arguments: dict[Hashable, SSAValue] = dict(zip([*wiring.carried, *invariant, *stacked], body.args, strict=True))
    for values, constant in constants.items():  # Inside the body, a kernel can take a splat as an immediate.
        body.add_op(copy := constant.clone())
        arguments[values] = copy.result
    mapping: dict[SSAValue, SSAValue] = {}
    for position, op in enumerate(first):
        body.add_op(copy := op.clone(mapping))
        for index in range(len(op.operands)):
            if source := wiring.reads.get((position, index)) or wiring.outer.get((position, index)):
                copy.operands[index] = arguments[source]
    body.add_op(graph.YieldOp(*(mapping[first[position].results[index]] for position, index in wiring.carried)))
    inside = set(last)
    for (position, index), result in zip(wiring.carried, loop.results, strict=True):
        last[position].results[index].replace_uses_with_if(result, lambda use: use.operation not in inside)


def _outputs_last(block: Block) -> None:
    """An output may have stood among the ops of the last layer, and so before the loop."""
    waiting: list[Operation] = []
    for op in list(block.ops):
        if isinstance(op, graph.OutputOp | graph.AssignOp):
            waiting.append(block.detach_op(op))
        elif isinstance(op, graph.ProgramOp) or op is block.last_op:
            block.insert_ops_before(waiting, op)
            waiting = []


@dataclass(frozen=True)
class RollLayersPass(Pass):
    """Rolls runs of layers that differ only in their weights into graph.repeat. The first layer's labels stay."""

    name = "graph-roll-layers"
    stage = "graph"
    contract = linear(3, workspace=2560, retained=1536)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.walk(module)
        block, statics, pinned = graph.main_block(module), Statics(), pinned_labels(context.settings)
        chain = _chain(block, statics)
        rolled = np.zeros(len(chain), bool)
        for start, length, period in _runs(chain, statics):
            if rolled[start : start + length].any():
                continue
            for count in range(length // period, max(1, length // period - 2), -1):
                wirings = filter(
                    None, (_wire(cut, statics, pinned) for cut in _cuts(chain, start, length, period, count))
                )
                if wiring := min(wirings, key=lambda wiring: len(wiring.carried), default=None):
                    _roll(wiring)
                    rolled[start : start + length] = True
                    break
        if rolled.any():
            _outputs_last(block)
            erase_dead(module, context)
