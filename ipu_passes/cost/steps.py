"""What the local steps of low ask of the kernel library: specialisations, placement rules and cycles."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp

from ipu_device import kernels, runtime
from ipu_device.kernels import Rules, Specialisation, copy
from ipu_device.kernels.copy_tables import table_costs
from ipu_dialects import low
from ipu_dialects.base import error_at
from ipu_dialects.table import Table
from ipu_passes.codegen import cycles_of
from ipu_passes.manager import PassContext, analysis, linear
from ipu_target.errors import IpuError
from ipu_target.topology import TILES

_from_json = lru_cache(maxsize=4096)(Specialisation.from_json)


def specialisation(op: low.CallOp | low.CopyOp) -> Specialisation:
    return copy.SPECIALISATION if isinstance(op, low.CopyOp) else _from_json(op.kernel.data)


def checked_rules(op: low.CallOp) -> Rules:
    """The kernel's rules for a call's buffers. The dialect cannot see the library, so the call is checked here."""
    try:
        spec = specialisation(op)
        if missing := kernels.missing(spec):
            raise ValueError(f"'{missing[0]}' is not declared; load its plug-in with --load-plugin")
        kernel = kernels.declaration(spec)
        kernel.check(spec)
        rules = kernel.rules(spec)
        _check_scalars(op.table, spec, len(kernel.origins(spec)))
        _check_buffers(op, spec, rules)
    except (ValueError, IpuError) as error:
        raise error_at(op, f"cannot call this kernel: {error}") from None
    return rules


def check_calls(function: FuncOp, context: PassContext) -> None:
    for op in context.walk(function):
        if isinstance(op, low.CallOp):
            checked_rules(op)


def _check_scalars(table: Table, spec: Specialisation, origins: int) -> None:
    if len(table.names) != 2 + origins:
        raise ValueError(f"it takes a variant and {origins} more scalars, but the table has {len(table.names) - 1}")
    if (unknown := (table.columns[1] < 0) | (table.columns[1] >= len(spec.variants))).any():
        raise ValueError(f"it has no variant {table.columns[1][unknown.argmax()]}")


def _check_buffers(op: low.CallOp, spec: Specialisation, rules: Rules) -> None:
    if (len(op.outputs), len(op.inputs)) != (len(spec.results), len(spec.inputs)):
        raise ValueError(f"it takes {len(spec.results)} results and {len(spec.inputs)} inputs")
    buffers = [low.root(value) for value in op.operands]
    for index, (value, block, rule) in enumerate(zip(op.operands, spec.operands, rules.operands, strict=True)):
        if (end := block.nbytes + int((starts := op.start_of(index)).max())) > low.size_of(value):
            raise ValueError(f"operand {index} needs {end} bytes, and its buffer has {low.size_of(value)}")
        if (starts % rule.alignment).any():
            raise ValueError(f"operand {index} starts at a byte that is not a multiple of {rule.alignment}")
        if isinstance(value.owner, low.StepOp) and low.size_of(value) % rule.alignment:
            raise ValueError(f"operand {index} moves by a stride that is not a multiple of {rule.alignment}")
        for other in range(index + 1, len(buffers)):
            shared = buffers[other] is buffers[index]
            if shared and index < len(spec.results) and (index, other) not in rules.in_place:
                raise ValueError(f"result {index} cannot be computed in the place of operand {other}")
    for a, b in rules.distinct:
        if buffers[a] is buffers[b]:
            raise ValueError(f"operands {a} and {b} must lie in different memory elements")


def kernel_name(op: low.CallOp | low.CopyOp | low.FillOp) -> str:
    """The name by which a cost correction knows what a step calls."""
    return runtime.FILL_ZERO.symbol if isinstance(op, low.FillOp) else specialisation(op).kernel


class Calls(NamedTuple):
    """For each call that a step makes: its tile, its cycles, and whether they are estimated."""

    tiles: NDArray[np.integer]
    cycles: NDArray[np.integer]
    estimated: NDArray[np.bool_]


@analysis("step-cycles", linear(rows=1, row_bytes=700, keeps=0.05), local=True, ignores=("origin",))
def calls_of(op: low.CallOp | low.CopyOp | low.FillOp, context: PassContext) -> Calls:
    """The calls of a local step: one for each row, or for a copy one for each tile in rising order."""
    table = op.table
    context.visit(len(table))
    if isinstance(op, low.CallOp):
        variants, variant = np.unique(table.columns[1], return_inverse=True)
        spec = specialisation(op)
        cycles, estimated = np.array([cycles_of(spec, spec.variants[n]) for n in variants.tolist()], int)[variant].T
        return Calls(table["tile"], cycles, estimated != 0)
    if isinstance(op, low.CopyOp):
        tiles, call = np.unique(table["tile"], return_inverse=True)
        cycles = copy.copy_cycles(table.columns[1:].T, op.itemsize.value.data, call, len(tiles))
        return Calls(tiles, cycles, np.zeros(len(tiles), bool))
    return Calls(table["tile"], runtime.fill_cycles(table["bytes"] // 8), np.zeros(len(table), bool))


@analysis(
    "copy-table-bytes",
    linear(rows=1, row_bytes=700, tile_bytes=8, workspace=8192, keeps=0.05),
    local=True,
    ignores=("origin",),
)
def table_bytes_of(op: low.CopyOp, context: PassContext) -> NDArray[np.int64]:
    """The bytes of a copy's descriptors on each tile of the chip."""
    context.visit(len(op.table))
    return table_costs(op.table.columns[1:].T, op.itemsize.value.data, op.table["tile"], TILES)[1]
