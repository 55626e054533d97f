import itertools
import math

import numpy as np
import pytest
from graph_kit import assert_matches, census, optimised, run_as_typed
from random_graphs import assert_close, options_for, random_graph

from ipu import Graph, IpuError
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.parsing import parse_module, print_module

SMALL = {"tokens": 9, "width": 40, "hidden": 56, "heads": 2, "head_dim": 20, "layers": 2, "batch": 2}


def same_after_passes(g, **options):
    model, inputs = optimised(g, **options), seeded_inputs(g.module)
    assert_close(graph.evaluate(model.module, inputs, model.weights), g.evaluate(**inputs), "f32")
    return model


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_passes_keep_the_meaning_of_random_graphs(first):
    for seed in range(first, first + 50):
        g, precision = random_graph(seed, "f32"), options_for(seed)["precision"]
        model, inputs = optimised(g, precision=precision), seeded_inputs(g.module)
        assert_close(run_as_typed(model, inputs), g.evaluate(**inputs), precision)
        parse_module(print_module(model.module))


@pytest.mark.parametrize(("curve", "order"), list(itertools.product(range(4), itertools.permutations(range(3)))))
def test_gelu_is_found_in_every_spelling(curve, order):
    g = Graph()
    x, slope = g.input("x", (50,), "f32") * 2, math.sqrt(2 / math.pi)
    gate = (
        lambda: g.erf(x / math.sqrt(2)),
        lambda: g.erf(0.707107 * x),
        lambda: g.tanh(slope * (x + 0.044715 * x**3)),
        lambda: g.tanh(x * slope * (1 + 0.044715 * x * x)),
    )[curve]()
    a, b, c = ((x, 1 + gate, g.constant(0.5))[index] for index in order)
    g.output("y", a * b * c)
    assert census(same_after_passes(g)) == {"input": 1, "constant": 1, "mul": 1, "gelu": 1, "output": 1}


def test_a_near_miss_is_not_gelu():
    g = Graph()
    x = g.input("x", (50,), "f32")
    g.output("y", 0.5 * x * (1 + g.tanh(0.7978846 * (x + 0.05 * x**3))))
    assert not census(same_after_passes(g))["gelu"]


@pytest.mark.parametrize("batch", [(), (6,), (2, 3)])
@pytest.mark.parametrize("masking", ["add", "select", "both", "causal"])
def test_attention_is_found_with_its_mask(batch, masking):
    g = Graph()
    q, k, v = (g.input(name, (*batch, 5, 4), "f32") for name in "qkv")
    scores = g.gemm(q * 0.7, k, transpose_rhs=True)
    if masking in ("add", "both"):
        scores = (scores + g.input("bias", (5, 5), "f32")) * 0.5
    if masking in ("select", "both"):
        scores = g.select(~g.input("keep", (*batch, 1, 5), "i1"), -1e30, scores)
    if masking == "causal":
        scores = g.select(np.tri(5, dtype=bool), scores, -np.inf)
    g.output("y", g.softmax(scores) @ v)
    model = same_after_passes(g)
    (attention,) = [op for op in graph.graph_ops(model.module) if isinstance(op, graph.ProductOp)]
    assert attention.causal == (masking == "causal") == (attention.mask is None)


@pytest.mark.parametrize("name", ["siglip", "siglip-attention"])
def test_padding_and_merging_change_neither_outputs_nor_flops(name):
    from ipu.frontends.examples import EXAMPLES, build_example

    g = build_example(name, {key: size for key, size in SMALL.items() if key in EXAMPLES[name].dims})
    model = same_after_passes(g, precision="f32")
    ops = {op.label: op for op in graph.graph_ops(model.module)}
    assert ops["attention"].shape[-1] == 32 and ops["query+key+value"].shape[-1] == 3 * 2 * 32
    assert graph.total_flops(model.module) == graph.total_flops(g.module)


def layers(count, *, tap=None, lag=False):
    g = Graph()
    h = other = g.input("x", (3, 8), "f32")
    for index in range(count):
        w = g.seeded(f"w{index}", (8, 8), "f32", seed=index, std=0.3)
        h, other = g.tanh(h @ w * (index + 2)) + (other if lag else h), h
        if index == tap:
            g.output("tap", h)
    g.output("y", h)
    return g


def loop_counts(model):
    return [op.count for op in graph.graph_ops(model.module) if isinstance(op, graph.RepeatOp)]


def test_layers_roll_with_their_weights_and_constants():
    assert loop_counts(same_after_passes(layers(5))) == [5]


@pytest.mark.parametrize("tap", range(5))
def test_a_layer_whose_result_is_wanted_does_not_vanish_into_a_loop(tap):
    assert loop_counts(same_after_passes(layers(5, tap=tap))) == {0: [4], 3: [4], 4: [5]}.get(tap, [])


def test_layers_that_reach_further_back_stay_right():
    same_after_passes(layers(6, lag=True))


def test_independent_gemms_are_neither_rolled_nor_merged():
    g = Graph()
    x = g.input("x", (4, 4), "f32")
    for index in range(8):
        g.output(f"y{index}", g.relu(x @ g.seeded(f"w{index}", (4, 4), "f32", seed=index)))
    assert census(same_after_passes(g))["gemm"] == 8


RISKY = {
    "squares": lambda g, x: (x * 6000) * g.rsqrt(g.reduce("mean", (x * 6000) ** 2, [0], keepdims=True) + 1e-6),
    "epsilon": lambda g, x: g.relu(x - 1.5) / g.sqrt(g.reduce("max", g.relu(x - 1.5), [1], keepdims=True) + 1e-12),
    "mask": lambda g, x: g.softmax(x + (1 - g.cast(x > 0, "f32")) * -3.4e38),
    "softmax by hand": lambda g, x: g.exp(x * 8) / g.reduce("sum", g.exp(x * 8), [1], keepdims=True),
    "positions": lambda g, x: x * g.sin(g.cast(g.cast(x * 1024, "i32") + 70001, "f32")),
}


@pytest.mark.parametrize("name", RISKY)
def test_f16_keeps_the_range_that_a_plain_cast_loses(name):
    def build(dtype):
        g = Graph()
        g.output("y", RISKY[name](g, g.input("x", (16, 4), dtype)))
        return g

    g = build("f32")
    model, inputs = optimised(g, precision="f16"), seeded_inputs(g.module)
    assert_matches(run_as_typed(model, inputs), g.evaluate(**inputs), 0.9999)
    assert graph.inputs_of(model.module)["x"].dtype == ("f32" if name in ("positions", "mask") else "f16")


def test_a_wholly_masked_row_averages_its_values_in_f16_as_in_f32():
    g = Graph()
    q, keep = g.input("q", (1, 2, 4, 8), "f32"), g.input("keep", (4, 4), "i1")
    g.output("y", g.attention(q, q, q, g.select(keep, g.constant(0.0), -3.4e38)))
    inputs = seeded_inputs(g.module) | {"keep": np.tri(4, k=-2, dtype=bool)}
    assert_matches(run_as_typed(optimised(g, precision="f16"), inputs), g.evaluate(**inputs), 0.9999)


def gemms(model):
    return {op.label: op for op in graph.graph_ops(model.module) if isinstance(op, graph.GemmOp)}


def test_scales_cover_real_activations_in_every_iteration(tmp_path, capsys):
    g, random = Graph(), np.random.default_rng(0)
    stack = g.parameter("w", random.standard_normal((3, 64, 64)) / 2)
    g.output("y", g.repeat(3, lambda h, w: g.gemm(h, w, label="step"), [g.input("x", (8, 64))], stacked=[stack])[0])
    samples = 100 * random.standard_normal((2, 8, 64))
    np.savez(tmp_path / "real.npz", x=samples)
    model = optimised(g, precision="f8", calibrate=str(tmp_path / "real.npz"))
    assert "0.0000% of elements clipped" in capsys.readouterr().err
    assert_matches(run_as_typed(model, {"x": samples[1]}), g.evaluate(x=samples[1]), 0.995)
    blind = optimised(g, precision="f8")
    assert "random inputs" in capsys.readouterr().err
    assert gemms(blind)["step"].lhs_scale < gemms(model)["step"].lhs_scale


def test_clipping_is_reported_for_scales_that_were_written(tmp_path, capsys):
    g = Graph()
    g.output("y", g.gemm(g.input("x", (2, 2)), g.constant(np.eye(2), "f16"), lhs_scale=-4, rhs_scale=0))
    np.save(tmp_path / "x.npy", [[1, 2], [3, 16]])
    optimised(g, calibrate=str(tmp_path / "x.npy"))
    assert "12.5000% of elements clipped" in capsys.readouterr().err
    np.save(tmp_path / "x.npy", np.zeros((2, 3)))
    with pytest.raises(IpuError, match=r"expected one or more of \[2, 2\]"):
        optimised(g, calibrate=str(tmp_path / "x.npy"))


@pytest.mark.parametrize("harm", ["its own result", "the output"])
def test_a_gemm_that_f8_would_harm_stays_in_f16(tmp_path, harm):
    g, random = Graph(), np.random.default_rng(0)
    first, second = random.standard_normal((2, 64, 64)) / 8
    x = random.standard_normal((32, 64)) + 8
    if harm == "its own result":
        h = g.gemm(g.input("x", x.shape), g.parameter("first", first - first.mean(0)), label="first")
    else:
        h = g.gemm(g.input("x", x.shape), g.parameter("first", first), label="first") - 8 * first.sum(0)
    g.output("y", g.gemm(h, g.parameter("second", second), label="second"))
    np.savez(tmp_path / "x.npz", x=x)
    model = optimised(g, precision="f8", calibrate=str(tmp_path / "x.npz"))
    assert [label for label, op in gemms(model).items() if op.scales] == ["second"]
    pinned = optimised(g, precision="f8", calibrate=str(tmp_path / "x.npz"), pin=["first:precision=f8"])
    assert gemms(pinned)["first"].scales
