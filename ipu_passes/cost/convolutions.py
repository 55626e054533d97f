"""The cycles of every grid of a convolution or a pool, all at once and by formula."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ipu_device.kernels.conv_code import panel_cycles, shortest_run
from ipu_dialects.graph import ConvOp, PoolOp, shape_of
from ipu_dialects.graph.convolution import Axis
from ipu_passes.cost.laws import sum_law
from ipu_passes.cost.products import Limits
from ipu_passes.cost.routes import MULTICAST_GAP, RECEIVE_BYTES, TABLE_BYTE_CYCLES, UNICAST_GAP
from ipu_target.block import PANEL_COLUMNS, panel_depth
from ipu_target.numbers import ceil_div, itemsize, round_up
from ipu_target.topology import WORKERS

OVERFLOW_CYCLES = 100
"""For each byte beyond a tile's room."""
COPIED_SHARE = 96
"""One layer's copied weights may take one part in this many of a tile's room, so that a deep network's all fit."""
AFTERWARDS = 0.75
"""Roughly the cycles for each byte of a result: its epilogue, and sending it on."""
POOL_TAP_CYCLES = 0.5
"""For each byte that a pool reads."""


@dataclass(frozen=True)
class Channels:
    """A convolution's groups as the AMP takes them: `merged` at a time, so that each has whole panels.

    The weights of a merged group are block-diagonal. A depthwise convolution thus has 16 channels in each.
    """

    merged: int
    groups: int
    inputs: int
    outputs: int
    is_ragged: bool
    """Whether the last of several groups is partly padding, so that none can be cut."""

    @staticmethod
    def of(op: ConvOp) -> "Channels":
        inputs, outputs = shape_of(op.weights)[-1], op.shape[-1] // op.groups
        merged = min(op.groups, PANEL_COLUMNS // math.gcd(PANEL_COLUMNS, inputs, outputs))
        return Channels(merged, ceil_div(op.groups, merged), merged * inputs, merged * outputs, op.groups % merged > 0)

    def can_cut_groups(self, parts: int) -> bool:
        """Whether a group may be cut over tiles, once the groups are cut into `parts`."""
        return parts == self.groups and not self.is_ragged


def row_depths(op: ConvOp) -> list[int]:
    """The channels that a panel of the input may have. With few, neighbouring taps fill the AMP's row together."""
    whole, last, channels = panel_depth(op.dtype), op.axes[-1], Channels.of(op)
    if last.dilation > 1 or last.kernel == 1 or channels.groups > 1:
        return [whole]
    shallow = [depth for depth in (whole // 4, whole // 2) if channels.inputs <= depth]
    return [*shallow[:1], whole]


def with_whole_rows(op: ConvOp, depth: int) -> list[Axis]:
    """The op's axes, with as many more taps along the last as fill the AMP's last row."""
    *outer, last = op.axes
    return [*outer, replace(last, kernel=round_up(last.kernel, panel_depth(op.dtype) // depth))]


def sampled(axis: Axis) -> Axis:
    """The axis as a kernel sees it. A window of one tap skips elements, which then need not travel."""
    return replace(axis, stride=1, dilation=1) if axis.kernel == 1 else axis


class _Pixels(NamedTuple):
    """Of each grid's block: its lines and their length, its input pixels, and the stretches in which those arrive."""

    lines: np.ndarray
    length: np.ndarray
    held: np.ndarray
    stretches: np.ndarray


def _pixels(batch: int, axes: Sequence[Axis], parts: np.ndarray, shortest: int) -> _Pixels:
    images, axes = ceil_div(batch, parts[0]), list(map(sampled, axes))
    sizes = [ceil_div(axis.count, count) for axis, count in zip(axes, parts[1:], strict=True)]
    sizes[-1] = np.maximum(sizes[-1], shortest)
    held = [(size - 1) * axis.stride + axis.span for axis, size in zip(axes, sizes, strict=True)]
    lines, pixels = images * math.prod(sizes[:-1]), images * math.prod(held)
    borders = np.where(parts[-1] > 1, 3 if axes[-1].kernel > 1 else 1.5, 1)
    if all(axis.kernel == 1 for axis in axes):
        stretches = np.where(parts[-1] > 1, borders * lines, 2 * images)
        return _Pixels(np.ones_like(lines), lines * sizes[-1], pixels, stretches)
    return _Pixels(lines, sizes[-1], pixels, borders * pixels / held[-1])


def _panel_cycles(dtype: str, pixels: _Pixels) -> np.ndarray:
    """For one panel of weights. Lines go six at a time, and those left over may be cut for more workers."""
    (whole, rest), length = np.divmod(pixels.lines, WORKERS), pixels.length
    runs = {ways: np.maximum(ceil_div(length, ways), shortest_run(dtype)) for ways in (1, 2, 3, WORKERS)}
    ends = [ceil_div(rest * ways, WORKERS) * panel_cycles(dtype, run) for ways, run in runs.items()]
    return whole * panel_cycles(dtype, length) + np.min(ends, axis=0)


def _arrival(
    size: np.ndarray, messages: np.ndarray, replicas: np.ndarray, adjacent: bool, limits: Limits
) -> np.ndarray:
    """The cycles to receive `size` bytes, straight or through relays."""
    paired = (replicas % 2 == 0) & (replicas >= 8) & (adjacent and limits.paired)
    each = np.where(replicas > 1, MULTICAST_GAP, UNICAST_GAP) + TABLE_BYTE_CYCLES * RECEIVE_BYTES
    relays = np.clip(size // 2048, 1, replicas)
    relayed = limits.prices.phase + size / 4 / relays + size / np.where(paired, 7, 4) + relays * each
    return np.minimum(size / 4 + messages * each, relayed + messages / relays * (UNICAST_GAP + 5))


def conv_cycles(
    op: ConvOp, limits: Limits, depth: int, grids: np.ndarray, neighbours: str, resident: bool
) -> dict[str, np.ndarray]:
    """The cycles of each grid, for both ways to store the weights. Only `resident` ones can be copied."""
    axes, channels, items = with_whole_rows(op, depth), Channels.of(op), itemsize(op.dtype)
    pixels, copies = _pixels(op.shape[0], axes, grids[:-3], shortest_run(op.dtype)), grids[:-3].prod(0)
    groups, outputs, inputs = grids[-3:]
    own = ceil_div(channels.groups, groups)
    columns = own * ceil_div(channels.outputs, PANEL_COLUMNS * outputs)
    deep = ceil_div(channels.inputs, depth * inputs)
    panels = columns * deep * math.prod(axis.kernel for axis in axes) * depth // panel_depth(op.dtype)
    x, weights = pixels.held * own * deep * depth * items, panels * PANEL_COLUMNS * panel_depth(op.dtype) * items
    out = pixels.lines * pixels.length * columns * PANEL_COLUMNS * items
    cycles = panels * _panel_cycles(op.dtype, pixels) + AFTERWARDS * out / inputs
    cycles += _arrival(x, pixels.stretches * own * deep, outputs, neighbours == "features", limits)
    summing = limits.prices.phase + out / 4 + sum_law(op.dtype, limits.prices)(out / inputs, inputs)
    cycles += np.where(inputs > 1, summing, 0)
    cycles += OVERFLOW_CYCLES * np.maximum(x + weights + out * np.where(inputs > 1, 2, 1) - limits.room // 2, 0)
    paired = (copies % 2 == 0) & (copies >= 8) & (weights >= 800 * copies) & (neighbours == "pixels" and limits.paired)
    multicast = weights / np.where(paired, 7, 4) + 30 * np.minimum(copies, weights // 256)
    may_copy = (copies > 1) & (weights <= limits.room // COPIED_SHARE) & resident
    return {
        "shared": cycles + np.where(copies > 1, multicast, 0),
        "copied": cycles + limits.thrift * weights + np.where(may_copy, 0, np.inf),
    }


def pool_cycles(op: PoolOp, limits: Limits, grids: np.ndarray) -> np.ndarray:
    units, row = ceil_div(op.shape[-1], panel_depth(op.dtype)), panel_depth(op.dtype) * itemsize(op.dtype)
    pixels, panels = _pixels(op.shape[0], op.axes, grids[:-1], 1), ceil_div(units, grids[-1])
    cycles = panels * row * pixels.lines * pixels.length * (POOL_TAP_CYCLES * math.prod(op.sizes) + AFTERWARDS)
    return cycles + _arrival(panels * row * pixels.held, panels * pixels.stretches, np.ones_like(panels), False, limits)
