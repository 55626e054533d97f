"""The convolution's assembly and the pool's generated code on a tile, against the graph ops' numerics."""

import numpy as np
import pytest
from kernel_kit import assert_law, block, model, run, specialise

import ipu
from ipu.plugin import by, halos, panel_depth


def sliding(dtype, depth, counts, sizes, strides, dilations, channels):
    """Values for two images, the same with the axes of blocks, and their storage, which has room for three."""
    held = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(counts, sizes, strides, dilations, strict=True)]
    x = np.random.default_rng(0).integers(-3, 4, (2, *held, channels)).astype(np.float32)
    blocks = x.reshape(2, *[1] * len(held), *held, channels)
    spare = [1, *[0] * (blocks.ndim - 1)]
    return x, blocks, block(dtype, blocks.shape, halos.panel_order(blocks.ndim, depth), spare=spare)


def reference(build, x):
    g = ipu.Graph()
    g.output("y", build(g, g.input("x", x.shape, "f32")))
    return g.evaluate(x=x)["y"]


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize(
    ("counts", "sizes", "strides", "dilations", "panels", "groups"),
    [
        ((3,), (1,), (1,), (1,), 1, 1),
        ((500,), (2,), (1,), (3,), 1, 1),
        ((31,), (2,), (24,), (1,), 1, 1),
        ((7, 7), (3, 3), (1, 1), (1, 1), 2, 1),
        ((5, 4), (1, 1), (1, 1), (1, 1), 3, 1),
        ((2, 5), (2, 3), (3, 2), (2, 1), 2, 3),
        ((3, 10), (3, 8), (2, 2), (1, 1), 0.25, 1),
        ((2, 2, 5), (2, 1, 2), (1, 2, 1), (1, 1, 1), 0.5, 1),
    ],
)
def test_conv(dtype, counts, sizes, strides, dilations, panels, groups):
    """Small whole numbers, so that every sum is exact."""
    inputs, rank = int(panels * panel_depth(dtype)), len(counts) + 2
    depth = min(inputs, panel_depth(dtype))
    x, blocks, left = sliding(dtype, depth, counts, sizes, strides, dilations, groups * inputs)
    w = np.random.default_rng(1).integers(-2, 3, (32 * groups, *sizes, inputs)).astype(np.float32)
    expected = reference(lambda g, x: g.conv(x, w, strides=strides, dilations=dilations, groups=groups), x)
    out = block(dtype, expected.shape, halos.product_order(rank, dtype), spare=[1, *[0] * (rank - 1)])
    params = {"strides": by(*strides), "dilations": by(*dilations), "depth": depth} | (
        {"group": 32} if groups > 1 else {}
    )
    right = block(dtype, w.shape, halos.weight_order(rank, dtype, depth))
    spec = specialise("conv", [out], [left, right], [expected.shape, blocks.shape, w.shape], **params)
    ran = run(spec, [blocks, w])
    np.testing.assert_array_equal(ran.results[0], expected)
    np.testing.assert_array_equal(model(spec, [blocks, w])[0], expected)
    assert_law(ran)


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("kind", ["max", "sum"])
@pytest.mark.parametrize(
    ("counts", "sizes", "strides", "dilations"), [((3, 5), (3, 3), (2, 2), (1, 1)), ((1, 2), (4, 11), (1, 3), (2, 1))]
)
def test_pool(dtype, kind, counts, sizes, strides, dilations):
    x, blocks, held = sliding(dtype, panel_depth(dtype), counts, sizes, strides, dilations, 32)
    if kind == "max":
        x[0, :, :3], x[1, 0, 0, 5] = -np.inf, np.nan
    expected = reference(lambda g, x: g.pool(kind, x, sizes, strides=strides, dilations=dilations), x)
    out = block(dtype, expected.shape, halos.panel_order(4, panel_depth(dtype)), spare=[1, 0, 0, 0])
    params = {"sizes": by(*sizes), "strides": by(*strides), "dilations": by(*dilations), "function": kind}
    spec = specialise("pool", [out], [held], [expected.shape, blocks.shape], **params)
    ran = run(spec, [blocks])
    np.testing.assert_array_equal(ran.results[0], expected)
    np.testing.assert_array_equal(model(spec, [blocks])[0], expected)
    assert_law(ran)
