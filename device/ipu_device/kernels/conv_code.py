"""The records that run a convolution through the GEMM's supervisor code, and the cycles that it takes.

Each worker takes a *run* of output pixels whose inputs are equally spaced. Up to six runs make a *band*, which goes
through every panel of the weights.
"""

import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ipu_device.assembly import source
from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.gemm_code import (
    MAX_STRIDE,
    MIN_SHARE,
    RECORD_BYTES,
    ROW_BYTES,
    WEIGHT_BYTES,
    listing_cycles,
    record_cycles,
    shared_units,
)
from ipu_device.kernels.kernel import Extents, Specialisation
from ipu_device.kernels.sliding import Windows, numbers_of
from ipu_target.block import PANEL_COLUMNS, Shape, panel_depth
from ipu_target.numbers import ceil_div, itemsize
from ipu_target.topology import WORKERS

MAX_PIXEL_STRIDE = 24
"""A worker steps back over its run in one stride, which must cover the five pixels that cannot be cut in two runs."""
_TURNS = {"f16": (4, 11, 4, 8, 15), "f32": (8, 19, 24, 24, 19)}
"""As `gemm_code._GROUPS`."""


class Run(NamedTuple):
    """Its pixels, the output pixels before it, and the bytes before its first input."""

    pixels: int
    result: int
    left: int


class Work(NamedTuple):
    """The groups of channels on a tile, and for each the panels of its outputs and of its weights for one of those."""

    groups: int
    columns: int
    panels: int


def shortest_run(dtype: str) -> int:
    """The fewest pixels that a line of the result may have."""
    return MIN_SHARE if dtype == "f16" else 1


def panel_cycles(dtype: str, pixels: Any) -> Any:
    """One more panel of weights, for a band of runs of this many `pixels`, which may be an array."""
    one, two = (record_cycles([MIN_SHARE] * WORKERS, _TURNS[dtype], (1, 1, panels), True) for panels in (2, 3))
    return two - one + WORKERS * _TURNS[dtype][0] * (pixels - MIN_SHARE)


def windows_of(spec: Specialisation) -> Windows:
    return Windows.of(spec, spec.inputs[1].extents[1:-1])


def depth_of(spec: Specialisation) -> int:
    """The channels in a panel of the input. With fewer than the AMP takes, a row spans neighbouring pixels."""
    return numbers_of(spec, "depth")[0]


def work_of(spec: Specialisation, used: Extents) -> Work:
    out, _, weights = (block.padded(extents) for block, extents in zip(spec.operands, used, strict=True))
    groups = out[-1] // numbers_of(spec, "group")[0] if spec.param("group") else 1
    return Work(groups, out[-1] // groups // PANEL_COLUMNS, math.prod(weights[1:]) // panel_depth(spec.inputs[0].dtype))


def _pitches(extents: Shape, unit: int) -> list[int]:
    return [unit * math.prod(extents[axis + 1 :]) for axis in range(len(extents))]


def _input_pitches(spec: Specialisation) -> list[int]:
    """The bytes from one panel, image and pixel along each axis to the next."""
    x = spec.inputs[0]
    return _pitches((1, x.extents[0], *x.extents[x.rank // 2 : -1]), depth_of(spec) * itemsize(x.dtype))


def _pixel_words(spec: Specialisation) -> int:
    return _input_pitches(spec)[-1] * windows_of(spec).strides[-1] // 8


def _lines(spec: Specialisation, images: int) -> list[Run]:
    """The longest runs there are. Without a halo, lines follow one another and make one."""
    counts, strides = [images, *spec.results[0].extents[1:-1]], (1, *windows_of(spec).strides)
    steps = [pitch * stride for pitch, stride in zip(_input_pitches(spec)[1:], strides, strict=True)]
    length = counts.pop()
    while counts and (counts[-1] == 1 or steps[len(counts) - 1] == length * steps[-1]):
        length *= counts.pop()
    starts = (sum(i * step for i, step in zip(index, steps, strict=False)) for index in np.ndindex(*counts))
    return [Run(length, number * length, start) for number, start in enumerate(starts)]


def _cut(lines: list[Run], dtype: str, words: int) -> list[list[Run]]:
    """Up to six lines as bands, with each line cut into the number of runs that is fastest."""
    length = lines[0].pixels
    fewest = ceil_div(length, min((MAX_STRIDE + 1) // 4, (MAX_STRIDE - 2) // words + 1))
    ways = min(
        range(fewest, min(fewest + WORKERS, length // shortest_run(dtype) + 1)),
        key=lambda n: ceil_div(n * len(lines), WORKERS) * panel_cycles(dtype, ceil_div(length, n)),
    )
    spans = list(itertools.pairwise(length * part // ways for part in range(ways + 1)))
    runs = [Run(end - at, line.result + at, line.left + 8 * words * at) for line in lines for at, end in spans]
    return [runs[first : first + WORKERS] for first in range(0, len(runs), WORKERS)]


def _bands(spec: Specialisation, used: Extents) -> list[tuple[Run, tuple[Run, ...]]]:
    """Each band's first run, and all of them counted from there, longest first."""
    lines, dtype, words = _lines(spec, used[0][0]), spec.inputs[0].dtype, _pixel_words(spec)
    bands = (band for at in range(0, len(lines), WORKERS) for band in _cut(lines[at : at + WORKERS], dtype, words))
    return [
        (band[0], tuple(sorted((Run(n, a - band[0].result, b - band[0].left) for n, a, b in band), reverse=True)))
        for band in bands
    ]


def _jumps(spec: Specialisation) -> list[int]:
    """The bytes from each launch's first input to that of the next."""
    (panel, _, *pitches), windows, depth = _input_pitches(spec), windows_of(spec), depth_of(spec)
    offsets = np.arange(spec.inputs[1].extents[-1] // depth) * panel
    together = [*[1] * (len(pitches) - 1), panel_depth(spec.inputs[0].dtype) // depth]
    for size, taps, dilation, pitch in zip(windows.sizes, together, windows.dilations, pitches, strict=True):
        offsets = np.add.outer(offsets, np.arange(0, size, taps) * dilation * pitch).ravel()
    return np.diff(offsets).tolist()


def _column_bytes(spec: Specialisation) -> int:
    out = spec.results[0]
    return math.prod(out.extents[:-1]) * PANEL_COLUMNS * itemsize(out.dtype)


def _shares(spec: Specialisation, band: tuple[Run, ...], name: str) -> list[str]:
    dtype, words, lines = spec.inputs[0].dtype, _pixel_words(spec), [f"{name}:"]
    for worker, (pixels, result, _) in enumerate([*band, *[Run(0, 0, 0)] * (WORKERS - len(band))]):
        fields = (1 - 4 * pixels, words - 3, -3 - (pixels - 1) * words) if dtype == "f16" else (0, words - 3)
        strides = sum(field % 1024 << 10 * place for place, field in enumerate(fields))
        lines.append(f".short {result * ROW_BYTES}, {pixels - shortest_run(dtype)}")
        lines.append(f".word {strides:#x}, {name}_starts + {8 * worker}, {_column_bytes(spec)}")
    return [*lines, f"{name}_starts:", *(f".word {run.left - run.result * ROW_BYTES}, jumps" for run in band)]


def _record(spec: Specialisation, work: Work, band: tuple[Run, ...], shares: str) -> list[str]:
    dtype, weights = spec.inputs[0].dtype, spec.inputs[1].extents
    names = ["first", "middle", "last"] if work.panels > 1 else ["only"] * 3
    names = ["first", "later", "later"] if dtype == "f32" else names
    entries = [f"conv_{dtype}_{name} + {8 if len(band) == WORKERS else 0}" for name in names]
    weight_step = math.prod(weights[1:]) // panel_depth(dtype) * WEIGHT_BYTES
    left_step = weights[-1] // depth_of(spec) * _input_pitches(spec)[0]
    return [
        f".word {', '.join(entries)}, {shares}, {weight_step}, 0, {left_step}, {work.columns * _column_bytes(spec)}",
        f".short {max(work.panels - 2, 0)}, {int(work.panels > 1)}, {work.columns - 1}, {work.groups - 1}",
    ]


@lru_cache(maxsize=256)
def conv_body(spec: Specialisation) -> Body:
    dtype, records, shares, lists = spec.inputs[0].dtype, {}, {}, []
    for number, used in enumerate(spec.variants):
        lists.append(f"pieces{number}:")
        for first, band in _bands(spec, used):
            shares.setdefault(band, f"shares{len(shares)}")
            record = records.setdefault((work_of(spec, used), band), len(records))
            result = first.result * PANEL_COLUMNS * itemsize(dtype)
            lists.append(f".word {4 * len(spec.variants) + RECORD_BYTES * record}, {result}, {first.left}, 0")
        lists.append(".word 0, 0, 0, 0")
    family, memory = "wide" if dtype == "f32" else "narrow", "interleaved" if spec.inputs[1].interleaved else "standard"
    text = [".supervisor", ".p2align 2", f".globl {spec.symbol}", f"{spec.symbol}:", "mul $m5, $m5, 4"]
    text += ["setzi $m6, records", f"setzi $m7, gemm_{family}_{memory}", "bri gemm_pieces"]
    text += [".section .rodata", ".p2align 2", "records:", *(f".word pieces{n}" for n in range(len(spec.variants)))]
    text += [line for work, band in records for line in _record(spec, work, band, shares[band])]
    text += [line for band, name in shares.items() for line in _shares(spec, band, name)]
    text += [*lists, "jumps:", *(f".word {jump}" for jump in _jumps(spec)), ""]
    units = (*shared_units(dtype), Unit(spec.symbol, "\n".join(text)))
    return units if dtype == "f32" else (*units, Unit("conv_f16", source("gemm_narrow") + source("conv_narrow")))


def table_bytes(spec: Specialisation) -> int:
    """Roughly what `conv_body` adds for one specialisation."""
    used = spec.variants[0]
    bands = [band for _, band in _bands(spec, used)]
    return 32 + 16 * len(bands) + (RECORD_BYTES + 24 * WORKERS) * len(set(bands)) + 4 * work_of(spec, used).panels


def call_cycles(spec: Specialisation, used: Extents) -> int:
    bands, work, weights = _bands(spec, used), work_of(spec, used), spec.inputs[1]
    shares = ([run.pixels for run in band] + [0] * (WORKERS - len(band)) for _, band in bands)
    cycles = sum(record_cycles(each, _TURNS[weights.dtype], work, weights.interleaved) for each in shares)
    return cycles + listing_cycles(len(bands))
