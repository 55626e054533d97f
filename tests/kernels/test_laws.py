"""The laws of version 1 packages, against the points that the osmarks/ipu-stack project measured on a C600."""

from dataclasses import replace

import pytest

from ipu_device.kernels import declaration
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import as_params
from ipu_device.kernels.softmax import RANDOM_DATA_FACTOR, merge_cycles
from ipu_dialects.layout import Layout
from ipu_passes.cost.calls import KernelCall
from ipu_target.block import left_order, panel_depth, right_order


def cost(kernel, results, inputs, **params):
    spec = KernelCall(kernel, as_params(params), tuple(results), tuple(inputs)).largest
    return declaration(spec).released_cost(spec, spec.variants[0])


def rows(*shape, dtype="f16"):
    return Layout.of(dtype, shape)


def panels(*shape, dtype="f16"):
    return Layout.of(dtype, shape, order=left_order(2, panel_depth(dtype)))


def assert_measured(law, cycles, tolerance=0.0):
    assert not law.estimated
    assert law.cycles == pytest.approx(cycles, rel=tolerance)


@pytest.mark.parametrize(
    ("dtype", "memory", "r", "k", "c", "cycles"),
    [
        *(("f16", "interleaved", *p) for p in [(184, 288, 48, 48654), (182, 288, 48, 48180), (184, 288, 32, 32538)]),
        *(("f16", "interleaved", *p) for p in [(146, 576, 32, 53718), (120, 80, 272, 55344), (81, 80, 80, 12402)]),
        *(("f8", "interleaved", *p) for p in [(244, 128, 64, 18576), (82, 192, 160, 29508), (122, 160, 128, 26232)]),
        *(("f8", "interleaved", *p) for p in [(146, 96, 48, 7122), (57, 128, 80, 8124), (56, 128, 80, 8076)]),
        *(("f16", "standard", *p) for p in [(8, 80, 768, 54744), (7, 80, 768, 54312)]),
    ],
)
def test_gemm(dtype, memory, r, k, c, cycles):
    right = replace(Layout.of(dtype, (k, c), order=right_order(2, panel_depth(dtype))), memory=memory)
    assert_measured(cost("gemm", [panels(r, c)], [panels(r, k, dtype=dtype), right]), cycles, 0.023)


@pytest.mark.parametrize(
    ("n", "partials", "cycles"),
    [(8, 2, 360), (56, 2, 438), (1472, 2, 2700), (1472, 4, 3444), (2208, 4, 4974), (576, 15, 3090), (2208, 28, 18222)],
)
def test_reduce_add(n, partials, cycles):
    inputs = [rows(n), replace(rows(n), stack=partials - 1)]
    assert_measured(cost("pointwise", [rows(n)], inputs, expression="add_partials.f16($0, $1)"), cycles)


@pytest.mark.parametrize(("n", "cycles"), [(1152, 1368), (2152, 2124)])
def test_add(n, cycles):
    assert_measured(cost("pointwise", [rows(n)], [rows(n)] * 2, expression="add.f16($0, $1)"), cycles)


@pytest.mark.parametrize(
    ("n", "cycles"), [(2, 462), (14, 1182), (16, 792), (96, 792), (98, 942), (1408, 7260), (2208, 10956)]
)
def test_gelu(n, cycles):
    assert_measured(cost("pointwise", [rows(n)], [rows(n)], expression="gelu_tanh.f16($0)"), cycles)


@pytest.mark.parametrize(("r", "w", "cycles"), [(1, 16, 540), (1, 1408, 5760), (1, 2152, 8550), (3, 2152, 25206)])
def test_bias_gelu(r, w, cycles):
    law = cost("pointwise", [rows(r, w)], [rows(r, w), rows(1, w)], expression="gelu_tanh.f16(add.f16($0, $1))")
    assert_measured(law, cycles)


@pytest.mark.parametrize(
    ("r", "c", "cycles", "tolerance"), [(1, 8320, 4638, 0.03), (184, 96, 8172, 0.1), (65, 128, 4794, 0.175)]
)
def test_cast_to_f8(r, c, cycles, tolerance):
    law = cost("pointwise", [panels(r, c, dtype="f8")], [panels(r, c)], expression="cast.f8($0)")
    assert_measured(law, cycles, tolerance)


@pytest.mark.parametrize(
    ("r", "w", "whole", "added", "statistics", "apply"),
    [
        (1, 144, 2196, 2454, 1464, 1620),
        (1, 576, 4140, 4992, 2112, 2916),
        (1, 1152, 6732, 8376, 2976, 4644),
        (3, 1152, 19938, 24864, 8676, 12468),
    ],
)
def test_layer_norm(r, w, whole, added, statistics, apply):
    x, affine, moments = rows(r, w), [rows(1, w)] * 2, rows(r, 4, dtype="f32")
    params = {"epsilon": 1e-6, "centred": 1}
    assert_measured(cost("norm", [x], [x, *affine], **params), whole, 0.03)
    assert_measured(cost("norm", [x], [x, x, *affine], residual=1, **params), added, 0.03)
    assert_measured(cost("norm_statistics", [moments], [x], **params), statistics, 0.03)
    assert_measured(cost("norm_apply", [x], [x, moments, *affine], **params), apply, 0.03)


@pytest.mark.parametrize(
    ("r", "n", "padded", "cycles", "random_scores"),
    [
        *[(1, 64, 64, 1422, False), (7, 64, 64, 2640, False), (1, 65, 80, 1770, False), (7, 65, 80, 3330, False)],
        *[(1, 729, 768, 5190, False), (8, 64, 64, 3168, True), (8, 65, 80, 3774, True)],
        *[(7, 729, 768, 21456, True), (8, 729, 768, 22536, True)],
    ],
)
def test_softmax(r, n, padded, cycles, random_scores):
    scores = replace(panels(r, n), grains=(1, padded))
    law = cost("softmax", [scores, rows(r, 2, dtype="f32")], [scores], scale=1.0)
    # Several rows are always charged as random data, so constant scores come out dearer than they were timed.
    factor = RANDOM_DATA_FACTOR if r > 1 and not random_scores else 1
    assert_measured(law, cycles * factor, 0.05 if random_scores else 0.011)


@pytest.mark.parametrize(("first", "last", "cycles"), [(True, False, 2430), (False, False, 3378), (False, True, 3438)])
def test_merge(first, last, cycles):
    """The timed version spent 3 more bundles on each row."""
    assert merge_cycles(8, 72, first, last, to_f16=False) + 6 * 2 * 3 == cycles


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in ("add", "gelu_tanh", "add_partials")])
def test_an_estimated_function_is_never_cheaper_than_the_measured_add(name):
    arguments = ", ".join(f"${index}" for index in range(FUNCTIONS[name].arity))
    law = cost("pointwise", [rows(2304)], [rows(2304)] * FUNCTIONS[name].arity, expression=f"{name}.f16({arguments})")
    assert law.estimated
    assert law.cycles >= 504 + 18 * 2304 // 24
