"""The small kernels of a decoder's layer. Each is a few hundred cycles, so they spread every loop over the workers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ipu_device.kernels.decoding import NO_SCORE, RECORD, UNIT, optional_inputs
from ipu_passes.codegen.outlines import functions
from ipu_passes.codegen.outlines.builder import Place
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.numbers import ceil_div, itemsize
from ipu_target.topology import WORKERS

Index = Vector | int
ONES = 0x3C003C00
"""Two f16 ones."""


def at(k: Outliner, operand: int, *indices: Index) -> Place:
    """The element of a row-major operand at these leading indices."""
    block, place = k.spec.operands[operand], k.operand(operand)
    for axis, index in enumerate(indices):
        if block.extents[axis] > 1:
            place = place.plus(index, math.prod(block.extents[axis + 1 :]) * itemsize(block.dtype))
    return place


@contextmanager
def nest(k: Outliner, most: Sequence[int], counts: Sequence[int]) -> Iterator[list[Index]]:
    """Nested loops, cut among the workers as evenly as can be. `most` has each one's count on the fullest tile."""
    axes = range(len(most))
    cuts = [{axis: WORKERS} for axis in axes] + [{a: 3, b: 2} for a in axes for b in axes if a != b]
    ways = min(cuts, key=lambda cut: math.prod(ceil_div(n, cut.get(axis, 1)) for axis, n in enumerate(most)))
    with ExitStack() as stack:
        indices: list[Index] = []
        for axis, count in enumerate(counts):
            shared = ways.get(axis, 0)
            indices.append(stack.enter_context(k.loop(count, shared)) if shared or most[axis] > 1 else 0)
        yield indices


def up_to(k: Outliner, count: int, limit: Vector) -> Vector:
    """A loop's count that a run-time `limit` may shorten. There is no other way to skip code."""
    return k.size(count).smaller(limit)


def _rms_factor(k: Outliner, operand: int, token: Index) -> Vector:
    parts, _, _, chunks = k.spec.operands[operand].extents
    lanes, total = min(chunks, 2), k.variable(k.vector(0, "f32").spread(min(chunks, 2)))
    with k.loop(parts) as part:
        for chunk in range(0, chunks, lanes):
            total.value = total.value + k.load(at(k, operand, part, 0, token, chunk), "f32", lanes)
    mean = total.value.fold("add") * k.real(1 / int(k.spec.param("width")))
    return functions.call(k, "rsqrt", "f32", [mean + k.real(float(k.spec.param("epsilon")))])


def _activated(k: Outliner, name: str, x: Vector, dtype: str) -> Vector:
    if name == "silu":
        return x * functions.call(k, "sigmoid", "f32", [x])
    return functions.call(k, name, dtype, [x.to(dtype)]).to("f32") if name else x


def sum_parts(k: Outliner) -> None:
    (out, parts, *_), given = k.spec.operands, {name: index + 1 for name, index in optional_inputs(k.spec).items()}
    _, tokens, halves, columns = parts.extents
    with nest(k, [tokens, columns // 2], [tokens, out.padded(k.used[0])[2] // 2]) as (token, pair):

        def load(operand: int, *indices: Index) -> Vector:
            dtype = k.spec.operands[operand].dtype
            return k.load(at(k, operand, *indices).plus(pair, 2 * itemsize(dtype)), dtype, 2).to("f32")

        factor = _rms_factor(k, given["squares"], token) if "squares" in given else None
        if parts.extents[0] == 1:
            sums = [load(1, 0, token, half) for half in range(halves)]
        else:
            totals = [k.variable(k.vector(0, "f32").spread(2)) for _ in range(halves)]
            with k.loop(k.used[1][0]) as part:
                for half, total in enumerate(totals):
                    total.value = total.value + load(1, part, token, half)
            sums = [total.value for total in totals]
        if factor is not None:
            sums = [factor * x for x in sums]
        if "bias" in given:
            sums = [x + load(given["bias"], half) for half, x in enumerate(sums)]
        y = _activated(k, k.spec.param("activation"), sums[0], out.dtype)
        y = y * sums[1] if halves == 2 else y
        y = y + load(given["residual"], token) if "residual" in given else y
        k.store(at(k, 0, 0, token).plus(pair, 2 * itemsize(out.dtype)), y.to(out.dtype))


def _address(k: Outliner, operand: int, *indices: Index) -> Vector:
    """`at` as one number, so that a condition can choose between operands."""
    block, address = k.spec.operands[operand], k.operand(operand).base
    for axis, index in enumerate(indices):
        if block.extents[axis] > 1 and not isinstance(index, int):
            address = address + index * k.stride(math.prod(block.extents[axis + 1 :]) * itemsize(block.dtype))
    return address


def cache_write(k: Outliner) -> None:
    """Queries, keys and values go through one loop, a head to a worker. Values turn by an angle of zero."""
    groups, tokens, queries, size = k.spec.results[1].extents
    position, length = k.load(k.operand(4), "i32"), k.size(int(k.spec.param("size")))
    last = position + (tokens - 1)
    k.check_index((position >= 0) & (last < length), (position < 0).choose(position, last), length)
    with nest(k, [groups, tokens, queries + 2], [k.used[1][0], tokens, queries + 2]) as (group, token, head):
        half, slot = k.vector(head, "i32") - queries, position + token - k.origin()
        target = (half < 0).choose(_address(k, 1, group, token, head), _address(k, 0, half, group, slot))
        places = [Place(target), at(k, 3, token, group, head)]
        if len(k.spec.operands) > 5:
            unturned = k.table([ONES] * (size // 4) + [0] * (size // 4))
            places.append(Place((half == 1).choose(unturned.base, _address(k, 5, token))))
        wanted = (half < 0) | slot.compare("ult", k.size(k.used[0][2]))
        with k.loop(up_to(k, size // 8, wanted.choose(size, 0, "i32"))) as index:
            lows = [place.plus(index, 8) for place in places]
            target, source, *rotation = ((low, replace(low, offset=low.offset + size)) for low in lows)
            first, second = (k.load(place, "f16", 4) for place in source)
            if rotation:
                cos, sin = (k.load(place, "f16", 4) for place in rotation[0])
                first, second = first * cos - second * sin, second * cos + first * sin
            for place, value in zip(target, (first, second), strict=True):
                k.store(place, value)


def attend(k: Outliner) -> None:
    groups, tokens, queries, _ = k.spec.inputs[0].extents
    units, keys = k.spec.inputs[1].extents[3] // UNIT, k.used[2][3]

    def visible(token: Index) -> Vector:
        return up_to(k, keys, k.load(k.operand(4), "i32") + token + 1 - k.origin())

    def record(group: Index, token: Index, head: Index, unit: Index) -> Place:
        place = at(k, 0, 0, token).plus(group, 4 * RECORD * units * queries).plus(head, 4 * RECORD * units)
        return place.plus(unit, 4 * RECORD)

    with nest(k, [groups, tokens, queries], k.used[2][:3]) as row:
        scale, largest = k.real(float(k.spec.param("scale"))), k.variable(k.vector(NO_SCORE, "f32"))
        with k.loop(count := visible(row[1])) as key:
            largest.value = largest.value.larger(k.load(at(k, 2, *row, key), "f32"))
        peak, total = largest.value * scale, k.variable(k.vector(0, "f32"))
        with k.loop(count) as key:
            weight = (k.load(at(k, 2, *row, key), "f32") * scale - peak).apply("math.exp")
            total.value = total.value + weight
            k.store(at(k, 1, *row, key), weight.convert("f16").spread(2))
        ends = k.pack([peak, total.value])
        with k.loop(units) as unit:
            k.store(record(row[0], row[1], row[2], unit).plus(UNIT, 4), ends)
    k.barrier()
    with nest(k, [groups, tokens, queries, units], [*k.used[2][:3], units]) as (group, token, head, unit):
        with k.loop(visible(token)) as key:
            values = k.load(at(k, 3, 1, group, key).plus(unit, 2 * UNIT), "f16", UNIT)
            k.accumulate(k.load(at(k, 1, group, token, head, key), "f16") * values)
        k.store(record(group, token, head, unit), k.drain("f32", UNIT))


def merge_parts(k: Outliner) -> None:
    out, parts = k.spec.results[0], k.used[1][0]
    with nest(k, [*out.extents[1:3], UNIT // 2], [*k.used[0][1:3], UNIT // 2]) as (token, unit, pair):
        peak = k.variable(k.vector(NO_SCORE, "f32"))
        with k.loop(parts) as part:
            peak.value = peak.value.larger(k.load(at(k, 1, part, token, unit, UNIT), "f32"))
        total, columns = k.variable(k.vector(0, "f32")), k.variable(k.vector(0, "f32").spread(2))
        with k.loop(parts) as part:
            ends = k.load(at(k, 1, part, token, unit, UNIT), "f32", 2)
            weight = (ends[0] - peak.value).apply("math.exp")
            total.value = total.value + weight * ends[1]
            columns.value = columns.value + weight * k.load(at(k, 1, part, token, unit).plus(pair, 8), "f32", 2)
        place = at(k, 0, 0, token, unit).plus(pair, 2 * itemsize(out.dtype))
        if out.extents[3] == UNIT:
            k.store(place, (columns.value * (1 / total.value)).convert(out.dtype))
        else:
            k.store(place, columns.value)
            with k.loop(up_to(k, 1, 1 - k.vector(pair, "i32"))):
                k.store(at(k, 0, 0, token, unit, UNIT), k.pack([peak.value, total.value]))
