"""Pools over a block with its halo."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from ipu_device.kernels.gemm_code import ROW_BYTES
from ipu_device.kernels.sliding import Windows, numbers_of
from ipu_passes.codegen.kernels.decoding import nest
from ipu_passes.codegen.outlines.builder import Place
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.block import Shape, panel_depth
from ipu_target.numbers import itemsize

WORD_BYTES = 8
MOST_UNROLLED = 9


def _pitches(pixels: Shape) -> list[int]:
    """The bytes from one panel, one pixel along each axis, and one word to the next."""
    return [*(ROW_BYTES * math.prod(pixels[axis:]) for axis in range(len(pixels) + 1)), WORD_BYTES]


def _taps(k: Outliner, place: Place, sizes: Shape, steps: list[int]) -> Iterator[Place]:
    """The places of a window. Its last axes are unrolled as far as they are short."""
    offsets, axes = [0], list(zip(sizes, steps, strict=True))
    while axes and len(offsets) * axes[-1][0] <= MOST_UNROLLED:
        size, step = axes.pop()
        offsets = [index * step + offset for index in range(size) for offset in offsets]
    with ExitStack() as stack:
        for size, step in axes:
            place = place.plus(stack.enter_context(k.loop(size)), step)
        yield from (replace(place, offset=place.offset + offset) for offset in offsets)


def _largest(k: Outliner, first: Vector, terms: Callable[[], Iterator[Vector]]) -> Vector:
    """The tile's maximum ignores NaN, so a second sweep looks for one. In one sweep the registers would not suffice."""
    best = k.variable(first)
    for term in terms():
        best.value = best.value.larger(term)
    spoiled = k.variable(best.value != best.value)
    for term in terms():
        spoiled.value = spoiled.value | (term != term)
    return spoiled.value.choose(math.nan, best.value)


def pool(k: Outliner) -> None:
    (out, x), windows = k.spec.operands, Windows.of(k.spec, numbers_of(k.spec, "sizes"))
    dtype, lanes = x.dtype, WORD_BYTES // itemsize(x.dtype)
    most, counts = (
        [shape[-1] // panel_depth(dtype), *shape[:-1], ROW_BYTES // WORD_BYTES]
        for shape in (out.extents, out.padded(k.used[0]))
    )
    pitches = _pitches((x.extents[0], *x.extents[x.rank // 2 : -1]))
    steps = [pitch * dilation for pitch, dilation in zip(pitches[2:-1], windows.dilations, strict=True)]
    with nest(k, most, counts) as indices:
        target, source = k.operand(0), k.operand(1)
        axes = zip(indices, _pitches(out.extents[:-1]), pitches, (1, 1, *windows.strides, 1), strict=True)
        for index, out_pitch, pitch, stride in axes:
            target, source = target.plus(index, out_pitch), source.plus(index, pitch * stride)

        def terms() -> Iterator[Vector]:
            return (k.load(place, dtype, lanes) for place in _taps(k, source, windows.sizes, steps))

        if k.spec.param("function") == "max":
            k.store(target, _largest(k, k.load(source, dtype, lanes), terms))
            return
        if dtype == "f16":
            for term in terms():
                k.accumulate(term)
            total = k.drain("f32", lanes)
        else:
            running = k.variable(k.vector(0, dtype).spread(lanes))
            for term in terms():
                running.value = running.value + term
            total = running.value
        k.store(target, (total * k.real(float(k.spec.param("factor", "1")))).to(dtype))
