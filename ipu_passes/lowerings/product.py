"""A matrix product on a grid of tiles. GEMM and attention are both built from it."""

import itertools
from dataclasses import dataclass, field, replace

from ipu_dialects.layout import PARTIAL, REPLICA, Layout, even_bounds
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import rule
from ipu_passes.lowerings.operands import bring
from ipu_passes.lowerings.partials import Reduction, sum_partials
from ipu_passes.lowerings.values import Tensor, Value, concatenate
from ipu_target.block import PANEL_COLUMNS, left_order, output_order, panel_depth, right_order
from ipu_target.numbers import F8_SCALES

MAX_TURNS = 256


@dataclass(frozen=True)
class ProductGrid:
    """How `[..., M, K] x [..., K, N]` is cut. Row parts replicate the right operand, and column parts the left."""

    rows: int
    columns: int
    inner: int
    result: tuple[int, int] = (1, 1)
    batch: tuple[int, ...] = ()
    grain: int = PANEL_COLUMNS
    """Column parts are multiples of this. With 32, the result can be cast to f8 where it lands."""
    minor: str = "columns"
    """Which parts lie on neighbouring tiles. The operand that those replicate can travel in paired transfers."""
    pieces: int = 1
    """K goes through the tiles in this many turns, each with that much less of the operands in memory."""
    bands: int = 1
    """The rows go through in this many turns, each with that much less of the left operand and the partials."""
    direct: bool = False
    """Whether operands go straight from where they are to the grid, even where relays seem cheaper."""
    reduction: Reduction = field(default_factory=Reduction)


def _partials(
    b: Builder,
    left: Value,
    right: Value,
    grid: ProductGrid,
    scales: tuple[int, int] | None,
    rest: str,
    total: Tensor | None,
) -> Tensor:
    """Each tile's part of the product, added to its `total` so far."""
    dtype, rank = "f8" if scales else left.dtype, len(left.shape)
    depth, grain = panel_depth(dtype), grid.grain
    first, second, ones = rank - 2, rank - 1, (1,) * (rank - 2)

    def cuts(rows: int, inner: int, columns: int) -> list[tuple[int, int]]:
        """Takes the role that each direction of the grid has for one operand."""
        plane = [(rows, grid.rows), (inner, grid.inner), (columns, grid.columns)]
        return [*enumerate(grid.batch), *(plane if grid.minor == "columns" else plane[::-1])]

    lhs = Layout.of(dtype, left.shape, cuts(first, second, REPLICA), left_order(rank, depth))
    rhs = Layout.of(dtype, right.shape, cuts(REPLICA, first, second), right_order(rank, depth), (*ones, depth, grain))
    order = output_order(rank) if dtype == "f32" else left_order(rank, PANEL_COLUMNS)
    out = Layout.of(
        right.dtype, (*left.shape[:-1], right.shape[-1]), cuts(first, PARTIAL, second), order, (*ones, 1, grain)
    )
    left_scale, right_scale = scales or (0, 0)
    # The AMP has six bits for the sum of the scales. What holding it there loses or clips is far outside f16 anyway.
    right_scale = min(max(left_scale + right_scale, F8_SCALES[0]), F8_SCALES[-1]) - left_scale
    rhs = replace(rhs, zeroed=True, scale=right_scale, memory="any" if dtype == "f32" else "interleaved")
    lhs = replace(lhs, zeroed=True, scale=left_scale)
    operands = [bring(b, value, layout, rest, grid.direct) for value, layout in ((left, lhs), (right, rhs))]
    if total:
        return b.compute("gemm_add", [total, *operands], [total.layout])[0]
    return b.compute("gemm", operands, [replace(out, zeroed=True, memory="interleaved")])[0]


def _band(
    b: Builder, left: Value, right: Value, grid: ProductGrid, scales: tuple[int, int] | None, rest: str
) -> Tensor:
    inner, depth = left.shape[-1], panel_depth("f8" if scales else left.dtype)
    rule((grid.pieces - 1) * depth < inner, f"{grid.pieces} pieces of K={inner} leave one empty")
    bounds, total = even_bounds(inner, depth, grid.pieces), None
    for start, end in itertools.pairwise(bounds):
        factors = left.narrow(-1, start, end - start), right.narrow(-2, start, end - start)
        total = _partials(b, *factors, grid, scales, rest, total)
    assert total
    return sum_partials(b, total, *grid.result, grid.reduction)


def multiply(
    b: Builder, left: Value, right: Value, grid: ProductGrid, scales: tuple[int, int] | None = None, rest: str = "any"
) -> Value:
    """With `scales`, the operands go in as f8. `rest` is the memory class in which weights wait."""
    rows = left.shape[-2]
    rule(
        grid.bands <= rows and grid.bands * grid.pieces <= MAX_TURNS, f"it takes more turns than {min(rows, MAX_TURNS)}"
    )
    spans = itertools.pairwise(even_bounds(rows, 1, grid.bands))
    bands = [_band(b, left.narrow(-2, start, end - start), right, grid, scales, rest).value for start, end in spans]
    return concatenate(bands, len(left.shape) - 2)
