from collections import Counter

import pytest
from onnx_fuzz.harness import RECOVERED, check, difference, expected_of, fuzzed


def test_fuzzed_graphs_match_onnxruntime_after_the_graph_passes():
    tally = Counter()
    assert not [wrong for seed in range(300) if (wrong := check(seed, tally))]
    assert all(tally[name] for name in RECOVERED)
    assert sum(count for key, count in tally.items() if key.startswith("missed")) <= 1


@pytest.mark.parametrize("seed", range(300, 312))
def test_a_fuzzed_graph_matches_onnxruntime_on_tiles(seed):
    assert check(seed, Counter(), simulate=True) is None


def test_one_element_that_is_slightly_wrong_is_noticed():
    _, model, inputs, _ = fuzzed(0)
    expected = expected_of(model, inputs)
    outputs = {name: array.copy() for name, array in expected.items()}
    assert difference(outputs, expected, "f32") is None
    next(iter(outputs.values())).flat[-1] += 0.01
    assert difference(outputs, expected, "f32")
