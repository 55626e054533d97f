"""Finds the weights that must be stored once although their readers may want different layouts."""

import math
from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.source import Source, varies
from ipu_passes.lowerings.values import Value
from ipu_target.numbers import itemsize

SMALLEST_BYTES = 4096
"""A second copy of less than this is cheaper than a move in every run."""


def whole_weight(value: Value) -> Value:
    """A resident value as a reshaping or transposition of one source."""
    (_, view), *others = value.pieces
    source = value.source
    return Value.of(source, value.dtype, value.shape) if source and (others or not view.is_permutation) else value


def shared_weights(ops: Sequence[Operation], resident: dict[SSAValue, Value]) -> frozenset[Source]:
    """Those that several programs read, or both a look-up and another op, as a tied embedding is.

    Their values in `resident` are made whole. Other weights that are read twice keep a copy for each layout.
    """
    readers: dict[Source, set[tuple[Operation | None, bool]]] = defaultdict(set)
    values: dict[Source, list[SSAValue]] = defaultdict(list)
    program = None
    for op in ops:
        program = op if isinstance(op, graph.ProgramOp) else program
        for operand in () if isinstance(op, graph.RepeatOp) else op.operands:
            if operand in resident and resident[operand].splat is None:
                source = whole_weight(resident[operand]).pieces[0][0]
                assert isinstance(source, Source)
                entries = getattr(op.parent_op(), "count", 1) if varies(source) else 1
                if entries * math.prod(source.shape) * itemsize(source.dtype) >= SMALLEST_BYTES:
                    readers[source].add((program, isinstance(op, graph.GatherOp)))
                    values[source].append(operand)
    shared = frozenset(source for source, found in readers.items() if len(found) > 1)
    resident.update({value: whole_weight(resident[value]) for source in shared for value in values[source]})
    return shared
