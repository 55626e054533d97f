"""Kernel laws as formulas over whole arrays of shapes, for ranking thousands of grids at once.

No law is written down here. Each is asked for its cycles at the corners of a box of shapes, and taken to be linear in
each size by itself, as the cycles of nested loops are.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ipu_device.kernels import copy
from ipu_dialects.layout import Layout
from ipu_passes.cost.calls import KernelCall
from ipu_passes.cost.prices import Prices
from ipu_target.block import PANEL_COLUMNS, left_order, output_order, panel_depth, right_order
from ipu_target.numbers import itemsize

Law = Callable[..., Any]


def _horner(terms: np.ndarray, sizes: tuple[Any, ...]) -> Any:
    return _horner(terms[0], sizes[1:]) + sizes[0] * _horner(terms[1], sizes[1:]) if sizes else float(terms)


def through_corners(cycles: Callable[..., float], *spans: tuple[int, int]) -> Law:
    """The law that agrees with `cycles` wherever each size is at an end of its span."""
    terms = np.reshape([cycles(*corner) for corner in itertools.product(*spans)], (2,) * len(spans))
    for axis, (low, high) in enumerate(spans):
        line = np.array([[high, -low], [-1, 1]]) / (high - low)
        terms = np.moveaxis(np.tensordot(line, terms, (1, axis)), 0, axis)
    terms = terms.round(6)  # Equal grids must tie on every machine.
    return lambda *sizes: _horner(terms, sizes)


@lru_cache(maxsize=64)
def gemm_law(dtype: str, prices: Prices) -> Law:
    """The cycles of one product by its rows, its panels of K and its columns."""
    depth, wide = panel_depth(dtype), dtype == "f32"
    step, order = PANEL_COLUMNS, output_order(2) if wide else left_order(2, PANEL_COLUMNS)

    def cycles(rows: int, depths: int, columns: int) -> int:
        left = Layout.of(dtype, (rows, depths * depth), order=left_order(2, depth))
        right = Layout.of(dtype, (depths * depth, columns), order=right_order(2, depth), grains=(depth, step))
        out = Layout.of("f32" if wide else "f16", (rows, columns), order=order, grains=(1, step))
        inputs = left, replace(right, memory="any" if wide else "interleaved")
        return prices.call(KernelCall("gemm", (), (replace(out, memory="interleaved"),), inputs)).cycles

    return through_corners(cycles, (12, 96), (2, 8), (step, 4 * step))


@lru_cache(maxsize=64)
def sum_law(dtype: str, prices: Prices) -> Law:
    """The cycles of adding up partial sums, by the bytes of the result and the number of terms."""

    def cycles(size: int, terms: int) -> int:
        own = Layout.of(dtype, (size // itemsize(dtype) // 16, 16), order=left_order(2, PANEL_COLUMNS))
        params = (("expression", f"add_partials.{dtype}($0, $1)"),)
        return prices.call(KernelCall("pointwise", params, (own,), (own, replace(own, stack=terms - 1)))).cycles

    return through_corners(cycles, (384, 6144), (3, 12))


@lru_cache(maxsize=64)
def copy_law(prices: Prices) -> Law:
    """The cycles of copying one aligned run, by its bytes."""

    def cycles(size: int) -> int:
        box = np.array([[0, 0, size // 4, 4, 4, *[1, 0, 0] * (copy.LOOPS - 1)]])
        return prices.kernel("copy", int(copy.copy_cycles(box, 4, np.zeros(1, np.int64), 1)[0]))

    return through_corners(cycles, (384, 6144))
