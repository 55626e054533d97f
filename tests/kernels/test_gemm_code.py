"""The GEMM's assembly on a simulated tile, against a reference that rounds as the AMP does."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from ipu_device.kernels import Specialisation, declaration
from ipu_device.simulator.tile import Tile
from ipu_target import isa, numbers
from ipu_target.block import Block, left_order, output_order, panel_depth, right_order

RESULT, LEFT, STANDARD, INTERLEAVED = 0x80020, 0xB0020, 0x60020, 0xA0020
CARD = [
    *(("f16", True, *p) for p in [(81, 80, 80, 12402), (184, 288, 48, 48654), (146, 576, 32, 53718)]),
    ("f16", True, 120, 80, 272, 55344),
    *(("f16", False, *p) for p in [(8, 80, 768, 54744), (7, 80, 768, 54312)]),
    *(("f8", True, *p) for p in [(57, 128, 80, 8124), (146, 96, 48, 7122), (244, 128, 64, 18576)]),
    *(("f8", True, *p) for p in [(82, 192, 160, 29508), (122, 160, 128, 26232)]),
]


def specialise(dtype, interleaved, *shapes):
    """Each shape is a variant's `(*batch, rows, inner, columns)`, and the first is the largest."""
    depth, rank = panel_depth(dtype), len(shapes[0]) - 1
    variants = tuple(((*b, r, c), (*b, r, k), (*b, k, c)) for *b, r, k, c in shapes)
    ones, scales = (1,) * (rank - 2), (-3, 1) if dtype == "f8" else (0, 0)
    order = output_order(rank) if dtype == "f32" else left_order(rank, 16)
    result = Block("f32" if dtype == "f32" else "f16", variants[0][0], order, (*ones, 1, 16), 0, True)
    left = Block(dtype, variants[0][1], left_order(rank, depth), (*ones, 1, depth), scales[0])
    right = Block(dtype, variants[0][2], right_order(rank, depth), (*ones, depth, 16), scales[1], interleaved)
    return Specialisation("gemm", (result,), (left, right), (), variants)


def adding(spec):
    variants = tuple((used[0], *used) for used in spec.variants)
    return replace(spec, kernel="gemm_add", inputs=spec.operands, variants=variants)


def reference(left, right, dtype, start=0):
    """Each instruction's products are added to an f32 sum, which f16 and f8 round to f16 after every panel."""
    run, depth = {"f32": 1, "f16": 4, "f8": 8}[dtype], panel_depth(dtype)
    total = np.zeros((*left.shape[:-1], right.shape[-1]), np.float32) + start
    for k in range(0, left.shape[-1], run):
        total += (left[..., k : k + run].astype(np.float64) @ right[..., k : k + run, :]).astype(np.float32)
        if dtype != "f32" and (k + run) % depth == 0:
            total = total.astype(np.float16).astype(np.float32)
    return total


def poisoned(block, used, stored):
    whole = np.full(block.nbytes, 0x80 if block.dtype == "f8" else 0xFF, np.uint8).view(stored.dtype)
    whole = whole.reshape(block.extents)
    whole[tuple(map(slice, used))] = stored
    return block.pack(whole[None])[0]


def run(spec, variant=0):
    """Checks every byte of the result and around it, and the law. Returns the cycles."""
    kernel, rng, used = declaration(spec), np.random.default_rng(variant), spec.variants[variant]
    objects = [isa.assemble(unit.source, unit.name) for unit in kernel.body(spec)]
    tile = Tile(isa.link(objects, [spec.symbol], 0x4C100, 0x58000), races=True)
    addresses = (RESULT, LEFT, INTERLEAVED if spec.inputs[-1].interleaved else STANDARD)[-len(spec.inputs) :]
    values = []
    for address, block, extents in zip(addresses, spec.inputs, used[1:], strict=True):
        stored = numbers.encode(rng.normal(size=extents).astype(np.float32), block.dtype, block.scale)
        values.append(numbers.decode(stored, block.dtype, block.scale))
        tile.write(address, poisoned(block, extents, stored))
    call = tile.call(spec.symbol, **{f"m{2 + at}": value for at, value in enumerate((RESULT, *addresses, variant))})
    result, total = spec.results[0], reference(*values[-2:], spec.inputs[-1].dtype, *values[:-2])
    expected = poisoned(result, used[0], numbers.encode(total, result.dtype))
    found = tile.read(RESULT - 32, np.uint8, result.nbytes + 160)
    np.testing.assert_array_equal(found, np.pad(expected, (32, 128), constant_values=0xFF))
    assert not call.flags
    assert kernel.cost(spec, used).cycles == pytest.approx(call.cycles, rel=0.02, abs=12)
    return call.cycles


@pytest.mark.parametrize(("dtype", "interleaved", "rows", "inner", "columns", "card"), CARD)
def test_it_is_faster_than_the_kernel_that_a_card_timed(dtype, interleaved, rows, inner, columns, card):
    bracket = 90  # The card's figures include the sampling of its cycle counter.
    assert run(specialise(dtype, interleaved, (rows, inner, columns))) + bracket < 0.95 * card


@pytest.mark.parametrize("dtype", ["f16", "f8", "f32"])
@pytest.mark.parametrize("interleaved", [True, False])
def test_every_share_of_rows_and_count_of_panels(dtype, interleaved):
    depth, counts = panel_depth(dtype), itertools.cycle([(1, 32), (2, 48), (4, 16), (3, 32), (1, 16)])
    shapes = [(rows, depth * panels, columns) for rows, (panels, columns) in zip(range(1, 27), counts, strict=False)]
    spec = specialise(dtype, interleaved, (26, 4 * depth, 48), *shapes[interleaved::2])
    for variant in range(len(spec.variants)):
        run(spec, variant)
        run(adding(spec), variant)


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(153, 48, 32), (152, 48, 32), (20, 32, 16)],
        [(152, 48, 32), (150, 48, 32)],
        [(768, 32, 16)],
        [(1600, 32, 16), (769, 32, 16), (5, 16, 16)],
        [(3, 20, 32, 32), (2, 19, 16, 16), (1, 2, 32, 32)],
        [(2, 3, 9, 32, 32), (1, 2, 9, 32, 32), (2, 2, 8, 16, 32), (2, 1, 9, 32, 16)],
    ],
)
def test_tall_products_and_batches(dtype, shapes):
    spec = specialise(dtype, True, *shapes)
    for variant in range(len(shapes)):
        run(spec, variant)
    run(adding(spec))


def test_a_total_must_lie_as_the_result_does():
    spec = adding(specialise("f16", True, (8, 16, 32)))
    with pytest.raises(ValueError, match="takes three inputs"):
        declaration(spec).check(replace(spec, inputs=spec.inputs[1:]))
    with pytest.raises(ValueError, match="laid out as its result"):
        declaration(spec).check(replace(spec, inputs=(spec.inputs[1], *spec.inputs[1:])))
