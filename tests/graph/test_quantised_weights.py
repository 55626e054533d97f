import numpy as np
import pytest

import ipu

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("bits", "width", "groups"), [(8, 64, 1), (8, 13, 1), (4, 64, 4), (4, 24, 2)])
def test_quantised_weights_rest_as_words_and_widen_on_the_tiles(bits, width, groups):
    codes, zero = RANDOM.integers(1 << bits, size=(6, width)), RANDOM.integers(1 << bits, size=(6, groups))
    scale = RANDOM.random((6, groups), np.float32)
    expected = (codes - zero.repeat(width // groups, 1)) * scale.repeat(width // groups, 1)
    g = ipu.Graph()
    g.output("y", g.input("x", (1,), "f32") * g.quantised("w", codes, scale, zero, bits))
    assert g.weights.load("w").nbytes == 6 * 4 * -(-width * bits // 32)
    for outputs in (g.evaluate(x=np.ones(1)), ipu.compile(g, tiles=4, effort=0).run(x=np.ones(1)).outputs):
        np.testing.assert_allclose(outputs["y"], expected, rtol=1e-6)


def test_codes_must_fit_their_width():
    with pytest.raises(ipu.IpuError, match="fit in 8 or 4 bits"):
        ipu.Graph().quantised("w", np.full((2, 8), 16), 1.0, 0, 4)
