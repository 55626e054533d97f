"""What each StableHLO op computes, in numpy, from its specification."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, Region

from ipu.frontends.stablehlo import windowed
from ipu_dialects.base import error_at
from ipu_dialects.graph import Array
from ipu_dialects.stablehlo import HloOp, element_of
from ipu_dialects.stablehlo.op import NUMPY

Call = Callable[..., list[Array]]
"""Runs a region on arrays."""


def reference_type(type: Attribute) -> Any:
    return np.float32 if element_of(type).startswith(("f", "bf")) else NUMPY[element_of(type)]


def shape_of_result(op: Operation) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type := op.result_types[0], TensorType) else ()


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Array:
    return np.power(a, b) if a.dtype.kind == "f" else np.where((b < 0) & (abs(a) != 1), 0, np.power(a, abs(b)))


def _erf_inverse(x: float) -> float:
    if abs(x) < 1:
        return NormalDist().inv_cdf((float(x) + 1) / 2) / math.sqrt(2)
    return x * math.inf if abs(x) == 1 else math.nan


def _shift_right(kind: str) -> Callable[[Array, Array], Array]:
    """numpy too fills the result with the sign, or with zeros, once the count reaches the width."""
    return lambda a, b: a.astype(f"{kind}{a.itemsize}") >> b.astype(f"{kind}{a.itemsize}")


_SAME_NAME = "abs add cbrt ceil floor log maximum minimum multiply sign sqrt square subtract tan tanh sinh cosh"
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    **{name: np.vectorize(getattr(math, name), [float]) for name in ("erf", "erfc")},
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "cosine": np.cos,
    "divide": _divide,
    "erf_inv": np.vectorize(_erf_inverse, [float]),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "is_finite": np.isfinite,
    "is_inf": np.isinf,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "negate": np.negative,
    "power": _power,
    "remainder": np.fmod,
    "round_nearest_afz": lambda x: np.copysign(np.floor(np.abs(x, dtype=float) + 0.5), x),
    "round_nearest_even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "select": np.where,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": _shift_right("i"),
    "shift_right_logical": _shift_right("u"),
    "sine": np.sin,
}
_DIRECTIONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
}


def _compare(op: HloOp, *pair: Array) -> Array:
    if op.word("compare_type", "") == "TOTALORDER":
        bits = [np.where(np.isnan(x), np.float32("nan"), x).view(np.int32) for x in pair]
        pair = tuple(np.where(x < 0, x ^ 0x7FFFFFFF, x) for x in bits)
    return getattr(np, _DIRECTIONS[op.word("comparison_direction")])(*pair)


def _convert(x: Array, dtype: Any) -> Array:
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        return np.clip(np.nan_to_num(x.astype(float)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x


def _broadcast(x: Array, axes: Sequence[int], shape: Sequence[int]) -> Array:
    new = tuple(axis for axis in range(len(shape)) if axis not in axes)
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(axes)), new), shape)


def _dot(op: HloOp, a: Array, b: Array) -> Array:
    names = [f"{side}_{role}_dimensions" for role in ("batching", "contracting") for side in ("lhs", "rhs")]
    batch_a, batch_b, summed_a, summed_b = op.fields("dot_dimension_numbers", *names)
    paired = dict(zip(batch_b + summed_b, batch_a + summed_a, strict=True))
    of_b = [paired.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    free = [axis for axis in (*range(a.ndim), *of_b) if axis not in paired.values()]
    dtype = reference_type(op.result_types[0])
    return np.einsum(a.astype(dtype), range(a.ndim), b.astype(dtype), of_b, batch_a + free, optimize=True)


def _box(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    firsts = [min(max(int(start), 0), whole - size) for start, whole, size in zip(starts, x.shape, sizes, strict=True)]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def _updated(x: Array, update: Array, *starts: Array) -> Array:
    x = x.copy()
    x[_box(x, starts, update.shape)] = update
    return x


def _sort(op: HloOp, arrays: Sequence[Array], call: Call) -> list[Array]:
    """Neighbours that are out of order change places, which keeps equal ones as they were."""
    axis = op.integer("dimension", -1)
    rows = [np.moveaxis(x, axis, 0).copy() for x in arrays]
    for turn in range(len(rows[0])):
        pairs = [(x[turn % 2 : len(x) - 1 : 2], x[turn % 2 + 1 :: 2]) for x in rows]
        (swap,) = call(op.regions[0], *(x for first, second in pairs for x in (second, first)))
        for first, second in pairs:
            first[...], second[...] = np.where(swap, second, first), np.where(swap, first, second)
    return [np.moveaxis(x, 0, axis) for x in rows]


def _top_k(x: Array, k: int) -> list[Array]:
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1][..., :k]
    return [np.take_along_axis(x, order, -1), order]


def _control(kind: str, regions: Sequence[Region], arrays: list[Array], call: Call) -> list[Array]:
    if kind == "while":
        while call(regions[0], *arrays)[0]:
            arrays = call(regions[1], *arrays)
        return arrays
    index = int(not arrays[0] if kind == "if" else arrays[0])
    return call(regions[index if 0 <= index < len(regions) else -1])


def evaluate(op: HloOp, arrays: list[Array], call: Call) -> Array | list[Array]:
    """Several results make a list."""
    kind, shape = op.name.partition(".")[2], shape_of_result(op) if op.results else ()
    match kind:
        case _ if kind in ELEMENTWISE:
            return ELEMENTWISE[kind](*arrays)
        case "constant":
            return op.array("value")
        case "iota":
            return _broadcast(np.arange(shape[axis := op.integer("iota_dimension")]), [axis], shape)
        case "compare":
            return _compare(op, *arrays)
        case "convert":
            return _convert(arrays[0], reference_type(op.result_types[0]))
        case "bitcast_convert":
            return arrays[0].view(reference_type(op.result_types[0]))
        case "optimization_barrier" | "reduce_precision" | "sharding_constraint":
            return arrays
        case "reshape":
            return arrays[0].reshape(shape)
        case "transpose":
            return arrays[0].transpose(op.integers("permutation"))
        case "broadcast_in_dim":
            return _broadcast(arrays[0], op.integers("broadcast_dimensions"), shape)
        case "slice":
            return arrays[0][tuple(map(slice, *map(op.integers, ("start_indices", "limit_indices", "strides"))))]
        case "reverse":
            return np.flip(arrays[0], tuple(op.integers("dimensions")))
        case "concatenate":
            return np.concatenate(arrays, op.integer("dimension"))
        case "dynamic_slice":
            return arrays[0][_box(arrays[0], arrays[1:], op.integers("slice_sizes"))]
        case "dynamic_update_slice":
            return _updated(*arrays)
        case "dot_general":
            return _dot(op, *arrays)
        case "sort":
            return _sort(op, arrays, call)
        case "top_k":
            return _top_k(arrays[0], op.integer("k"))
        case "while" | "case" | "if":
            return _control(kind, op.regions, arrays, call)
        case _ if kind in windowed.FUNCTIONS:
            return windowed.FUNCTIONS[kind](op, lambda *items: call(op.regions[0], *items), shape, *arrays)
    raise error_at(op, f"the reference cannot evaluate {op.name}; pass --reference MODEL")
