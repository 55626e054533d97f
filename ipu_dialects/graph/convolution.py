"""Convolution and pooling. Both have the channels last, as the matrix unit reads and writes them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ipu_dialects.graph.op import GraphOp, graph_op, operand, optional_operand
from ipu_dialects.graph.params import flag_param, int_param, ints_param, string_param
from ipu_dialects.graph.products import ProductOp
from ipu_dialects.graph.types import FLOATS, Array, Shape, common_dtype, require, shape_of

POOL_KINDS = ("max", "sum", "mean")


@dataclass(frozen=True)
class Axis:
    """How windows slide along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    low: int
    high: int
    count: int

    @property
    def span(self) -> int:
        """From a window's first element to just past its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the data. With `ceil_mode` this may be more than `high`."""
        return max(0, (self.count - 1) * self.stride + self.span - self.low - self.size)

    def elements(self, with_padding: bool) -> Array:
        """How many elements each window averages."""
        places = np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.low
        return (places < self.size + self.high if with_padding else (places >= 0) & (places < self.size)).sum(1)


def _strided(axes: Sequence[Axis], tap: Sequence[int], counts: Sequence[int]) -> tuple[slice, ...]:
    starts = [index * axis.dilation for index, axis in zip(tap, axes, strict=True)]
    spans = zip(starts, counts, axes, strict=True)
    return slice(None), *(slice(start, start + (n - 1) * axis.stride + 1, axis.stride) for start, n, axis in spans)


def _taps(x: Array, axes: Sequence[Axis], fill: float = 0) -> Iterator[tuple[Shape, Array]]:
    """For each place in the kernel, what every window has there."""
    padded = np.pad(x, [(0, 0), *((axis.low, axis.overhang) for axis in axes), (0, 0)], constant_values=fill)
    for tap in np.ndindex(*(axis.kernel for axis in axes)):
        yield tap, padded[_strided(axes, tap, [axis.count for axis in axes])]


class SlidingOp(GraphOp):
    """An op on windows of x[N, *space, C]. `strides` and `dilations` default to 1, and the padding to 0."""

    input = operand(0)
    strides = ints_param(())
    dilations = ints_param(())
    low = ints_param(())
    high = ints_param(())

    @property
    def axes(self) -> list[Axis]:
        """How the windows slide along each spatial axis."""
        raise NotImplementedError

    def _axes(self, kernel: Sequence[int], transposed: bool = False) -> list[Axis]:
        space, axes = shape_of(self.input)[1:-1], []
        require(space, f"expected a batch, spatial axes and channels, got {list(shape_of(self.input))}")
        ones, zeros = (1,) * len(space), (0,) * len(space)
        lists = kernel, self.strides or ones, self.dilations or ones, self.low or zeros, self.high or zeros
        require({*map(len, lists)} == {len(space)}, f"expected one entry for each of {len(space)} spatial axes")
        for size, width, stride, dilation, low, high in zip(space, *lists, strict=True):
            require(min(width, stride, dilation) > 0, "expected positive window sizes, strides and dilations")
            require(transposed or min(low, high) >= 0, "padding cannot be negative")
            span = (width - 1) * dilation + 1
            count = (size - 1) * stride + span - low - high if transposed else (low + size + high - span) // stride + 1
            require(count > 0, f"a window that spans {span} leaves nothing of {size} padded by {low} and {high}")
            axes.append(Axis(size, width, stride, dilation, low, high, count))
        return axes


@graph_op
class ConvOp(SlidingOp, ProductOp):
    """x[N, *space, C] by weights[F, *kernel, C / groups], plus an optional bias[F], gives [N, *windows, F].

    If `transposed`, each element of x instead adds its products with the kernel to the result, `strides` apart. `low`
    and `high` then crop the result, or extend it where they are negative.

    %y = graph.conv %x, %w, strides = [2, 2], low = [1, 1], high = [1, 1] : tensor<1x28x28x128xf16>
    """

    name = "graph.conv"
    weights = operand(1)
    bias = optional_operand(2)
    groups = int_param(1)
    transposed = flag_param()

    @property
    def scale_names(self) -> dict[int, str]:
        return {}

    @property
    def axes(self) -> list[Axis]:
        return self._axes(shape_of(self.weights)[1:-1], self.transposed)

    @property
    def inner(self) -> int:
        """The length of each sum."""
        return math.prod(shape_of(self.weights)[1:])

    def shape_rule(self) -> tuple[Shape, str]:
        x, weights, axes = shape_of(self.input), shape_of(self.weights), self.axes
        require(self.groups > 0 and weights[0] % self.groups == 0, f"{self.groups} groups do not divide {weights[0]}")
        require(x[-1] == weights[-1] * self.groups, f"expected {weights[-1] * self.groups} channels, got {x[-1]}")
        require(self.bias is None or shape_of(self.bias) == weights[:1], f"expected a bias of [{weights[0]}]")
        return (x[0], *(axis.count for axis in axes), weights[0]), self.product_dtype()

    @property
    def flops(self) -> int:
        pixels = math.prod((shape_of(self.input) if self.transposed else self.shape)[:-1])
        return self.model_flops or 2 * pixels * self.shape[-1] * self.inner

    def _product(self, x: Array, weights: Array) -> Array:
        rows = x.reshape(-1, self.groups, weights.shape[1]).swapaxes(0, 1)
        products = rows @ weights.reshape(self.groups, -1, weights.shape[1]).mT
        return products.swapaxes(0, 1).reshape(*x.shape[:-1], -1)

    def _scattered(self, x: Array, weights: Array) -> Array:
        axes = self.axes
        whole = np.zeros((len(x), *(axis.low + axis.count + axis.high for axis in axes), len(weights)), np.float32)
        for tap in np.ndindex(weights.shape[1:-1]):
            whole[_strided(axes, tap, x.shape[1:-1])] += self._product(x, weights[:, *tap])
        whole = np.pad(whole, [(0, 0), *((max(-axis.low, 0), max(-axis.high, 0)) for axis in axes), (0, 0)])
        return whole[:, *(slice(max(axis.low, 0), max(axis.low, 0) + axis.count) for axis in axes)]

    def evaluate(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        total = np.zeros(self.shape, np.float32) + (np.float32(0) if bias is None else bias)
        if self.transposed:
            return total + self._scattered(x, weights)
        for tap, elements in _taps(x, self.axes):
            total += self._product(elements, weights[:, *tap])
        return total


@graph_op
class PoolOp(SlidingOp):
    """The max, sum or mean of each window of `sizes` in x[N, *space, C].

    Padding never wins a max. It counts as zeros in a sum and in a mean, which divides by the whole window's size.

    %y = graph.pool "max", %x, strides = [2, 2], low = [1, 1], high = [1, 1], sizes = [3, 3] : tensor<1x56x56x64xf16>
    """

    name = "graph.pool"
    kind = string_param(leading=True)
    sizes = ints_param()

    @property
    def axes(self) -> list[Axis]:
        return self._axes(self.sizes)

    def shape_rule(self) -> tuple[Shape, str]:
        require(self.kind in POOL_KINDS, f"expected one of {', '.join(POOL_KINDS)}, got '{self.kind}'")
        x, counts = shape_of(self.input), [axis.count for axis in self.axes]
        return (x[0], *counts, x[-1]), common_dtype(self.operands, FLOATS)

    def evaluate(self, x: Array) -> Array:
        combine, identity = (np.maximum, -np.inf) if self.kind == "max" else (np.add, 0)
        total = np.full(self.shape, identity, np.float32)
        for _, elements in _taps(x, self.axes, identity):
            combine(total, elements, out=total)
        return total / math.prod(self.sizes) if self.kind == "mean" else total
