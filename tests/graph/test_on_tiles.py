import numpy as np
import pytest
from random_graphs import check_on_tiles

import ipu


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_matches_the_reference(seed):
    check_on_tiles(seed)


def test_a_graph_far_too_large_is_refused_without_being_calibrated():
    with pytest.raises(ipu.IpuError, match="needs at least"):
        ipu.compile("example:gemm", dims=dict.fromkeys("mkn", 500_000), precision="f8")


@pytest.mark.parametrize(("scale", "size"), [(-20, 1e-4), (18, 6e4)])
def test_f8_scales_whose_sum_the_amp_cannot_hold_still_give_code(scale, size):
    """Tiny operands have products that round to 0. Huge ones are in different columns, and never meet."""
    g, (x, w) = ipu.Graph(), np.zeros((2, 32, 32), np.float32)
    x[:, 0], w[1] = size, size
    g.output("y", g.gemm(g.input("x", x.shape, "f16"), g.parameter("w", w), lhs_scale=scale, rhs_scale=scale))
    executable = ipu.compile(g, tiles=1, effort=0, precision="f8")
    assert executable.figures["estimated_share"] == 0
    assert any('"f8"' in kernel.specialisation for kernel in executable.package.kernels)
    np.testing.assert_array_equal(executable.run({"x": x}).outputs["y"], 0)


@pytest.mark.parametrize("seeded", [False, True])
def test_a_scale_folded_into_the_query_weights_changes_nothing(seeded):
    g, rng = ipu.Graph(), np.random.default_rng(0)
    x = g.input("x", (1, 2, 12, 16), "f32")
    weights = g.seeded("w", (16, 16), "f32", seed=1) if seeded else g.parameter("w", rng.normal(size=(16, 16)))
    g.output("y", g.attention((x @ weights + g.constant(rng.normal(size=16), "f32")) * 0.25, x, x, scale=1.0))
    inputs = {"x": rng.normal(size=(1, 2, 12, 16))}
    found = ipu.compile(g, tiles=2, effort=0, precision="f32").run(inputs).outputs["y"]
    np.testing.assert_allclose(found, g.evaluate(**inputs)["y"], atol=1e-4)
