"""Evaluating an expression on tensors in one layout, and choosing that layout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ipu_device.kernels.expression import Apply, Expression, Input, substitute
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.pointwise import evaluate
from ipu_dialects import graph
from ipu_dialects.layout import REPLICA, Layout
from ipu_dialects.moves.factors import constant_axes
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import WAYS_TO_LOWER, Plan, PlanError, Site, rule
from ipu_passes.lowerings.spreading import in_panels, in_rows
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.numbers import is_float
from ipu_target.view import View

SPREADS = {"rows": in_rows, "panels": in_panels}
MANY_ROWS = 2048


@lru_cache(maxsize=4096)
def _unrepeated(view: View) -> View:
    """The view with one element along each axis where it only repeats itself."""
    if not any(step.kind == "broadcast" for step in view.steps):
        return view
    repeats = constant_axes(view)
    thin = view.slice([0] * len(view.shape), [1 if axis in repeats else n for axis, n in enumerate(view.shape)])
    in_order = all(step.kind in ("broadcast", "reshape") for step in view.steps)
    if in_order and math.prod(thin.shape) == math.prod(view.source):
        return View(view.source).reshape(thin.shape)
    return thin


def beside(b: Builder, value: Value, layout: Layout) -> Tensor:
    """A value broadcast to the layout's shape, on the layout's tiles. Each tile gets one copy of what repeats."""
    value, wanted = value.broadcast(*layout.shape), layout.like(value.dtype)
    if len(value.pieces) == 1:
        leaf, view = value.pieces[0]
        value = Value(value.dtype, ((leaf, _unrepeated(view)),))
        for axis, size in enumerate(value.shape):
            wanted = wanted.with_axis(axis, 1) if size < layout.shape[axis] else wanted
    return b.move(value, wanted)


@lru_cache(maxsize=1024)
def _keeps_zeros(expression: Apply, dtypes: tuple[str, ...]) -> bool:
    with np.errstate(all="ignore"):
        return not evaluate(expression, [np.zeros(1, np.float32 if is_float(t) else np.int32) for t in dtypes]).any()


def elementwise(b: Builder, expression: Apply, values: Sequence[Value], layout: Layout) -> Tensor:
    """Evaluates an expression of `values`, which broadcast to the layout's shape, in that layout."""
    tensors: list[Tensor] = []
    arguments: list[Expression] = []
    only_constants = all(value.splat is not None for value in values)
    for value in values:
        if (splat := value.splat) is not None and (tensors or not only_constants):
            arguments.append(splat)
            continue
        if (tensor := beside(b, value, layout)) not in tensors:
            tensors.append(tensor)
        arguments.append(Input(tensors.index(tensor)))
    bound = substitute(expression, arguments.__getitem__)
    assert isinstance(bound, Apply)
    padded = [axis for axis in range(layout.rank) if layout.shape[axis] % layout.grains[axis]]
    zeros_in = all(t.layout.zeroed and all(t.layout.shape[a] == layout.shape[a] for a in padded) for t in tensors)
    zeroed = bool(padded) and zeros_in and _keeps_zeros(bound, tuple(t.layout.dtype for t in tensors))
    result = replace(layout.like(expression.dtype), zeroed=zeroed)
    return b.compute("pointwise", tensors, [result], {"expression": bound})[0]


def layout_candidates(op: graph.GraphOp, site: Site) -> list[Plan]:
    """The values of a plan's `layout`: that of a whole operand, or a fresh spread."""
    whole = [i for i, value in enumerate(op.operands) if graph.shape_of(value) == op.shape and not site.resident[i]]
    return [{"layout": name} for name in (*(f"operand{index}" for index in whole), *SPREADS)]


def _is_image(operands: Sequence[Value], shape: Sequence[int]) -> bool:
    """Whether many rows lie on tiles with their axes apart. Folding those would have a move list every row."""
    ranks = [tensor.layout.rank for value in operands for tensor in value.tensors]
    return len(shape) > 3 and math.prod(shape[:-1]) > MANY_ROWS and min(ranks, default=0) >= len(shape)


def align(b: Builder, plan: Plan, operands: Sequence[Value], shape: Sequence[int]) -> tuple[Layout, list[Value], View]:
    """The layout that a plan names, the operands in that layout's shape, and the view from there back to `shape`."""
    choice, shape = plan["layout"], tuple(shape)
    followed = {f"operand{index}": value for index, value in enumerate(operands)}
    if choice in SPREADS:
        # Leading axes are folded as a GEMM folds them, so that the two reshapes cancel.
        folds = shape and all(len(v.shape) < 2 or v.shape == shape for v in operands) and not _is_image(operands, shape)
        folded = (math.prod(shape[:-1]), shape[-1]) if folds else shape
        layout, back = SPREADS[choice](operands[0].dtype, folded, b.tiles), View(folded).reshape(shape)
    elif choice not in followed:
        raise PlanError(f"layout={choice} must be one of {', '.join([*followed, *SPREADS])}")
    elif (stored := followed[choice].stored) and followed[choice].shape == shape:
        layout, back = stored[0].layout, stored[1]
        rule(layout.parts(REPLICA) == 1, f"{choice} is replicated")
    else:
        raise PlanError(f"{choice} is not on tiles as a whole")
    return layout, [value.broadcast(*shape).viewed(back.inverse()) for value in operands], back


def function_applied(name: str, dtype: str, count: int) -> Apply:
    """The expression `name.dtype($0, $1, ...)`. Raises PlanError if there is no such pointwise function."""
    rule(
        name in FUNCTIONS,
        f"no pointwise function '{name}' is registered; register_function adds one\nnote: {WAYS_TO_LOWER}",
    )
    return Apply(name, dtype, tuple(map(Input, range(count))))
