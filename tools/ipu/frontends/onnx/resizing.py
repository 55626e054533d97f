"""ONNX's Resize. Each axis is resampled by itself, with places and weights that are worked out here."""

import math
from typing import NamedTuple

import numpy as np

from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import FLOATS, Array
from ipu_target.errors import IpuError

MAX_MATRIX = 1 << 22
"""An axis is resampled by a product with a matrix of up to this many elements, and beyond that by look-ups."""
_ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class _Axis(NamedTuple):
    number: int
    size: int
    wanted: int
    scale: float
    start: float
    end: float


def _axes(node: Node, x: Tensor) -> list[_Axis]:
    numbers = [x.axis(axis) for axis in node.attribute("axes", range(x.rank))]
    roi, scales, sizes = (np.ravel(node.constant(index)) if node.has(index) else [] for index in (1, 2, 3))
    old, policy = np.array([x.shape[axis] for axis in numbers]), node.attribute("keep_aspect_ratio_policy", "stretch")
    if len(sizes if len(sizes) else scales) != len(numbers):
        raise IpuError(f"expected scales or sizes for {len(numbers)} axes")
    if len(sizes):
        scales = np.asarray(sizes, np.float32) / old.astype(np.float32)
        if policy != "stretch":
            scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
            sizes = np.floor(scales * old + 0.5)
    else:
        sizes = np.floor(np.asarray(scales, np.float32) * old.astype(np.float32))
    cropped = node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize" and len(roi)
    starts, ends = np.reshape(roi, (2, -1)) if cropped else ([0] * len(old), [1] * len(old))
    fields = zip(numbers, old.tolist(), map(int, sizes), map(float, scales), starts, ends, strict=True)
    return [_Axis(*each) for each in fields]


def _places(mode: str, axis: _Axis) -> Array:
    """Where each element of the result lies in the input. In f32, ties round as they do in onnxruntime."""
    at, scale, last = np.arange(axis.wanted, dtype=np.float32), np.float32(axis.scale), np.float32(axis.size - 1)
    match mode:
        case "half_pixel":
            return (at + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            offset = axis.size / 2 * (1 - axis.wanted / (scale * axis.size))
            return (offset + (at.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
        case "pytorch_half_pixel":
            return (at + 0.5) / scale - 0.5 if axis.wanted > 1 else at
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "asymmetric":
            return at / scale
        case "align_corners":
            return at * last / max(axis.wanted - 1, 1)
        case "tf_crop_and_resize" if axis.wanted > 1:
            return axis.start * last + at * (axis.end - axis.start) * last / (axis.wanted - 1)
        case "tf_crop_and_resize":
            return at + (axis.start + axis.end) / 2 * last
    raise IpuError(f"the coordinate_transformation_mode '{mode}' is not supported")


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(
        distance <= 1, near, np.where(distance < 2, a * (((distance - 5) * distance + 8) * distance - 4), 0)
    )


def _taps(node: Node, axis: _Axis, places: Array) -> tuple[Array, Array]:
    """The inputs that each element of the result mixes, and their weights."""
    cubic, squeeze = node.attribute("mode") == "cubic", min(axis.scale, 1) if node.attribute("antialias", 0) else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    indices = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(indices - places[:, None]) * squeeze
    weights = _cubic(distance, node.attribute("cubic_coeff_a", -0.75)) if cubic else np.maximum(1 - distance, 0)
    if node.attribute("exclude_outside", 0):
        weights = weights * ((indices >= 0) & (indices < axis.size))
    totals = weights.sum(1, keepdims=True)
    return np.clip(indices, 0, axis.size - 1), weights / np.where(totals == 0, 1, totals)


def _along(values: Array, x: Tensor, axis: int) -> Array:
    return values.reshape(-1, *[1] * (x.rank - 1 - axis))


def _picked(g: Graph, x: Tensor, axis: int, indices: Array) -> Tensor:
    """Repeating every element equally often is a view."""
    head, tail, times = x.shape[: axis + 1], x.shape[axis + 1 :], len(indices) // x.shape[axis]
    if np.array_equal(indices, np.arange(x.shape[axis]).repeat(times)):
        return g.broadcast(x.reshape(*head, 1, *tail), (*head, times, *tail)).reshape(*head[:-1], -1, *tail)
    return g.gather(x, indices, axis)


def _mixed(g: Graph, node: Node, x: Tensor, axis: _Axis, indices: Array, weights: Array) -> Tensor:
    number = axis.number
    if x.rank < 2 or axis.size * axis.wanted > MAX_MATRIX:
        columns = zip(indices.T, weights.T.astype(np.float32), strict=True)
        first, *others = (g.gather(x, taken, number) * _along(weight, x, number) for taken, weight in columns)
        return sum(others, first)
    matrix = np.zeros((axis.wanted, axis.size), np.float32)
    np.add.at(matrix, (np.arange(axis.wanted)[:, None], indices), weights)
    # The channels go last, as they are between convolutions, and all other axes stay apart as the product's batch.
    columns = 1 if number != 1 else x.rank - 1 if x.rank > 2 else 0
    order = [*(other for other in range(x.rank) if other not in (number, columns)), number, columns]
    product = node.tensor(matrix, f"{node.names[0]}.resize{number}") @ g.transpose(x, order)
    return g.transpose(product, np.argsort(order).tolist())


@operator("Resize")
def resize(g: Graph, node: Node) -> Tensor:
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside")
    x, mode, rounding = node[0], node.attribute("mode", "nearest"), node.attribute("nearest_mode", "round_prefer_floor")
    coordinates = node.attribute("coordinate_transformation_mode", "half_pixel")
    fill = node.attribute("extrapolation_value", 0.0)
    if mode not in ("nearest", "linear", "cubic") or rounding not in _ROUNDINGS:
        raise IpuError(f"the mode '{mode}' with the nearest_mode '{rounding}' is not supported")
    if mode != "nearest" and x.dtype not in FLOATS:
        raise IpuError("integers can only be resized with the mode 'nearest'")
    # Shrinking first leaves less for the other axes to do.
    axes = sorted(_axes(node, x), key=lambda axis: axis.scale)
    changed = [(axis, _places(coordinates, axis)) for axis in axes if axis[3:] != (1, 0, 1)]
    for axis, places in changed:
        if mode == "nearest":
            x = _picked(g, x, axis.number, np.clip(_ROUNDINGS[rounding](places), 0, axis.size - 1).astype(np.int64))
        else:
            x = _mixed(g, node, x, axis, *_taps(node, axis, places))
    for axis, places in changed if coordinates == "tf_crop_and_resize" else ():
        if not (inside := (places >= 0) & (places <= axis.size - 1)).all():
            x = g.select(_along(inside, x, axis.number), x, fill if x.dtype in FLOATS else int(fill))
    return x
