"""Each wrong result that must fail, beside right ones that must pass."""

import numpy as np
import pytest

from ipu import Graph
from ipu.checking.comparison import Tolerance, compare, compare_array
from ipu.checking.ties import near_ties
from ipu_dialects.settings import resolve

NOISE = {"f32": 1e-6, "f16": 3e-3, "f8": 0.08}
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((2000, 32))
LOGITS = RANDOM.standard_normal((16, 500)) - RANDOM.uniform(5, 30, (16, 1))


def verdict(actual, expected, precision="f16"):
    return compare_array("y", np.array(actual), np.array(expected), *Tolerance.of(resolve().target, precision))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("actual", "expected", "failure"),
    [
        ([0.0, 0], [0.0, 0], None),
        ([3, 4, np.nan, np.inf], [3, 4, np.nan, np.inf], None),
        ([3, -65504, -np.inf, -1e9, -64992], [3, -np.inf, -1e9, -3e38, -65001], None),
        ([3, 4, 7], [3, 4, np.nan], "in the reference only"),
        ([3, 65504], [3, np.inf], "in the reference only"),
        ([3, -np.inf], [3, np.inf], "in the reference only"),
        ([3, np.nan], [3, -np.inf], "in the reference only"),
        ([3, -1e4], [3, -1e9], "in the reference only"),
        ([3, np.inf], [3.0, 4], "should be finite"),
        ([3.3, 4.4], [3.0, 4], "norm"),
        ([4.0, 3], [3.0, 4], "cosine 0.96"),
        ([0.0, 0], [3.0, 4], "norm"),
        ([[3, 4]], [3, 4], "shape"),
        (np.arange(1001, 2001), np.arange(1000, 2000), "1000 of 1000 values that differ"),
        (np.arange(10_000) > 0, np.ones(10_000, bool), "element [0]"),
    ],
)
def test_each_rule(actual, expected, failure):
    failures = verdict(actual, expected).failures
    assert not failures if failure is None else failure in failures[0]


@pytest.mark.parametrize("precision", NOISE)
def test_mistakes_that_leave_a_high_cosine_fail(precision):
    assert "row [77]" in verdict(changed(TABLE, 77, 0), TABLE, precision).failures[0] or precision == "f32"
    assert verdict(changed(TABLE, 77, TABLE[78])[..., None], TABLE[..., None], precision).failures
    assert verdict(RANDOM.permuted(LOGITS, axis=1), LOGITS, precision).failures
    assert verdict(RANDOM.permutation(TABLE[:, 0] + 30), TABLE[:, 0] + 30, precision).failures
    for fill in (-np.inf, -1e9, -1e4, 1e4, 1e30):
        expected = changed(TABLE[:8], (..., 5), fill)
        assert not verdict(expected, expected, precision).failures
        assert verdict(changed(TABLE[8:16], (..., 5), fill), expected, precision).failures


@pytest.mark.parametrize("precision", NOISE)
@pytest.mark.parametrize("shape", [(20_000,), (20_000, 1), (10_000, 2), (2500, 8), (3, 5, 700)])
def test_right_results_pass(precision, shape):
    random = np.random.default_rng(1)
    x, uneven = random.standard_normal(shape), random.uniform(0.01, 3, (*shape[:-1], 1))
    noisy = x + NOISE[precision] * random.standard_normal(shape)
    for function in (np.tanh, lambda x: np.maximum(x - 0.5, 0), lambda x: x * uneven, lambda x: 1 + x / 100):
        assert not verdict(function(noisy), function(x), precision).failures


def test_the_worst_element_and_the_arg_max_are_reported():
    found = verdict([[1.0, 2], [4, 3], [5, 6], [7, 8]], [[1.0, 2], [3, 3.5], [5, 6], [7, 8]])
    assert (found.worst, found.argmax_agreement, found.max_abs_error) == (([1, 0], 4, 3), 0.75, 1)


def test_only_a_near_tie_excuses_an_integer():
    g = Graph()
    x = g.input("x", (4, 3), "f32")
    logits = x @ g.parameter("w", np.eye(3))
    found = g.compare("eq", logits, g.reduce("max", logits, [1], keepdims=True))
    g.output("best", g.reduce("min", g.select(found, g.constant(np.arange(3)), 2), [1]))
    g.output("whole", g.cast(x, "i32"))
    inputs = {"x": np.array([[5, 0, 5.001], [1, 2, 0], [3, 1, 0], [0, 1, 2]], np.float32)}
    expected = g.evaluate(**inputs)

    def passes(precision, **outputs):
        ties = near_ties(g.module, g.weights, inputs, precision)
        return compare(expected | outputs, expected, 0.999, 0.05, precision, ties).passed

    assert passes("f16", best=np.array([0, 1, 0, 2]))
    assert not passes("f32", best=np.array([0, 1, 0, 2]))
    assert not passes("f16", best=np.array([1, 1, 0, 2]))
    assert not passes("f16", best=np.array([2, 0, 0, 2]))
    assert not passes("f16", whole=changed(expected["whole"], (0, 0), 4))
