"""Generated row kernels, run on a tile, against f64 references written apart from them."""

import numpy as np
import pytest
from kernel_kit import assert_law, block, model, run, specialise

from ipu_device.simulator.tile import TileFault
from ipu_target import numbers
from ipu_target.block import left_order, output_order, row_major

INF = np.inf
SHAPES = [((1, 1152), 32), ((8, 517), 4), ((13, 5), 4), ((3, 7), 1), ((2, 3, 10), 2)]
"""Shared rows, both ways at once, rows for each worker, and rows that start inside a word or a pair of words."""


def sample(shape, dtype, seed=0, mean=0, spread=1):
    values = np.random.default_rng(seed).normal(mean, spread * (9 if dtype == "i32" else 1), shape)
    return numbers.decode(numbers.encode(values, dtype), dtype).astype(np.float64)


def rows(dtype, shape, grain, spare=0):
    return block(dtype, shape, grains=(*[1] * (len(shape) - 1), grain), spare=(spare, *[0] * (len(shape) - 1)))


def assert_close(actual, expected, dtype, f32=2e-6):
    error = {"f16": 2e-3, "f32": f32}.get(dtype, 0)
    np.testing.assert_allclose(
        actual, expected, rtol=error, atol=error * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    )


def checked(spec, arrays, origins=(), in_place=False):
    assert_law(ran := run(spec, arrays, origins, in_place))
    return ran


@pytest.mark.parametrize(("shape", "grain"), SHAPES)
@pytest.mark.parametrize(
    ("function", "dtype"),
    [("sum", "f16"), ("sum", "f32"), ("sum", "i32"), ("max", "f16"), ("min", "f32"), ("max", "i32")],
)
def test_reductions(function, dtype, shape, grain):
    x, thin, factor = sample(shape, dtype), (*shape[:-1], 1), 1 / 3 if function == "sum" else 1
    if function != "sum" and dtype != "i32" and shape[0] > 1:
        x[0, ..., -1], x[1] = np.nan, -INF
    out, source = rows(dtype, thin, 1, 1), rows(dtype, shape, grain, 1)
    spec = specialise("reduce", [out], [source], [thin, shape], function=function, factor=factor)
    expected = getattr(np, function)(x, axis=-1, keepdims=True) / round(1 / factor)
    assert_close(checked(spec, [x]).results[0], np.trunc(expected) if dtype == "i32" else expected, dtype)


@pytest.mark.parametrize("dtype", ["f16", "i32"])
def test_a_product(dtype):
    x = np.random.default_rng(0).choice([-2, -1, 1, 1, 1, 3], (7, 9))
    spec = specialise("reduce", [rows(dtype, (7, 1), 1)], [rows(dtype, (7, 9), 4)], [(7, 1), (7, 9)], function="prod")
    assert_close(checked(spec, [x]).results[0], x.prod(axis=1, keepdims=True), dtype)


@pytest.mark.parametrize(("shape", "grain"), SHAPES[1:4])
@pytest.mark.parametrize("dtype", ["f16", "f32", "i32"])
def test_a_scan_starts_from_the_parts_before_it(dtype, shape, grain):
    wide, each = "i32" if dtype == "i32" else "f32", rows(dtype, shape, grain, 1)
    x, totals = sample(shape, dtype), sample((shape[0], 3), wide, 1)
    inputs, used = [each, rows(wide, totals.shape, 1, 1)], [shape, shape, totals.shape]
    ran = checked(specialise("scan", [each], inputs, used, starts="0 600 1200"), [x, totals], [1200])
    assert_close(ran.results[0], x.cumsum(axis=1) + totals[:, :2].sum(axis=1, keepdims=True), dtype)


@pytest.mark.parametrize(
    ("dtype", "count", "width", "grain"), [("f16", 1, 768, 4), ("f16", 9, 7, 1), ("i32", 14, 6, 4), ("f16", 40, 4, 4)]
)
def test_a_gather_gives_zeros_for_rows_held_elsewhere(dtype, count, width, grain):
    table, indices = sample((10, width), dtype), np.r_[-7, np.random.default_rng(0).integers(-30, 30, count - 1)]
    inputs = [rows(dtype, table.shape, grain, 1), block("i32", (count,))]
    spec = specialise(
        "gather", [rows(dtype, (count, width), grain)], inputs, [(count, width), table.shape, (count,)], size=30
    )
    whole = np.r_[np.zeros((15, width)), table, np.zeros((5, width))]
    np.testing.assert_array_equal(checked(spec, [table, indices], [15]).results[0], whole[indices])
    for bad in (30, -31):
        with pytest.raises(TileFault, match=f"index {bad} is out of range for an axis of size 30"):
            run(spec, [table, np.r_[indices[:-1], bad]], [15])


def normalised(x, centred):
    x = x - x.mean(axis=-1, keepdims=True) if centred else x
    return x / np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize(("shape", "grain"), SHAPES[:4])
@pytest.mark.parametrize(("dtype", "centred", "residual"), [("f16", 1, 0), ("f16", 0, 1), ("f32", 1, 1)])
def test_norms_keep_their_digits_under_a_large_mean(dtype, centred, residual, shape, grain):
    xs, thin = [sample(shape, dtype, seed, mean=150) for seed in range(1 + residual)], (1, shape[1])
    scale, bias = sample(thin, dtype, 2), sample(thin, dtype, 3)
    each, params = rows(dtype, shape, grain, 1), {"residual": 1} if residual else {}
    inputs, arrays = [each] * len(xs) + [rows(dtype, thin, grain)] * 2, [*xs, scale, bias]
    spec = specialise("norm", [each], inputs, [shape, *map(np.shape, arrays)], epsilon=1e-5, centred=centred, **params)
    x = numbers.decode(numbers.encode(sum(xs), dtype), dtype).astype(np.float64)
    assert_close(checked(spec, arrays, in_place=True).results[0], normalised(x, centred) * scale + bias, dtype, 1e-4)


@pytest.mark.parametrize(("dtype", "centred", "height"), [("f16", 1, 1), ("f32", 0, 7)])
def test_a_norm_over_several_tiles(dtype, centred, height):
    x, params = sample((height, 1000), dtype, mean=2), {"epsilon": 1e-5, "centred": centred}
    parts, each, statistics = np.split(x, [600], axis=1), rows(dtype, (height, 600), 4), rows("f32", (height, 4), 4)
    specs = [specialise("norm_statistics", [statistics], [each], [(height, 4), part.shape], **params) for part in parts]
    found = np.hstack([checked(spec, [part]).results[0] for spec, part in zip(specs, parts, strict=True)])
    inputs, arrays = (
        [each, rows("f32", found.shape, 4), rows(dtype, (1, 600), 4)],
        [parts[1], found, np.full((1, 400), 2)],
    )
    spec = specialise("norm_apply", [each], inputs, [parts[1].shape, *map(np.shape, arrays)], **params)
    assert_close(checked(spec, arrays).results[0], 2 * normalised(x, centred)[:, 600:], dtype)


def exponentials(x, dtype, weights, scale, mask=None, origins=(), **params):
    rank, grains = x.ndim, (*[1] * (x.ndim - 1), 32 if weights == "f8" else 16)
    out = block(weights, x.shape, left_order(rank, grains[-1]), grains, scale=-7 if weights == "f8" else 0)
    arrays, thin = [x] if mask is None else [x, mask], (*x.shape[:-1], 2)
    inputs = [block(dtype, each.shape, left_order(rank, 16), grains) for each in arrays]
    used = [x.shape, thin, *map(np.shape, arrays)]
    spec = specialise("softmax", [out, rows("f32", thin, 2)], inputs, used, scale=scale, **params)
    ran = checked(spec, arrays, origins, in_place=True)
    assert not ran.padded[0][..., x.shape[-1] :].any()
    np.testing.assert_allclose(ran.results[1], model(spec, arrays, origins)[1], rtol=0.01, atol=0.01)
    return ran.results


def assert_softmax(results, scores, weights):
    (found, statistics), largest = results, np.maximum(scores.max(axis=-1, keepdims=True), np.finfo(np.float32).min)
    expected, error = np.exp(scores - largest), {"f8": 0.07, "f16": 0.01, "f32": 2e-6}[weights]
    np.testing.assert_allclose(found, expected, rtol=error, atol=error / 500)
    np.testing.assert_allclose(
        statistics,
        np.concatenate([largest, expected.sum(-1, keepdims=True)], -1),
        rtol=min(error, 0.003),
        atol=error / 5,
    )


@pytest.mark.parametrize(
    ("dtype", "weights", "shape"),
    [("f16", "f16", (8, 729)), ("f16", "f16", (2, 3, 5)), ("f16", "f8", (7, 200)), ("f32", "f32", (7, 40))],
)
def test_softmax(dtype, weights, shape):
    x = sample(shape, dtype, spread=8)
    assert_softmax(exponentials(x, dtype, weights, 0.125), x * 0.125, weights)


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_masked_and_causal_softmax(dtype):
    x, mask = sample((2, 7, 37), dtype, spread=8), np.zeros((1, 7, 37))
    mask[0, :, ::3], mask[0, 3], mask[0, 4], mask[0, 5, 1::3] = -INF, -INF, -1024, -9984
    results = exponentials(x, dtype, dtype, 0.125, mask, [20], causal=21)
    scores = np.where(np.arange(37) + 21 <= 20 + np.arange(7)[:, None], x * 0.125 + mask, -INF)
    assert_softmax(results, scores, "f16")


def test_a_saturated_mask_swallows_the_scores_but_minus_infinity_stays_out():
    x, mask = sample((2, 20), "f16"), np.full((2, 20), -65504.0)
    mask[:, 9:], mask[1, 0] = -INF, 0
    expected = [np.arange(20) < 9, np.arange(20) == 0]
    np.testing.assert_array_equal(exponentials(x, "f16", "f16", 0.5, mask)[0], expected)
    np.testing.assert_array_equal(exponentials(mask, "f16", "f16", 1.0)[0], expected)
    assert not exponentials(np.full((2, 20), -INF), "f16", "f16", 1.0)[0].any()


@pytest.mark.parametrize(
    ("dtype", "order"), [("f16", left_order(3, 16)), ("f32", output_order(3)), ("f16", row_major(3))]
)
@pytest.mark.parametrize(("first", "last"), [(1, 1), (1, 0), (0, 0), (0, 1)])
def test_merging_blocks_of_keys(dtype, order, first, last):
    shape, thin = (2, 5, 23), (2, 5, 2)
    product, state, statistics = block(dtype, shape, order), block("f32", shape, order), rows("f32", thin, 2)
    arrays = [
        sample(shape, dtype),
        np.abs(sample(thin, "f32", 1)) + 1,
        sample(shape, "f32", 2),
        np.abs(sample(thin, "f32", 3)) + 1,
    ]
    arrays, results = arrays[: 2 if first else 4], [product] if last else [state, statistics]
    inputs, used = [product, statistics, state, statistics][: len(arrays)], [shape, thin][: len(results)]
    ran = checked(specialise("merge", results, inputs, [*used, *map(np.shape, arrays)]), arrays, in_place=True)
    highest = np.max([each[..., :1] for each in arrays[1::2]], axis=0)
    factors = [np.exp(each[..., :1] - highest) for each in arrays[1::2]]
    sums, total = (sum(map(np.multiply, factors, parts)) for parts in (arrays[::2], [x[..., 1:] for x in arrays[1::2]]))
    assert_close(ran.results[0], sums / total if last else sums, results[0].dtype)
    if not last:
        assert_close(ran.results[1], np.concatenate([highest, total], axis=-1), "f32")


@pytest.mark.parametrize("height", [2, 3, 8, 9, 15])
def test_teams_of_workers_share_spare_rows(height):
    def norm(height):
        x, each = sample((height, 768), "f16"), rows("f16", (height, 768), 4)
        inputs, used = [each, rows("f16", (1, 768), 4)], [x.shape, x.shape, (1, 768)]
        ran = checked(specialise("norm", [each], inputs, used, epsilon=1e-5, centred=1), [x, np.ones((1, 768))])
        assert_close(ran.results[0], normalised(x, True), "f16")
        return ran.cycles

    assert norm(height) < 0.95 * norm(numbers.round_up(height, 6))
