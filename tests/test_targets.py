import dataclasses
import tomllib

import numpy as np
import pytest

from ipu.graph import Graph
from ipu_dialects import graph
from ipu_passes.legalise.decompositions import DECOMPOSITIONS, decompose
from ipu_passes.legalise.support import OP_CLASSES, group_classes, group_misfit, misfit
from ipu_target.description import BUILT_IN, FUSED_CLASSES, load_target, parse_target, target_names
from ipu_target.errors import IpuError

GENERIC = (BUILT_IN / "generic.toml").read_text()


@pytest.mark.parametrize("name", target_names())
def test_every_target_answers_for_every_class(name):
    assert set(tomllib.loads((BUILT_IN / f"{name}.toml").read_text())["support"]) == set(FUSED_CLASSES)
    assert all(figure.note for figure in load_target(name).figures)


@pytest.mark.parametrize(
    ("name", "format", "tflops"),
    [
        ("ipu21", "f16", 282.6),
        ("ipu21", "f8", 565.2),
        ("gc200", "f16", 250),
        ("rdu", "bf16", 638),
        ("cuda", "f8", 1979),
    ],
)
def test_peaks_match_the_published_ones(name, format, tflops):
    assert load_target(name).peak_flops(format) / 1e12 == pytest.approx(tflops, rel=0.005)


def test_activations_follow_the_matrix_unit():
    assert [load_target(name).activation for name in ("tensix", "ipu21", "generic")] == ["bf16", "f16", "f32"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version 2 is not supported"),
        ('soft_cap = "decompose"', "", "must also give soft_cap"),
        ('soft_cap = "decompose"', 'soft_cap = "refuse"', "refuse: REASON"),
        ("soft_cap", "softcap", "did you mean 'soft_cap'"),
        ("value = 256,", "value = 0,", "tiles must be a positive whole number"),
        ("value = 256, modelled", "value = 256, guess", "write tiles as"),
        ("value = [32]", "value = [32, 64]", "one entry for each of the formats"),
        ('backend = "none"', 'backend = "gpu"', "backend must be"),
    ],
)
def test_a_bad_description_is_refused(old, new, message):
    with pytest.raises(IpuError, match=message):
        parse_target(GENERIC.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "my chïp.toml"
    path.write_bytes(GENERIC.replace(" = ", "\t=\t").replace("\n", "\r\n").rstrip().encode(encoding))
    assert load_target(path) == load_target("generic")


def attention(g, x, **parameters):
    q, k, v = x(2, 6, 5, 4), x(2, 2, 7, 4), x(2, 2, 7, 3)
    mask = np.where(np.arange(35).reshape(5, 7) % 4 == 1, -np.inf, 0.5)
    mask[2] = -np.inf
    return g.attention(q, k, v, mask, **parameters)


def cached_attention(g, x, result):
    q, k, v, cache = x(3, 6, 4), x(3, 2, 4), x(3, 2, 4), x(2, 2, 9, 4)
    return g.cached_attention(q, k, v, cache, g.constant([5]), x(3, 4))[result]


FUSED = {
    "gated projection": lambda g, x: g.project(x(3, 7), x(2, 5, 7), x(7), x(2, 5), x(3, 5), activation="silu"),
    "plain projection": lambda g, x: g.project(x(3, 7), x(5, 7), activation="gelu_erf", wide=True),
    "cached attention": lambda g, x: cached_attention(g, x, 0),
    "cache": lambda g, x: cached_attention(g, x, 1),
    "gelu": lambda g, x: g.gelu(x(3, 7) * 300.0),
    "exact gelu": lambda g, x: g.gelu(x(3, 7), exact=True),
    "layer norm": lambda g, x: g.layer_norm(x(3, 7) * 5000.0 + 3.0, x(7), x(7), 1e-12),
    "rms norm": lambda g, x: g.rms_norm(x(3, 7), x(7), epsilon=0.1),
    "softmax": lambda g, x: g.softmax(x(3, 7) * 50.0 + np.array([0, 0, -np.inf, 0, 0, 0, 1]), 0),
    "attention": attention,
    "causal attention": lambda g, x: attention(g, x, causal=True, scale=0.9),
    "dequantise": lambda g, x: g.dequantise(g.constant([[0x1234ABCD, -77]]), x(1, 2), x(1, 1), 4),
    "deep gemm": lambda g, x: g.gemm(x(2, 9, 3), x(5, 9), transpose_lhs=True, transpose_rhs=True),
}


def fused_graph(case, dtype):
    g, random = Graph(), np.random.default_rng(1)
    g.output("y", y := FUSED[case](g, lambda *shape: g.constant(random.standard_normal(shape), dtype)))
    return g, y.value.owner


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("case", FUSED)
def test_a_decomposition_equals_its_op(case, dtype):
    g, op = fused_graph(case, dtype)
    whole, (parts, results) = g.evaluate()["y"], decompose(op)
    op.parent.insert_ops_before(parts, op)
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    g.module.verify()
    tolerance = load_target("ipu21" if dtype == "f16" else "generic").fused_tolerance
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(g.evaluate()["y"], whole, rtol=0, atol=tolerance * np.abs(whole).max())


def test_every_fused_op_has_a_tested_decomposition():
    assert set(OP_CLASSES) <= set(DECOMPOSITIONS) == {type(fused_graph(case, "f32")[1]) for case in FUSED}


def test_one_op_is_judged_by_its_types_its_sum_and_its_operands():
    g = Graph()
    x, deep = g.input("x", (8, 8)), g.input("deep", (1, 40_000))
    ipu21, gc200, tensix = map(load_target, ("ipu21", "gc200", "tensix"))
    cases = [
        (g.gemm(x, x, lhs_scale=0, rhs_scale=0), ipu21, gc200, "cannot read f8"),
        (g.gemm(deep, deep, transpose_rhs=True), tensix, ipu21, "holds a sum of 32,768 products"),
        (g.softmax(x.transpose()), ipu21, tensix, "cannot read through 'graph.transpose'"),
        (
            g.cast(x, "f32") @ g.cast(x, "f32"),
            tensix,
            dataclasses.replace(ipu21, formats=("f16",)),
            "no format for f32",
        ),
    ]
    for tensor, fits, refuses, reason in cases:
        assert misfit(tensor.value.owner, fits) is None
        assert reason in misfit(tensor.value.owner, refuses)


def group(build):
    g = Graph()
    g.output("y", build(g, g.input("a", (8, 8)), g.input("b", (8,))))
    return [op for op in graph.graph_ops(g.module) if op.operands and op.results]


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("pointwise_region", lambda g, a, b: g.exp(a - b)),
        ("add_norm", lambda g, a, b: g.layer_norm(a + a, b)),
        ("bias_gelu", lambda g, a, b: g.gelu(a + b)),
        ("merged_qkv", lambda g, a, b: g.concat([a @ a, a @ a])),
        ("gated_activation", lambda g, a, b: g.sigmoid(a) * b),
        ("soft_cap", lambda g, a, b: g.tanh(a / 30.0) * 30.0),
    ],
)
def test_a_group_is_fused_only_where_its_class_is_native(name, build):
    ops = group(build)
    assert group_classes(ops) - {"pointwise_region"} == {name} - {"pointwise_region"}
    assert group_misfit(ops, load_target("ipu21")) is None
    declining = parse_target(
        (BUILT_IN / "ipu21.toml").read_text().replace(f'{name} = "native"', f'{name} = "decompose"')
    )
    assert name in group_misfit(ops, declining)


def test_a_value_inside_a_pointwise_region_is_read_once():
    ops = group(lambda g, a, b: g.exp(t := a - b) + t)
    assert "read once" in group_misfit(ops, load_target("ipu21"))
    assert group_misfit(ops[1:], load_target("ipu21")) is None
