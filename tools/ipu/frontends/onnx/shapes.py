"""ONNX operators that rearrange elements. One whose result is empty gives an array, which later nodes can drop."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ipu.frontends.onnx.node import Node, Value, operator
from ipu.frontends.onnx.updates import slice_at_run_time
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import windows
from ipu_dialects.graph.types import STORAGE
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_table

MAX_PADDED_SIZE = 1 << 24


def take_ranges(g: Graph, x: Tensor, ranges: dict[int, range]) -> Value:
    """`x` with some axes cut to a range."""
    taken = [ranges.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    if not all(taken):
        return np.zeros([len(item) for item in taken], STORAGE[x.dtype])
    steps = [item.step if len(item) > 1 else 1 for item in taken]
    return g.slice(x, [item.start for item in taken], [len(item) for item in taken], steps)


@operator("Reshape")
def reshape(g: Graph, node: Node) -> Tensor:
    x, copies = node[0], not node.attribute("allowzero", 0)
    return x.reshape([x.shape[axis] if size == 0 and copies else size for axis, size in enumerate(node.ints(1) or ())])


@operator("Flatten")
def flatten(g: Graph, node: Node) -> Tensor:
    return node[0].reshape(math.prod(node[0].shape[: node.attribute("axis", 1)]), -1)


@operator("Squeeze")
def squeeze(g: Graph, node: Node) -> Tensor:
    x, axes = node[0], node.ints(1, "axes")
    dropped = [axis for axis, size in enumerate(x.shape) if size == 1] if axes is None else list(map(x.axis, axes))
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(g: Graph, node: Node) -> Tensor:
    return node[0].reshape(np.expand_dims(np.broadcast_to(0, node[0].shape), node.ints(1, "axes") or ()).shape)


@operator("Transpose")
def transpose(g: Graph, node: Node) -> Tensor:
    return node[0].transpose(*node.attribute("perm", ()))


@operator("DepthToSpace")
def depth_to_space(g: Graph, node: Node) -> Tensor:
    x, block = node[0], node.attribute("blocksize")
    groups = 1 if node.attribute("mode", "DCR") == "DCR" else x.shape[1] // block**2
    return windows.channels_first(windows.depth_to_space(g, windows.channels_last(x), [block, block], groups))


@operator("SpaceToDepth")
def space_to_depth(g: Graph, node: Node) -> Tensor:
    (batch, channels, height, width), block = node[0].shape, node.attribute("blocksize")
    x = node[0].reshape(batch, channels, height // block, block, width // block, block)
    y = x.transpose(0, 3, 5, 1, 2, 4) if node.attribute("mode", "DCR") == "DCR" else x.transpose(0, 1, 3, 5, 2, 4)
    return y.reshape(batch, -1, height // block, width // block)


@operator("Expand")
def expand(g: Graph, node: Node) -> Tensor:
    return g.broadcast(node[0], np.broadcast_shapes(node[0].shape, tuple(node.ints(1) or ())))


@operator("Tile")
def tile(g: Graph, node: Node) -> Tensor:
    x = node[0]
    for axis, count in enumerate(node.ints(1) or ()):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if count != 1:
            copies = g.broadcast(x.reshape(*before, 1, size, *after), (*before, count, size, *after))
            x = copies.reshape([*before, count * size, *after])
    return x


@operator("Concat")
def concat(g: Graph, node: Node) -> Tensor:
    filled = [index for index in range(len(node.inputs)) if math.prod(node.value(index).shape)]
    return g.concat([node[index] for index in filled], node.attribute("axis"))


@operator("Split")
def split(g: Graph, node: Node) -> list[Value]:
    x, count = node[0], node.attribute("num_outputs", len(node.wanted))
    axis = x.axis(node.attribute("axis", 0))
    size = x.shape[axis]
    if (sizes := node.ints(1, "split")) is None:
        share = -(-size // count)
        sizes = [len(range(size)[index * share : (index + 1) * share]) for index in range(len(node.wanted))]
    return split_into(g, x, axis, sizes)


def split_into(g: Graph, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Value]:
    if sum(sizes) != x.shape[axis]:
        raise IpuError(f"the parts {sizes} do not add up to {x.shape[axis]}")
    ends = list(accumulate(sizes))
    return [take_ranges(g, x, {axis: range(end - part, end)}) for part, end in zip(sizes, ends, strict=True)]


@operator("Slice")
def slice_(g: Graph, node: Node) -> Value:
    if any(isinstance(bound, Tensor) for bound in node.inputs[1:3]):
        return slice_at_run_time(g, node)
    x, starts, ends = node[0], node.ints(1) or [], node.ints(2) or []
    axes, steps = node.ints(3) or range(len(starts)), node.ints(4) or [1] * len(starts)
    ranges: dict[int, range] = {}
    for axis, start, end, step in zip(map(x.axis, axes), starts, ends, steps, strict=True):
        ranges[axis] = range(x.shape[axis])[max(start, -x.shape[axis]) : end : step]  # ONNX clamps a start to 0.
    return take_ranges(g, x, ranges)


@operator("Pad")
def pad(g: Graph, node: Node) -> Value:
    x, pads, mode = node[0], node.ints(1) or [], node.attribute("mode", "constant")
    axes = [x.axis(axis) for axis in node.ints(3) or range(x.rank)]
    low, high = [0] * x.rank, [0] * x.rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        low[axis], high[axis] = before, after
    kept = take_ranges(g, x, {axis: range(max(-low[axis], 0), x.shape[axis] + min(high[axis], 0)) for axis in axes})
    if not isinstance(kept, Tensor):
        raise IpuError("negative padding removes the whole input")
    low, high = [max(size, 0) for size in low], [max(size, 0) for size in high]
    if mode == "constant":
        zeros = not node.has(2) or (not isinstance(fill := node.value(2), Tensor) and not fill.any())
        return g.pad(kept, low, high) if zeros else windows.pad_with(g, kept, low, high, node[2].reshape(()))
    if mode not in ("edge", "reflect", "wrap") or max(low + high) > MAX_PADDED_SIZE:
        raise IpuError(f"padding by {max(low + high)} in mode '{mode}' is not supported")
    for axis in (axis for axis in axes if low[axis] or high[axis]):
        kept = g.gather(kept, np.pad(np.arange(kept.shape[axis]), (low[axis], high[axis]), mode), axis)
    return kept


@operator("Trilu")
def trilu(g: Graph, node: Node) -> Tensor:
    x, upper = node[0], node.attribute("upper", 1)
    admit_table(x.shape[-1] * x.shape[-2])
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    diagonal = node.value(1).reshape(()) if node.has(1) else 0
    return g.select(diagonal <= offsets if upper else diagonal >= offsets, x, g.constant(0, x.dtype))
