"""Products of a few rows, where each weight rests on the tile that uses it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ipu_device.kernels.dequantise import GROUPS
from ipu_device.kernels.matvec import CHUNKS, LANES
from ipu_dialects import graph
from ipu_dialects.layout import REPLICA, Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.hubs import Grid, fan_ins, matrix_grid, on_grid, on_hubs
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, register_lowering, rule
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.numbers import ceil_div

LONG_ROW = 128
"""The workers share a row of x that is at least this long when they scale it."""
LOOKUP_FAN_IN = 40


def group_size(op: graph.DequantiseOp) -> int:
    """The codes that share a scale on a tile. A longer group has its scale repeated."""
    return next(size for size in GROUPS if op.shape[-1] // op.groups % size == 0)


def _grain(op: graph.ProjectOp) -> int:
    return group_size(maker) if isinstance(maker := op.weight.owner, graph.DequantiseOp) else LANES


def _matrix_shape(op: graph.ProjectOp) -> tuple[int, int, int]:
    return 1 + op.gated, *graph.shape_of(op.weight)[-2:]  # pyright: ignore[reportReturnType]


def grid_of(op: graph.ProjectOp, tiles: int) -> Grid:
    """A residual is added where it lies, so such results all take the same hubs."""
    return matrix_grid(*_matrix_shape(op), _grain(op), tiles, op.residual)


def _matrix(dtype: str, shape: Sequence[int], grain: int, grid: Grid, tiles: int) -> Layout:
    layout = Layout.of(dtype, shape, [(1, grid.columns), (2, grid.inner)], grains=(1, LANES, grain))
    return replace(on_grid(layout, grid, tiles), zeroed=True)


def _summed(b: Builder, inputs: Sequence[Tensor], dtype: str, params: Mapping[str, object] | None = None) -> Value:
    """Each tile adds up its entries along the first axis of the first input."""
    parts = inputs[0].layout
    grid = tuple(axis._replace(role=min(axis.role, 2)) for axis in parts.grid)
    result = Layout.of(dtype, (parts.parts(0), parts.shape[1], parts.shape[3]), grains=(1, 1, LANES))
    return b.compute("sum_parts", inputs, [replace(result, grid=grid, base=parts.base)], params)[0].value


@register_lowering
class ProjectLowering(Lowering):
    """`grid` cuts the outputs and the inputs. The norm takes no step of its own: its squares travel with the sums."""

    op = graph.ProjectOp
    keys = ("grid",)

    def candidates(self, op: graph.ProjectOp, site: Site) -> Iterable[Plan]:
        return [{"grid": by(*grid_of(op, site.tiles))}]

    def emit(self, op: graph.ProjectOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        grid, grain, (halves, outputs, inputs) = Grid(*plan_counts(plan, "grid", 2)), _grain(op), _matrix_shape(op)
        rule(ceil_div(inputs, grain) % grid.inner == 0, f"{grid.inner} parts of {inputs} in {grain}s are not equal")
        (scale, bias, residual), tokens = op.optional(operands), op.shape[0]

        def spread(dtype: str, shape: Sequence[int], columns: int, inner: int, last: int) -> Layout:
            cuts, grains = [(columns, grid.columns), (inner, grid.inner)], (*[1] * (len(shape) - 1), last)
            return on_grid(Layout.of(dtype, shape, cuts, grains=grains), grid, b.tiles)

        def hub(dtype: str, shape: Sequence[int], axis: int = -1) -> Layout:
            grains = (*[1] * (len(shape) - 1), LANES if axis < 0 else 1)
            return Layout.of(dtype, shape, [(axis % len(shape), grid.columns)], grains=grains)

        rows = replace(spread("f16", (tokens, inputs), REPLICA, 1, grain), zeroed=True)
        matrix = _matrix("f16", (halves, outputs, inputs), grain, grid, b.tiles)
        factors = [b.move(operands[0], rows), b.move(operands[1].reshape(*matrix.shape), matrix)]
        results = [spread("f32", (grid.inner, tokens, halves, outputs), 3, 0, LANES)]
        params: dict[str, object] = {"activation": op.activation} if op.activation else {}
        if scale:
            depth = rows.block.extents[1]
            chunks = max(n for n in CHUNKS if n == 1 or (depth >= LONG_ROW and depth % (LANES * n) == 0))
            factors.append(b.keep(scale, replace(spread("f16", (inputs,), REPLICA, 0, grain), zeroed=True)))
            results += [spread("f32", (grid.inner, grid.columns, tokens, chunks), 1, 0, 1), rows]
            params |= {"squares": 1, "width": inputs, "epsilon": op.epsilon}
        sums, *others = b.compute("matvec", factors, results)
        terms = [b.move(sums.value, hub("f32", sums.layout.shape))]
        terms += [b.move(squares.value, hub("f32", squares.layout.shape, 1)) for squares in others[:1]]
        for name, value in (("bias", bias and bias.reshape(halves, outputs)), ("residual", residual)):
            if value:
                terms.append(b.move(value, hub("f16", value.shape)))
                params[name] = 1
        return [_summed(b, terms, op.dtype, params).reshape(*op.shape)]


def projection_of(value: graph.GraphOp | None) -> graph.ProjectOp | None:
    """A projection whose weight is the op's result."""
    uses = value.result.uses if value else ()
    return next((use.operation for use in uses if isinstance(use.operation, graph.ProjectOp) and use.index == 1), None)


def tied_projection(op: graph.GatherOp) -> graph.ProjectOp | None:
    """The projection that shares a table of embeddings with a look-up of its rows."""
    maker = op.data.owner
    is_table = isinstance(maker, graph.ParameterOp) and len(maker.shape) == 2 and op.axis == 0
    return projection_of(maker) if is_table and isinstance(maker, graph.GraphOp) else None


@register_lowering
class TiedGatherLowering(Lowering):
    """Looks rows up where a projection keeps them. The tiles' answers, all zero but one, are added up a tree."""

    op = graph.GatherOp
    name = "tied"
    keys = ("table",)

    def candidates(self, op: graph.GatherOp, site: Site) -> Iterable[Plan]:
        return [{"table": by(*grid_of(user, site.tiles))}] if (user := tied_projection(op)) else []

    def emit(self, op: graph.GatherOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        rule(tied_projection(op), "its table is not the weight of a graph.project")
        grid, (entries, width) = Grid(*plan_counts(plan, "table", 2)), operands[0].shape
        count = math.prod(operands[1].shape)
        table = b.move(
            operands[0].reshape(1, entries, width), _matrix("f16", (1, entries, width), LANES, grid, b.tiles)
        )

        def spread(dtype: str, shape: Sequence[int], roles: tuple[int, int], grains: Sequence[int]) -> Layout:
            return on_grid(Layout.of(dtype, shape, [*zip(roles, grid, strict=True)], grains=grains), grid, b.tiles)

        inputs = [
            b.move(table.value.reshape(entries, width), spread("f16", (entries, width), (0, 1), (LANES, LANES))),
            b.move(operands[1].reshape(count), spread("i32", (count,), (REPLICA, REPLICA), (1,))),
        ]
        answers = spread("f16", (grid.columns * count, width), (0, 1), (count, LANES))
        found = b.compute("gather", inputs, [answers], {"size": entries})[0].value
        for groups in fan_ins(grid.columns, LOOKUP_FAN_IN):
            found = found.reshape(math.prod(found.shape) // (count * width), count, 1, width)
            layout = on_hubs("f16", found.shape, b.tiles)
            if groups > 1:
                cuts = [(0, groups), (3, useful_parts(layout.parts(3), b.tiles // groups))]
                layout = Layout.of("f16", found.shape, cuts, grains=layout.grains)
            found = _summed(b, [b.move(found, layout)], "f16")
        return [found.reshape(*op.shape)]


@register_lowering
class DequantiseLowering(Lowering):
    """The codes rest where a projection wants the weights, or else spread over the chip. `grid` cuts rows and codes."""

    op = graph.DequantiseOp
    keys = ("grid",)

    def candidates(self, op: graph.DequantiseOp, site: Site) -> Iterable[Plan]:
        if user := projection_of(op):
            return [{"grid": by(*grid_of(user, site.tiles))}]
        rows = useful_parts(ceil_div(math.prod(op.shape[:-1]), LANES), site.tiles)
        return [{"grid": by(rows, useful_parts(op.shape[-1] // group_size(op), site.tiles // rows))}]

    def emit(self, op: graph.DequantiseOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        grid, size, (*outer, width) = Grid(*plan_counts(plan, "grid", 2)), group_size(op), op.shape
        rows = _matrix_shape(user)[:2] if (user := projection_of(op)) else (1, math.prod(outer))

        def laid_out(dtype: str, each: int) -> Layout:
            """With `each` elements for a group."""
            return _matrix(dtype, (*rows, width // size * each), each, grid, b.tiles)

        def for_groups(value: Value) -> Tensor:
            value = value.broadcast(*outer, op.groups).reshape(*rows, op.groups, 1)
            repeated = value.broadcast(*rows, op.groups, width // op.groups // size)
            return b.move(repeated.reshape(*rows, width // size), laid_out("f16", 1))

        (words, scale, zero), codes = operands, laid_out("i32", size * op.bits // 32)
        inputs = [b.move(words.reshape(*codes.shape), codes), for_groups(scale)]
        params: dict[str, object] = {"bits": op.bits}
        if zero.splat is None:
            inputs.append(for_groups(zero))
        else:
            params["zero"] = zero.splat
        return [b.compute("dequantise", inputs, [laid_out("f16", size)], params)[0].value.reshape(*op.shape)]
