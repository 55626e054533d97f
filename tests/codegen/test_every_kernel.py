"""The sample call of every built-in kernel: `ipu kernels` shows it, and its code gives what its numerics give."""

import os
import subprocess
import sys

import numpy as np
import pytest
from kernel_kit import assert_law, model, run

from ipu.commands.kernel_samples import sample
from ipu_device.kernels import declaration, kernels
from ipu_passes.codegen.description import describe
from ipu_target import numbers

BUILT_IN = [name for name, kernel in kernels().items() if type(kernel).__module__.startswith("ipu_device.")]


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_has_code_to_show(name):
    found = describe(sample(name, "f16", 64, {}), sample(name, "f16", 128, {}))
    assert "exitz" in found["code"]
    assert name in ("copy", "selftest") or found["turns_per_element"] > 0


def values_for(name, each, width, rng):
    if name == "attend" and each.dtype == "i32":
        return [width - 1]  # Its law is that of a full cache.
    if each.dtype == "i32" and name != "dequantise":
        return rng.integers(0, 2, each.extents)  # Indices and positions.
    if each.dtype in ("i32", "u8"):
        return rng.integers(0, 1 << (31 if each.dtype == "i32" else 8), each.extents)
    return numbers.decode(numbers.encode(rng.uniform(0.25, 1, each.extents), each.dtype), each.dtype)


@pytest.mark.parametrize("width", [8, 56])
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("copy", "selftest")])
def test_its_code_agrees_with_its_numerics(name, width):
    spec, rng = sample(name, "f16", width, {}), np.random.default_rng(0)
    arrays, kernel = [values_for(name, each, width, rng) for each in spec.inputs], declaration(spec)
    origins = [0] * len(kernel.origins(spec))
    assert_law(ran := run(spec, arrays, origins, in_place=kernel.updates))
    for found, expected in zip(
        ran.results[: 1 if name == "attend" else None], model(spec, arrays, origins), strict=False
    ):
        np.testing.assert_allclose(found, expected, rtol=4e-3, atol=4e-3)


def test_every_process_generates_the_same_code(tmp_path):
    """Sets of register names are walked in an order that depends on the process's hash seed."""
    script = "import ipu.cli\nfor name in 'softmax', 'norm', 'gelu': ipu.cli.main(['kernels', name])"
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env={**os.environ, "PYTHONHASHSEED": seed, "XDG_CACHE_HOME": str(tmp_path / seed)},
        )
        for seed in "12"
    }
    assert len(texts) == 1
    assert b"exitz" in texts.pop()
