"""Sampling an image at computed places, and Fourier transforms, which are products with a table."""

import math

import numpy as np

from ipu.frontends.onnx.loops import moved
from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

CUBIC = -0.75
"""The standard's coefficient of cubic convolution."""
MAX_TRANSFORM = 8192
_TAPS = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}


def _taps(g: Graph, place: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """The indices that interpolate at `place`, whose last axis has size 1, and their weights."""
    if mode == "nearest":
        return g.cast(g.round(place), "i32"), g.constant(1, "f32")
    below, offsets = g.floor(place), np.array(_TAPS[mode])
    indices, distance = g.cast(below, "i32") + offsets, g.abs(place - below - offsets)
    if mode == "linear":
        return indices, 1 - distance
    near = (distance * (CUBIC + 2) - (CUBIC + 3)) * distance * distance + 1
    return indices, g.select(distance > 1, (((distance - 5) * distance + 8) * distance - 4) * CUBIC, near)


def _reflected(g: Graph, indices: Tensor, size: int, aligned: bool) -> Tensor:
    """About the centres of the outer elements if corners are `aligned`, and else about their edges."""
    period = max(2 * size - 2, 1) if aligned else 2 * size
    turn = g.rem(g.rem(indices, period) + period, period)
    return g.minimum(turn, (period if aligned else period - 1) - turn)


@operator("GridSample")
def grid_sample(g: Graph, node: Node) -> Tensor:
    """One gather fetches the channels of every tap of every place."""
    (batch, channels, *space), grid = node[0].shape, node[1]
    mode, aligned = node.attribute("mode", "linear").removeprefix("bi"), node.attribute("align_corners", 0)
    padding, places = node.attribute("padding_mode", "zeros"), grid.reshape(batch, -1, 1, len(space))
    rows, weights = g.constant(np.arange(batch).reshape(-1, 1, 1, 1)), g.constant(1, "f32")
    for axis, size in enumerate(space):
        column = len(space) - 1 - axis
        place = places[:, :, :, column : column + 1] * ((size - 1 if aligned else size) / 2) + (size - 1) / 2
        indices, shares = _taps(g, place, mode)
        if padding == "zeros":
            shares = g.select((indices >= 0) & (indices < size), shares, 0)
        indices = _reflected(g, indices, size, aligned) if padding == "reflection" else indices
        rows, weights = rows * size + g.minimum(g.relu(indices), size - 1), weights * shares
        rows, weights = (x.reshape(batch, places.shape[1], -1, 1) for x in (rows, g.broadcast(weights, rows.shape)))
    table = node.tensor(moved(node[0], 1, -1)).reshape(-1, channels)
    y = g.reduce("sum", g.gather(table, rows.reshape(rows.shape[:3])) * weights, [2])
    return y.transpose(0, 2, 1).reshape(batch, channels, *grid.shape[1:-1])


def _turns(rows: int, columns: int, length: int, sign: int) -> Array:
    if length > MAX_TRANSFORM:
        raise IpuError(f"a transform of length {length:,} is above the limit of {MAX_TRANSFORM:,}")
    return np.exp(sign * 2j * math.pi / length * (np.outer(np.arange(rows), np.arange(columns)) % length))


def _transformed(g: Graph, node: Node, x: Tensor, table: Array, parts: int = 2) -> Tensor:
    """`[.., N, 1 or 2]` times a complex `[N, K]`, as `[.., K, parts]`. The last axis is real, then imaginary."""
    pairs = np.stack([table, 1j * table][: x.shape[-1]], 1)
    real = np.stack([np.real(pairs), np.imag(pairs)][:parts], -1).reshape(len(table) * x.shape[-1], -1)
    weights = node.tensor(real.astype(np.float32), f"{node.op_type}.table")
    return (x.reshape(-1, len(real)) @ weights).reshape(*x.shape[:-2], -1, parts)


@operator("DFT")
def dft(g: Graph, node: Node) -> Tensor:
    inverse, onesided = node.attribute("inverse", 0), node.attribute("onesided", 0)
    axis = node[0].axis(
        int(node.constant(2).item()) if node.has(2) else node.attribute("axis", 1 if node.opset < 20 else -2)
    )
    x, to_real = node.tensor(moved(node[0], axis, -2)), inverse and onesided
    length = int(node.constant(1).item()) if node.has(1) else 2 * x.shape[-2] - 2 if to_real else x.shape[-2]
    used = min(x.shape[-2], length // 2 + 1 if to_real else length)
    table = _turns(used, length // 2 + 1 if onesided and not inverse else length, length, 1 if inverse else -1)
    if to_real:  # Each frequency stands for its mirror image too, but for those that are their own.
        table *= np.where(2 * np.arange(used) % length, 2, 1)[:, None]
    x = g.slice(x, [0] * x.rank, (*x.shape[:-2], used, x.shape[-1]))
    return node.tensor(
        moved(_transformed(g, node, x, table / length if inverse else table, 1 if to_real else 2), -2, axis)
    )


@operator("STFT")
def stft(g: Graph, node: Node) -> Tensor:
    length = int(node.constant(3).item()) if node.has(3) else node.value(2).shape[0]
    signal = node[0].reshape(*node[0].shape[:2], -1)
    frames = g.window(signal, [1], [length], [int(node.constant(1).item())]).transpose(0, 1, 3, 2)
    if node.has(2):
        frames = frames * node[2].reshape(-1, 1)
    table = _turns(length, length // 2 + 1 if node.attribute("onesided", 1) else length, length, -1)
    return _transformed(g, node, frames, table)
