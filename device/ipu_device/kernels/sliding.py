"""What the convolution and the pool share: a block of pixels with its halo, and the windows that slide over it.

A result is `[images, *pixels, channels]`. An input has a leading axis for each spatial one, which counts the blocks
and is 1 on a tile: `[images, *blocks, *pixels, channels]`. Both lie in panels of channels.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipu_device.kernels.kernel import Specialisation, require
from ipu_target.block import PANEL_COLUMNS, Order, Shape, row_major


def panel_order(rank: int, depth: int) -> Order:
    """All the pixels of `depth` channels, and then those of the next."""
    return ((rank - 1, depth), *row_major(rank))


def product_order(rank: int, dtype: str) -> Order:
    """The panels in which the AMP writes."""
    order, last = panel_order(rank, PANEL_COLUMNS), rank - 1
    return (*order[:-1], (last, 2), (last, 8), (last, 1)) if dtype == "f32" else order


def numbers_of(spec: Specialisation, name: str) -> Shape:
    """A param such as `strides=2x2`."""
    fields = spec.param(name).split("x")
    require(all(field.isdecimal() and int(field) for field in fields), f"needs `{name}`, positive numbers joined by x")
    return tuple(map(int, fields))


class Windows(NamedTuple):
    sizes: Shape
    strides: Shape
    dilations: Shape

    @staticmethod
    def of(spec: Specialisation, sizes: Shape) -> "Windows":
        return Windows(sizes, numbers_of(spec, "strides"), numbers_of(spec, "dilations"))

    def check(self, spec: Specialisation) -> None:
        out, x, rank = spec.results[0], spec.inputs[0], len(self.sizes)
        require({*map(len, self)} == {rank} and (out.rank, x.rank) == (rank + 2, 2 * rank + 2), "has the wrong ranks")
        require(x.extents[: rank + 1] == (out.extents[0], *[1] * rank), "needs one block of each image on a tile")
        axes = zip(out.extents[1:-1], *self, x.extents[rank + 1 : -1], strict=True)
        fits = all((count - 1) * stride + (size - 1) * gap < held for count, size, stride, gap, held in axes)
        require(fits, "has windows that reach outside its input")

    def taps(self, x: np.ndarray, counts: Sequence[int]) -> Iterator[np.ndarray]:
        """For each place in a window, what all windows have there, from `[tiles, *input]`."""
        x = x.reshape(*x.shape[:2], *x.shape[2 + len(counts) :])
        for tap in np.ndindex(self.sizes):
            axes = zip(tap, counts, self.strides, self.dilations, strict=True)
            yield x[:, :, *(slice(i * gap, i * gap + (n - 1) * step + 1, step) for i, n, step, gap in axes)]
