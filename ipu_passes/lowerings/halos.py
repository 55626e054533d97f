"""Blocks of pixels with their halos, and the layouts in which convolutions and pools work on them.

A halo is a view: each spatial axis is padded and cut into overlapping windows, one for each block. So the one move
brings every tile its block with the border around it, and each axis is intersected by itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ipu_device.kernels.conv import weight_order
from ipu_device.kernels.conv_code import shortest_run
from ipu_device.kernels.sliding import panel_order, product_order
from ipu_dialects.graph.convolution import Axis
from ipu_dialects.layout import PARTIAL, REPLICA, Layout
from ipu_dialects.source import Literal
from ipu_passes.cost.convolutions import sampled
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import elementwise, function_applied
from ipu_passes.lowerings.lowering import by, rule
from ipu_passes.lowerings.operands import bring
from ipu_passes.lowerings.partials import Reduction, sum_into
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Tensor, Unplaced, Value
from ipu_target import numbers
from ipu_target.block import Shape
from ipu_target.numbers import ceil_div
from ipu_target.view import View

__all__ = ["Blocks", "panel_order", "product_order", "scattered_sum", "shortest_run", "weight_order"]

Cuts = Sequence[tuple[int, int]]


def _splat(dtype: str, value: float) -> Value:
    return Value.of(Literal(dtype, (), numbers.STORAGE[dtype].type(value).tobytes()), dtype, ())


@dataclass(frozen=True)
class Blocks:
    """The output pixels of a convolution or a pool, cut into equal blocks of `sizes`, and its batch into `images`."""

    axes: tuple[Axis, ...]
    images: int
    sizes: Shape

    @staticmethod
    def of(axes: Sequence[Axis], parts: Shape, shortest: int = 1) -> "Blocks":
        """`parts` cuts the batch and each axis. A line of a block has at least `shortest` pixels."""
        sizes = [ceil_div(axis.count, count) for axis, count in zip(axes, parts[1:], strict=True)]
        blocks = Blocks(tuple(axes), parts[0], (*sizes[:-1], max(sizes[-1], shortest)))
        rule(blocks.parts == parts, f"blocks of {by(*blocks.sizes)} pixels make {by(*blocks.parts)} parts")
        return blocks

    @property
    def parts(self) -> Shape:
        return self.images, *(ceil_div(axis.count, size) for axis, size in zip(self.axes, self.sizes, strict=True))

    @property
    def cuts(self) -> list[tuple[int, int]]:
        """The same for the result and for the input with its halos."""
        return list(enumerate(self.parts))

    @property
    def params(self) -> dict[str, object]:
        """Those of the kernels."""
        axes = list(map(sampled, self.axes))
        return {"strides": by(*(axis.stride for axis in axes)), "dilations": by(*(axis.dilation for axis in axes))}

    def view(self, shape: Shape) -> View:
        """From `[N, *space, C]` to `[N, *blocks, *pixels, C]`."""
        axes, rank = list(map(sampled, self.axes)), len(self.axes)
        held = [(size - 1) * axis.stride + axis.span for axis, size in zip(axes, self.sizes, strict=True)]
        steps = [size * axis.stride for axis, size in zip(axes, self.sizes, strict=True)]
        needed = [(parts - 1) * step + size for parts, step, size in zip(self.parts[1:], steps, held, strict=True)]
        skips = [whole.stride // axis.stride for whole, axis in zip(self.axes, axes, strict=True)]
        ends = zip(axes, needed, skips, strict=True)
        highs = [max(0, (count - 1) * skip + 1 - axis.low - axis.size) for axis, count, skip in ends]
        view = View(shape).pad([0, *(axis.low for axis in axes), 0], [0, *highs, 0])
        view = view.slice([0] * (rank + 2), [shape[0], *needed, shape[-1]], [1, *skips, 1])
        view = view.window(range(1, rank + 1), held, steps, [1] * rank)
        return view.transpose([*range(rank + 1), *range(rank + 2, 2 * rank + 2), rank + 1])

    def result(self, dtype: str, shape: Shape, cuts: Cuts, order: Sequence[tuple[int, int]], grain: int) -> Layout:
        """A last block that is not full makes the blocks' size a grain."""
        grains = [size if axis.count % size else 1 for axis, size in zip(self.axes, self.sizes, strict=True)]
        return Layout.of(dtype, shape, cuts, tuple(order), (1, *grains, grain))

    def gather(self, b: Builder, x: Value, cuts: Cuts, depth: int, grain: int) -> Tensor:
        """Each tile's block with its halo, in panels of `depth` channels. Beyond the border are zeros."""
        view = self.view(x.shape)
        rank = len(view.shape)
        wanted = Layout.of(x.dtype, view.shape, cuts, panel_order(rank, depth), (*[1] * (rank - 1), grain))
        wanted = replace(wanted, zeroed=True)
        b.check(wanted)
        (leaf, first), *others = x.pieces
        if isinstance(leaf, Unplaced) and leaf not in b.inputs and first.is_permutation and not others:
            x = b.move(x, self._home(x, wanted, depth)).value
        return bring(b, x.viewed(view), wanted)

    def _home(self, x: Value, wanted: Layout, depth: int) -> Layout:
        """Where the host writes an input: in panels, spread over the tiles that read it."""
        rank = len(x.shape)
        units, left = [*x.shape[:-1], ceil_div(x.shape[-1], depth)], wanted.parts(REPLICA)
        parts = list(map(min, units, (*self.parts, wanted.parts(wanted.rank - 1))))
        for axis in (rank - 1, *range(rank - 1)):
            more = useful_parts(units[axis] // parts[axis], left)
            parts[axis], left = parts[axis] * more, left // more
        return replace(Layout.of(x.dtype, x.shape, list(enumerate(parts)), panel_order(rank, depth)), zeroed=True)

    def lowest_beyond_border(self, b: Builder, blocks: Tensor) -> Tensor:
        """The blocks with minus infinity in place of the zeros that pad them."""
        shape, dtype = (1, *(axis.size for axis in self.axes), 1), blocks.layout.dtype
        inside = _splat("i1", 1).broadcast(*shape).viewed(self.view(shape))
        values = [inside, blocks.value, _splat(dtype, -math.inf)]
        return elementwise(b, function_applied("select", dtype, 3), values, blocks.layout)


def scattered_sum(b: Builder, partials: Tensor) -> Tensor:
    """Adds up a convolution's partial sums, with each block cut among the tiles that made them."""
    source = partials.layout
    if (left := source.parts(PARTIAL)) == 1:
        return partials
    last, cuts = source.rank - 1, []
    grains = (*[1] * last, source.grains[last])
    for axis in (last, *range(last)):
        cuts.append((axis, useful_parts(ceil_div(source.shape[axis], grains[axis]) // source.parts(axis), left)))
        left //= cuts[-1][1]
    owners = replace(source.subdivided(PARTIAL, cuts), grains=grains, memory="any")
    return sum_into(b, partials, owners, Reduction())
