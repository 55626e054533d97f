import math
import os
import random

import numpy as np
import pytest
from random_graphs import random_graph

from ipu import Graph, IpuError
from ipu_dialects import graph
from ipu_dialects.graph.inputs import read_arrays, seeded_inputs
from ipu_dialects.parsing import parse_module, print_module
from ipu_dialects.weights import Weights, seeded

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("generic", [False, True])
def test_text_round_trips(generic):
    for seed in range(40):
        module = random_graph(seed).module
        assert parse_module(print_module(module, generic)).is_structurally_equivalent(module)


def test_random_graphs_use_every_op():
    used = {op.name for seed in range(300) for op in graph.graph_ops(random_graph(seed).module)}
    # State and the ops of a decoder need programs and a cache around them, which tests/generation builds.
    decoding = {f"graph.{name}" for name in ("state", "assign", "program", "top_k", "project", "cached_attention")}
    assert {op.name for op in graph.DIALECT.operations} - used == {"graph.kernel_call", *decoding}


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("count", [1, 64, 65])
def test_constants_keep_their_bits(dtype, count):
    storage = np.dtype("<f2" if dtype == "f16" else "<f4")
    for special in (-np.inf, np.inf, np.nan, -0.0, np.finfo(storage).max, np.finfo(storage).smallest_subnormal):
        values = np.frombuffer(RANDOM.bytes(count * storage.itemsize), storage).copy()
        values[np.isnan(values)], values[0] = 0, special
        g = Graph()
        g.output("y", g.constant(values, dtype))
        assert next(graph.graph_ops(parse_module(str(g)))).array.tobytes() == values.tobytes()


def test_damaged_text_is_parsed_or_refused():
    chooser = random.Random(0)
    texts = [print_module(random_graph(seed).module, seed % 4 == 0) for seed in range(24)]
    pieces = ["", "0", "-1", "9" * 30, "1.0e999", ",", "[]", '""', "%x", "nan", "f32", "i1", "x", "}", "keepdims", "="]
    refused = 0
    for _ in range(rounds := int(os.environ.get("IPU_FUZZ_ROUNDS", 400))):
        text = chooser.choice(texts)
        at = chooser.randrange(len(text))
        try:
            module = parse_module(text[:at] + chooser.choice(pieces) + text[at + chooser.choice((0, 1, 1, 4)) :])
            parse_module(print_module(module))
        except IpuError:
            refused += 1
    assert 0 < refused < rounds


def test_attention_matches_a_loop_over_queries():
    q, k, v = (RANDOM.standard_normal(shape, np.float32) for shape in ((2, 4, 3, 5), (2, 2, 6, 5), (2, 2, 6, 7)))
    mask = RANDOM.standard_normal((2, 1, 1, 6), np.float32)
    mask[1, ..., 0] = -np.inf
    g = Graph()
    g.output("y", g.attention(g.constant(q), g.constant(k), g.constant(v), mask, scale=0.3, causal=True))
    expected = np.zeros((2, 4, 3, 7))
    for b, h, i in np.ndindex(2, 4, 3):
        weights = [math.exp(0.3 * q[b, h, i] @ k[b, h // 2, j] + mask[b, 0, 0, j]) for j in range(i + 1)]
        expected[b, h, i] = weights @ v[b, h // 2, : i + 1] / (sum(weights) or 1)
    np.testing.assert_allclose(g.evaluate()["y"], expected, atol=1e-5)
    assert not expected[1, :, 0].any()


def test_edges_of_the_numerics():
    g = Graph()
    x = np.linspace(-5, 5, 101, dtype=np.float32)
    g.output("erf", g.erf(g.constant(x)))
    g.output("half", g.cast(g.constant([1e9, -1e9, -np.inf], "f32"), "f16"))
    g.output("quotient", g.constant([7, -7, 7, -7]) / g.constant([2, 2, -2, -2]))
    g.output("whole", g.cast(g.constant([-1.9, 1.9, np.nan, 1e20], "f32"), "i32"))
    outputs = g.evaluate()
    np.testing.assert_allclose(outputs["erf"], [math.erf(value) for value in x], atol=3e-7)
    assert outputs["half"].tolist() == [65504, -65504, -np.inf]
    assert outputs["quotient"].tolist() == [3, -3, -3, 3]
    assert outputs["whole"].tolist() == [-1, 1, 0, 2**31 - 1]


def test_a_loop_steps_through_its_stack():
    x, stack = RANDOM.standard_normal((2, 4)), RANDOM.standard_normal((3, 4, 4))
    g = Graph()
    operands = [g.input("x", (2, 4), "f32")], [g.constant(0.5)], [g.parameter("w", stack)]
    g.output("y", g.repeat(3, lambda h, c, w: h @ w + c, *operands)[0])
    expected = ((x @ stack[0] + 0.5) @ stack[1] + 0.5) @ stack[2] + 0.5
    np.testing.assert_allclose(g.evaluate(x=x)["y"], expected, atol=1e-4)
    assert graph.total_flops(g.module) == 3 * 2 * 2 * 4 * 4


def test_an_index_out_of_range_is_an_error():
    g = Graph()
    g.output("y", g.gather(g.constant([1.0, 2.0, 3.0]), g.input("i", [2], "i32"), label="table"))
    assert g.evaluate(i=np.array([-3, 2]))["y"].tolist() == [1, 3]
    assert seeded_inputs(g.module)["i"].max() < 3
    with pytest.raises(IpuError, match=r"'table'.*index 3 is out of range"):
        g.evaluate(i=np.array([0, 3]))


def test_the_builder_refuses_mistakes():
    g = Graph()
    x = g.input("x", (4, 8))
    for mistake, message in (
        (lambda: x @ x, "inner sizes differ"),
        (lambda: g.input("x", (1,)), "already has"),
        (lambda: x + Graph().input("x", (8,)), "another graph"),
        (lambda: x + g.input("f", (8,), "f32"), "one element type"),
        (lambda: g.input("a", (2.5,)), "whole numbers"),
        (lambda: g.input("b", 4), "whole numbers"),
        (lambda: g.input("c", (4,), np.complex64), "element types"),
        (lambda: seeded(0, (2**20, 2**20)), "above the limit"),
        (lambda: x[4], "cannot index"),
        (lambda: g.gelu(x, fast=True), "unknown parameter"),
        (lambda: g.repeat(2, lambda h: h + x, [g.neg(x)]), "boundary of a repeat"),
    ):
        with pytest.raises(IpuError, match=message):
            mistake()


def test_an_array_takes_the_type_of_its_partner():
    g = Graph()
    assert (g.input("x", (4, 8), np.float16) @ g.parameter("w", np.ones((2, 8))).transpose() + 1).dtype == "f16"


def test_seeded_values_are_normal_and_fixed():
    values = seeded(7, (1000, 301), mean=2, std=3)
    assert abs(values.mean() - 2) < 0.02 and abs(values.std() - 3) < 0.02
    assert abs((np.abs(values - 2) < 3).mean() - 0.6827) < 0.005
    assert np.array_equal(seeded(7, (3, 301), 2, 3), values[:3])
    assert abs(np.corrcoef(values.ravel(), seeded(8, values.shape).ravel())[0, 1]) < 0.01


def test_weights_are_found_or_refused(tmp_path):
    import ml_dtypes

    path = tmp_path / "w.safetensors"
    Weights({"w": np.arange(6).reshape(2, 3).T.astype(ml_dtypes.bfloat16)}).save(path)
    assert Weights(path=path).load("w", (3, 2)).tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(IpuError, match="'v' is missing"):
        Weights(path=path).load("v")
    with pytest.raises(IpuError, match=r"has shape \[3, 2\]"):
        Weights(path=path).load("w", (2, 3))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(IpuError, match="cannot read safetensors"):
        Weights(path=path).load("w")


def test_array_files_as_people_save_them(tmp_path):
    array = np.asfortranarray(RANDOM.standard_normal((3, 4))).astype(">f8")
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", x=array)
    np.savez(tmp_path / "pickle.npz", x=np.array([{}]))
    for name in ("a.npy", "a.npz"):
        assert np.array_equal(read_arrays(tmp_path / name, ["x"])["x"], array)
    with pytest.raises(IpuError, match="expected numbers"):
        read_arrays(tmp_path / "pickle.npz")
    with pytest.raises(IpuError, match="save them by name"):
        read_arrays(tmp_path / "a.npy", ["x", "y"])


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_damaged_array_files_are_read_or_refused(tmp_path, name):
    path, chooser, refused = tmp_path / name, random.Random(0), 0
    (np.save if name == "a.npy" else np.savez_compressed)(path, np.arange(6.0).reshape(2, 3))
    data = path.read_bytes()
    for _ in range(int(os.environ.get("IPU_FUZZ_ROUNDS", 400))):
        damaged = bytearray(data)
        damaged[chooser.randrange(len(data))] = chooser.randrange(256)
        path.write_bytes(damaged[: chooser.choice((len(data), len(data), chooser.randrange(len(data))))])
        try:
            read_arrays(path)
        except IpuError:
            refused += 1
    assert refused
