"""Patterns for ops that only rearrange elements."""

from collections.abc import Sequence

from ipu_dialects.graph.builder import Tensor
from ipu_dialects.graph.windows import pad_with
from ipu_dialects.stablehlo import HloOp
from ipu_passes.graph.rules import splat_of
from ipu_passes.stablehlo.converter import Converter, declared_shape, pattern
from ipu_target.errors import IpuError


@pattern("reshape")
def reshape(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    return g.reshape(x, declared_shape(op.result_types[0]))


def _permutation(op: HloOp, rank: int) -> list[int]:
    if sorted(axes := op.integers("permutation")) != list(range(rank)):
        raise IpuError(f"expected a permutation of {rank} axes, got {axes}")
    return axes


@pattern("transpose")
def transpose(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    return g.arrange(x, _permutation(op, x.rank))


@pattern("broadcast_in_dim")
def broadcast_in_dim(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    shape, places = declared_shape(op.result_types[0]), op.integers("broadcast_dimensions")
    if len(set(places)) != x.rank or not set(places) <= set(range(len(shape))):
        raise IpuError(f"expected {x.rank} distinct dims below {len(shape)}, got {places}")
    return g.arrange(x, [places.index(axis) if axis in places else None for axis in range(len(shape))], shape)


@pattern("slice")
def slice_(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    starts, limits, steps = map(op.integers, ("start_indices", "limit_indices", "strides"))
    return g.slice(x, starts, [len(range(*bounds)) for bounds in zip(starts, limits, steps, strict=True)], steps)


@pattern("reverse")
def reverse(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    return g.flip(x, op.integers("dimensions"))


@pattern("concatenate")
def concatenate(g: Converter, op: HloOp, *parts: Tensor | None) -> Tensor:
    return g.concat([part for part in parts if part is not None], op.integer("dimension"))


def _filled(g: Converter, x: Tensor, low: Sequence[int], high: Sequence[int], fill: Tensor | None) -> Tensor:
    return g.pad(x, low, high) if fill is None or splat_of(fill.value) == 0 else pad_with(g, x, low, high, fill)


def dilated(g: Converter, x: Tensor, gaps: Sequence[int], fill: Tensor | None = None) -> Tensor:
    """`x` with `gaps` fills between the neighbours along each axis. The fill defaults to zero."""
    for axis, gap in enumerate(gaps):
        if gap:
            before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            high = [gap if other == axis + 1 else 0 for other in range(x.rank + 1)]
            spaced = _filled(g, x.reshape([*before, size, 1, *after]), [0] * len(high), high, fill)
            x = g.section(spaced.reshape([*before, -1, *after]), axis, 0, size + (size - 1) * gap)
    return x


def padded(g: Converter, x: Tensor, low: Sequence[int], high: Sequence[int], fill: Tensor | None = None) -> Tensor:
    """Negative padding removes elements."""
    sizes = [sum(parts) for parts in zip(low, x.shape, high, strict=True)]
    wide = _filled(g, x, [max(size, 0) for size in low], [max(size, 0) for size in high], fill)
    return g.slice(wide, [max(-size, 0) for size in low], sizes)


@pattern("pad")
def pad(g: Converter, op: HloOp, x: Tensor | None, fill: Tensor) -> Tensor:
    if x is None:
        return g.broadcast(fill, declared_shape(op.result_types[0]))
    spaced = dilated(g, x, op.integers("interior_padding"), fill)
    return padded(g, spaced, op.integers("edge_padding_low"), op.integers("edge_padding_high"), fill)
