"""The values of weights, which are made whole or an entry at a time."""

import numpy as np
import pytest

from ipu_dialects.source import Iteration, Joined, Named, Seeded, Stacked, entries, evaluate
from ipu_dialects.weights import Weights, seeded
from ipu_target import numbers
from ipu_target.errors import IpuError
from ipu_target.view import View

ARRAYS = {name: seeded(seed, (3, 5)) for seed, name in enumerate("abc")}


def pile(places):
    """Each of the arrays at its place along a new first axis."""
    views = [View((3, 5)).reshape((1, 3, 5)).pad((at, 0, 0), (2 - at, 0, 0)) for at in places]
    return Joined("f32", (3, 3, 5), tuple(zip((Named("f32", (3, 5), name) for name in "abc"), views, strict=False)))


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        (Seeded("f32", (3, 4, 5), 7, 0.0, 1.0), seeded(7, (3, 4, 5))),
        (Seeded("f32", (3, 3, 5), 7, 0.0, 1.0), seeded(7, (3, 3, 5))),
        (pile([0, 1, 2]), np.stack([ARRAYS[name] for name in "abc"])),
        (pile([2, 0, 1]), np.stack([ARRAYS[name] for name in "bca"])),
        (pile([0, 1]), np.stack([ARRAYS["a"], ARRAYS["b"], np.zeros((3, 5))])),
    ],
)
def test_the_entries_of_a_stack_are_those_of_the_whole(stack, expected):
    looped = Stacked("f32", stack.shape, Iteration("f32", stack.shape[1:], stack))
    for source in (stack, looped):
        np.testing.assert_array_equal(evaluate(source, Weights(ARRAYS)), expected)
        np.testing.assert_array_equal(list(entries(source, Weights(ARRAYS))), expected)


def test_a_seeded_stack_above_the_limit_is_refused_at_its_first_entry():
    with pytest.raises(IpuError, match=r"\[1073741824, 4\] is above the limit"):
        next(entries(Seeded("f32", (1 << 30, 4), 7, 0.0, 1.0), Weights()))


def test_a_large_strided_array_converts_as_its_elements_do():
    halves = seeded(1, (300, 700)).astype(np.float16).T
    np.testing.assert_array_equal(numbers.decode(halves, "f16"), halves.astype(np.float32))
    np.testing.assert_array_equal(numbers.encode_f8(halves), numbers.encode_f8(halves.astype(np.float32)))
