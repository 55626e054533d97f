"""A pointwise op joins whichever kernel beside it has an outline, and changes no bit by that."""

import json

import numpy as np
import pytest

import ipu
from ipu_dialects.graph.inputs import seeded_inputs

CASES = {
    "before a sum": (lambda g, x, y: g.reduce("sum", x * y, [1]), "reduce"),
    "before a norm": (lambda g, x, y: g.rms_norm(g.relu(x), g.seeded("w", (96,), x.dtype, seed=1)), "norm"),
    "after a norm": (lambda g, x, y: y - g.layer_norm(x, g.seeded("w", (96,), x.dtype, seed=1)), "norm"),
    "after a scan": (lambda g, x, y: g.cumsum(x, 1) * y, "scan"),
    "on both sides": (lambda g, x, y: y - g.rms_norm(g.relu(x), g.seeded("w", (96,), x.dtype, seed=1)), "fused"),
}


def fused_kernels(executable):
    specs = [json.loads(entry.specialisation) for entry in executable.package.kernels]
    return [params["kernel"] for name, _, _, params, _ in specs if name == "fused"]


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("name", CASES)
def test_it_fuses_and_gives_the_bits_of_the_separate_kernels(name, dtype):
    build, inner = CASES[name]
    g = ipu.Graph()
    g.output("z", build(g, g.input("x", (7, 96), dtype), g.input("y", (7, 96), dtype)))
    inputs, (together, apart) = seeded_inputs(g.module), (ipu.compile(g, tiles=1, fuse=on) for on in (True, False))
    assert (fused_kernels(together), fused_kernels(apart)) == ([inner], [])
    ours, theirs = together.run(inputs), apart.run(inputs)
    assert ours.cycles < theirs.cycles and ours.estimated_share == 0
    np.testing.assert_array_equal(ours.outputs["z"], theirs.outputs["z"])
    for outputs in (ours.outputs, together.using("models").run(inputs).outputs):
        np.testing.assert_allclose(outputs["z"], g.evaluate(**inputs)["z"], rtol=1e-2, atol=2e-2)
