"""Models that once gave a wrong number in silence. Each is held against onnxruntime, element by element."""

import json
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from graph_kit import census, optimised, run_as_typed
from onnx_fuzz.builder import Builder
from onnx_fuzz.harness import difference, expected_of, outputs_of

import ipu
from ipu.frontends.models import load_model
from ipu.frontends.onnx import folding, reference
from ipu_dialects import graph


def built(pattern, opset=18):
    b = Builder(0)
    b.opset = opset
    b.output(pattern(b))
    return b.model(), b.inputs


def missed(model, inputs, precision, simulate=False, **options):
    outputs = outputs_of(model, inputs, Counter(), simulate, precision=precision, **options)
    return difference(outputs, expected_of(model, inputs), precision)


def attend(b, q, k, v, mask=lambda scores: scores):
    return b("MatMul", b("Softmax", mask(b("MatMul", q, b("Transpose", k, perm=[0, 1, 3, 2])))), v)


def self_attention(b, mask):
    x = b.input(b.normal(1, 2, 5, 4))
    return attend(b, *(b.linear(x, 4, 4) for _ in "qkv"), mask)


def with_nan_key(b, visible):
    q, k, v = b.normal(3, 1, 2, 5, 4)
    k[..., -1, :] = np.nan
    return attend(b, *map(b.input, (q, k, v)), lambda scores: b("Where", visible, scores, -np.inf))


def large_scores(b):
    q, k = 4 * b.normal(2, 1, 1, 3, 64)
    q[..., 0], k[..., 0] = 300, 300  # Their product overflows f16 unless they are scaled first.
    return attend(b, b("Mul", b.input(q), 0.03125), b("Mul", b.input(k), 0.125 / 8), b.input(b.normal(1, 1, 3, 4)))


SOME_ROWS = np.tri(5, k=-2, dtype=bool)
FUSED = {
    "hidden rows": lambda b: self_attention(b, lambda s: b("Where", b.input(SOME_ROWS), s, -1e9)),
    "hidden rows, added": lambda b: self_attention(
        b, lambda s: b("Add", s, b("Where", b.input(SOME_ROWS), 0.0, -3e38))
    ),
    "every key hidden": lambda b: self_attention(b, lambda s: b("Where", b.input(np.zeros(5, bool)), s, -1e4)),
    "hidden NaN key": lambda b: with_nan_key(b, b.input(np.arange(5) < 4)),
    "NaN key in the future": lambda b: with_nan_key(b, np.tri(5, dtype=bool)),
    "scaled before the product": large_scores,
}
APART = {
    "small fill": lambda b: self_attention(b, lambda s: b("Where", b.input(SOME_ROWS), s, -1e4)),
    "NaN key that some see": lambda b: with_nan_key(b, b.input(np.tri(5, dtype=bool))),
}


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("name", FUSED | APART)
def test_attention_is_fused_only_where_that_changes_nothing(name, precision):
    model, inputs = built((FUSED | APART)[name])
    assert missed(model, inputs, precision) is None
    assert census(optimised(model, precision=precision))["attention"] == (name in FUSED)


def test_keys_that_are_cleared_still_share_their_heads():
    def pattern(b):
        k, v = (
            b("Reshape", b("Expand", b.input(b.normal(1, 2, 1, 5, 4)), [1, 2, 3, 5, 4]), [1, 6, 5, 4]) for _ in "kv"
        )
        return attend(b, b.input(b.normal(1, 6, 5, 4)), k, v, lambda s: b("Where", b.input(np.arange(5) > 1), s, -1e4))

    model, inputs = built(pattern)
    (op,) = [op for op in graph.graph_ops(optimised(model).module) if isinstance(op, graph.AttentionOp)]
    assert graph.shape_of(op.key) == (1, 2, 5, 4) and missed(model, inputs, "f32") is None


@pytest.mark.parametrize(
    ("half", "root", "found"), [(0.5, 1.41421, "f32 f16"), (0.5, 1.4140625, "f16"), (0.5004, 2**0.5, "")]
)
def test_gelu_may_be_off_only_by_what_the_precision_is(half, root, found):
    def pattern(b):
        x = b.input(b.normal(64, std=3))
        return b("Mul", b("Mul", x, half), b("Add", b("Erf", b("Div", x, root)), 1.0))

    model, inputs = built(pattern)
    for precision in ("f32", "f16"):
        assert census(optimised(model, precision=precision))["gelu"] == (precision in found)
        assert missed(model, inputs, precision) is None


def fourier_features(b):
    return b("Sin", b("MatMul", b.input(b.numbers.random((9, 2), np.float32)), b.normal(2, 8, std=200)))


def in_f16_and_back(b):
    return b("Cast", b("Cast", b.input(np.float32([1.0004, 2049, 1e-9, 1000.3])), to=10), to=1)


BY_RULE = {
    "ids": lambda b: b("Gather", b.normal(3000, 2), b("Cast", b.input(np.float32([2049, 2999, 7])), to=7)),
    "angles": fourier_features,
    "tiny weights": lambda b: b("Mul", b("MatMul", b.input(b.normal(4, 16)), b.normal(16, 8) * np.float32(1e-8)), 1e8),
    "log of softmax": lambda b: b("Log", b("Softmax", b.input(b.normal(4, 16, std=9)))),
    "large mean": lambda b: b("LayerNormalization", b.input(b.normal(4, 16) + np.float32(300.1)), b.normal(16)),
    "infinite bias": lambda b: b("Exp", b("Add", b.input(b.normal(4, 2)), np.float32([0, -np.inf]))),
    "pool": lambda b: b("Neg", b("MaxPool", b.input(b.normal(1, 2, 3, 3) - 9), kernel_shape=[2, 2], pads=[1] * 4)),
}


@pytest.mark.parametrize("name", BY_RULE)
def test_f16_keeps_in_f32_what_the_graph_shows(name):
    assert missed(*built(BY_RULE[name]), "f16", simulate=True) is None


def test_a_pool_stays_in_f16_though_its_fill_is_infinite():
    ops = graph.graph_ops(optimised(built(BY_RULE["pool"])[0]).module)
    assert {op.dtype for op in ops if op.results} <= {"f16", "i1"}


def test_a_graph_written_in_f16_takes_an_infinite_mask_as_an_input():
    g = ipu.Graph()
    g.output("y", g.softmax(g.input("x", (2, 3)) + g.input("mask", (3,)) * 2))
    outputs = ipu.compile(g, tiles=2, effort=0).run(x=np.ones((2, 3)), mask=[0, -np.inf, 0]).outputs
    assert outputs["y"].tolist() == [[0.5, 0, 0.5]] * 2


@pytest.mark.parametrize(("use", "first"), [("number", "f16"), ("index", "f32")])
def test_a_product_is_f32_before_an_index_and_not_before_a_quantised_activation(use, first):
    g = ipu.Graph()
    weights = g.seeded("w", (4, 4), "f32", seed=1)
    codes = g.cast(g.round(g.input("x", (4, 4), "f32") @ weights), "i32")
    g.output("y", (g.cast(codes, "f32") if use == "number" else g.gather(weights, codes)) @ weights)
    ops = graph.graph_ops(optimised(g, precision="f16").module)
    assert [op.dtype for op in ops if isinstance(op, graph.GemmOp)] == [first, "f16"]


def test_a_cast_to_f16_and_back_stays_at_f32():
    model, inputs = built(in_f16_and_back)
    (rounded,) = outputs_of(model, inputs, Counter(), simulate=True, precision="f32").values()
    assert rounded.tolist() == [1, 2048, 0, 1000.5]
    assert not census(optimised(model, precision="f16"))["cast"]


def growing_residual(b):
    x = b.input(b.normal(4, 16, std=30))
    h = b(
        "Add", x, b("MatMul", b("Relu", b("MatMul", b("Tanh", x), b.normal(16, 16, std=50))), b.normal(16, 16, std=90))
    )
    return b.linear(b("LayerNormalization", h, b.normal(16)), 16, 4)


def hidden_mean(b):
    shifted = b("Add", b.linear(b.input(b.normal(4, 16)), 16, 16), 700.0)
    return b.linear(b("LayerNormalization", b("Transpose", shifted), b.normal(4)), 4, 4)


def underflow(b):
    small = b("MatMul", b.input(b.normal(4, 16, std=1e-3)), b.normal(16, 16, std=3e-5 * 3))
    return b.linear(b("LayerNormalization", b("Mul", small, 0.1), b.normal(16), epsilon=1e-20), 16, 4)


@pytest.mark.parametrize("pattern", [growing_residual, hidden_mean, underflow])
def test_calibration_keeps_in_f32_what_only_data_shows(pattern, tmp_path):
    model, inputs = built(pattern)
    np.savez(path := str(tmp_path / "real.npz"), **inputs)
    assert missed(model, inputs, "f16")
    assert missed(model, inputs, "f16", simulate=True, calibrate=path) is None
    *_, last = (op for op in graph.graph_ops(optimised(model, calibrate=path).module) if isinstance(op, graph.GemmOp))
    assert last.dtype == "f16"


@pytest.mark.parametrize(
    ("make", "dtype", "value", "warning"),
    [
        (lambda g, x: x * x + x, "f16", 300, "overflow or NaN"),
        (lambda g, x: g.cast(x, "f16"), "f32", 1e5, "overflow or NaN"),
        (lambda g, x: g.cast(x, "i32"), "f32", 3e9, "overflow"),
        (lambda g, x: x * x / 7, "i32", 70_000, "overflow 32 bits"),
        (lambda g, x: g.reduce("sum", x, [0]), "i32", 2**30, "overflow 32 bits"),
        (lambda g, x: g.cumsum(x, 0), "i32", -(2**30), "overflow 32 bits"),
    ],
)
def test_an_overflow_a_clipping_cast_and_a_wrapped_integer_warn(make, dtype, value, warning):
    g = ipu.Graph()
    g.output("y", make(g, g.input("x", (5,), dtype)))
    executable = ipu.compile(g, tiles=2, effort=0)
    with pytest.warns(RuntimeWarning, match=warning):
        executable.run(x=np.full(5, value))
    with warnings.catch_warnings(action="error"):
        executable.run(x=np.full(5, 3))


def test_a_weight_that_f16_clips_warns(capsys):
    g = ipu.Graph()
    g.output("y", g.input("x", (2,)) * g.parameter("w", np.float32([1, 1e6]), "f16"))
    optimised(g)
    assert "weight 'w' reaches 1e+06" in capsys.readouterr().err


def huge_sum(b):
    steps = b("Range", 0.0, 17000.0, 1.0)
    return b("Add", steps, b("Unsqueeze", steps, [1]))


@pytest.mark.parametrize(
    "constant",
    [
        huge_sum,
        lambda b: b("Pad", np.float32([1]), [0, 2**40]),
        lambda b: b("Resize", np.ones((2, 2), "f4"), "", np.float32([1e5, 1e5])),
        lambda b: b("MatMul", *[b("Expand", 1.0, [8000, 8000])] * 2),
    ],
)
def test_a_huge_constant_is_refused_before_it_is_made(constant, monkeypatch):
    def run(session, feeds, sized):
        results = real(session, feeds, sized)
        assert results[0].size <= 8000 * 8000
        return results

    real = folding._run
    monkeypatch.setattr(folding, "_run", run)
    with pytest.raises(ipu.IpuError, match=r"limit of [\d,]+ (elements|multiplications) \(at 't\d'\)"):
        load_model(built(lambda b: b("Add", b.input(b.normal(1)), b("ReduceMax", constant(b), keepdims=0)))[0])


def test_a_huge_table_of_an_operator_is_refused_by_name():
    text = '<ir_version: 9, opset_import: ["" : 18]> g (float[n, n] x) => (y) { [corner] y = Trilu(x) }'
    with pytest.raises(ipu.IpuError, match=r"a table of 10,000,000,000 elements .* \(at 'corner'\)"):
        load_model(onnx.parser.parse_model(text), {"n": 100_000})


def test_the_reference_is_not_optimised_and_large_models_go_by_path(monkeypatch):
    def pattern(b):  # onnxruntime's optimiser takes this for a layer norm.
        x = b.linear(b.input(b.normal(20, 20)), 20, 20)
        centred = b("Sub", x, b.reduce("Mean", x, [-1], 0))
        root = b("Sqrt", b("Add", b.reduce("Mean", b("Pow", centred, 2.0), [-1], 0), 1e-5))
        return b("Add", b("Mul", b("Div", centred, root), b.normal(20)), b.normal(20))

    (model, inputs), opened, real = built(pattern, 17), [], reference.open_session
    monkeypatch.setattr(reference, "open_session", lambda model, options: opened.append(model) or real(model, options))
    for limit in (reference.MAX_INLINE_BYTES, 0):
        monkeypatch.setattr(reference, "MAX_INLINE_BYTES", limit)
        expected = load_model(model).reference(inputs)
        assert difference(run_as_typed(optimised(model, precision="f32"), inputs), expected, "f32") is None
    assert [type(model) for model in opened] == [bytes, str]


def test_an_error_of_the_reference_is_not_swallowed():
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 18]> g (double[2] x) => (int64[2] y) { y = Relu(x) }'
    )
    with pytest.raises(ipu.IpuError, match=r"onnxruntime, the reference, cannot run this model: .*int64"):
        load_model(model).reference({"x": np.ones(2)})


def test_the_shared_cases_of_wrong_numbers(shared):
    folder = shared / "cases"
    for name, case in json.loads((folder / "index.json").read_text()).items():
        inputs, expected = (dict(np.load(folder / f"{name}.{part}.npz")) for part in ("inputs", "outputs"))
        options = {"calibrate": str(folder / f"{name}.inputs.npz")} if case.get("calibrate") else {}
        for precision in case["precisions"] if case["kind"] == "numbers" else ():
            model = folder / f"{name}.onnx"
            outputs = outputs_of(model, inputs, Counter(), precision == "f16", precision=precision, **options)
            assert difference(outputs, expected, precision) is None, (name, precision)
