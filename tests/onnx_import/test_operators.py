"""Operators in the forms that the conformance cases leave out, against onnxruntime."""

import numpy as np
import pytest
from graph_kit import census
from onnx_kit import RANDOM, agrees, model_of, normal, whole

import ipu
from ipu.frontends.models import load_model
from ipu.frontends.onnx import selection
from ipu_dialects import graph


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(1, 2, 3, 4), (1, 2, 5, 4)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl,l->i", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("iji,k->kj", [(3, 2, 3), (4,)]),
        ("aB,Bc->", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("b...d,d -> ...b", [(2, 3, 4, 5), (5,)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_einsum(equation, shapes, dtype):
    inputs = {f"x{index}": (normal(*shape) * 9).astype(dtype) for index, shape in enumerate(shapes)}
    agrees(f'y = Einsum<equation = "{equation}">({", ".join(inputs)})', inputs)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_narrow_integers_wrap_after_every_step(dtype):
    nodes = """a = Add(x, z) \n b = Transpose(a) \n c = Mul(b, three) \n d = Sub(c, z) \n e = Div(d, three)
        f = BitwiseNot(e) \n y = Cast<to = 1>(f) \n big = Cast<to = 6>(x) \n wide = Mul(big, big)
        back = CastLike(wide, x) \n less = Less(d, z)"""
    inputs = {"x": whole(dtype, 6, 6), "z": whole(dtype, 6, 6)}
    agrees(nodes, inputs, outputs="y, wide, back, less", tiles=4 if dtype is np.int8 else None, three=dtype(3))


@pytest.mark.parametrize("rows", [4, 40])
def test_what_is_gathered_from_a_narrow_table_wraps(rows):
    nodes = "a = Gather(table, i) \n b = Add(a, a) \n y = Cast<to = 1>(b)"
    agrees(nodes, {"i": np.array([3, -1, 0])}, table=whole(np.int8, rows, 7))


def test_integer_products_are_exact_at_any_precision():
    inputs = {"a": whole(np.int32, 2, 3, 300), "b": whole(np.int32, 300, 5)}
    agrees("y = MatMul(a, b)", inputs, tiles=8, precision="f16")


@pytest.mark.parametrize("node", ["ReduceMean<axes = [1]>(x)", "ReduceProd<axes = [0]>(x)", "ReduceL2(x)", "Pow(x, n)"])
def test_integer_reductions_and_powers(node):
    agrees(f"y = {node}", {"x": RANDOM.integers(-9, 9, (3, 7)), "n": RANDOM.integers(0, 9, (3, 7))}, 13)


def test_a_bound_beyond_32_bits_is_no_bound():
    nodes = "y = Clip(x, low, high) \n a = Min(high, x) \n b = Less(x, high) \n c = GreaterOrEqual(mixed, x)"
    limits, x = np.iinfo(np.int64), np.array([-(2**31), 0, 2**31 - 1])
    mixed = np.array([limits.min, 0, limits.max])
    agrees(nodes, {"x": x}, outputs="y, a, b, c", low=limits.min, high=limits.max, mixed=mixed)
    with pytest.raises(ipu.IpuError, match="does not fit"):
        load_model(model_of("y = Max(x, high)", {"x": x}, high=limits.max))


@pytest.mark.parametrize("name", "Tan Atan Asin Acos Sinh Cosh Asinh Acosh Atanh".split())  # noqa: SIM905
def test_trigonometry_keeps_its_relative_precision(name):
    sizes = np.concatenate([np.geomspace(1e-20, 80, 200), 1 - np.geomspace(1e-6, 0.9, 50), [0, 1, 1.0001]])
    x = np.concatenate([sizes, -sizes, [1e30] if name[0] == "A" else []]).astype(np.float32)
    model = load_model(model_of(f"y = {name}(x)", {"x": x}))
    with np.errstate(all="ignore"):
        expected = getattr(np, name.lower())(x.astype(np.float64))
    np.testing.assert_allclose(graph.evaluate(model.module, {"x": x})["y"], expected, rtol=3e-6)


@pytest.mark.parametrize(("k", "axis", "largest", "tiles"), [(2, 0, 1, None), (9, 1, 0, 4), (6, 0, 1, None)])
def test_top_k_orders_ties_and_infinities(k, axis, largest, tiles):
    x = RANDOM.choice(np.array([-np.inf, -1, 0.5, 2, np.inf], np.float32), (6, 11))
    agrees(f"y, i = TopK<axis = {axis}, largest = {largest}>(x, k)", {"x": x}, outputs="y, i", tiles=tiles, k=[k])


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("compared", [100, 1 << 20])
def test_scatter_elements_with_repeats_and_fewer_rows(monkeypatch, reduction, compared):
    monkeypatch.setattr(selection, "MAX_COMPARED", compared)
    inputs = {"x": normal(3, 5, 2), "i": RANDOM.integers(-5, 5, (2, 13, 2)), "u": normal(2, 13, 2)}
    tiles = 4 if reduction == "none" else None
    agrees(f'y = ScatterElements<axis = 1, reduction = "{reduction}">(x, i, u)', inputs, tiles=tiles)


def test_scatter_elements_refuses_an_index_out_of_range():
    inputs = {"x": normal(4), "i": np.array([4]), "u": normal(1)}
    with pytest.raises(ipu.IpuError, match="out of range"):
        graph.evaluate(load_model(model_of("y = ScatterElements(x, i, u)", inputs)).module, inputs)


def test_large_values_do_not_spoil_reductions_and_norms():
    inputs = {"x": normal(2, 4, 9) + 100}
    agrees("y = ReduceLogSumExp(x, axes) \n z = LogSoftmax(x)", inputs, outputs="y, z", axes=[1])
    ones, groups = np.ones(4, np.float32), inputs["x"].astype(np.float64).reshape(2, 2, -1)
    model = load_model(model_of("y = GroupNormalization<num_groups = 2>(x, s, s)", inputs, 21, s=ones))
    expected = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True) + 1
    np.testing.assert_allclose(
        graph.evaluate(model.module, inputs, model.weights)["y"].ravel(), expected.ravel(), atol=1e-4
    )


RECURRENT = [
    ("LSTM", 'direction = "bidirectional"', 6, 8),
    ("LSTM", 'direction = "reverse", input_forget = 1, clip = 0.7', 2, None),
    (
        "LSTM",
        'activations = ["HardSigmoid", "Softsign", "Elu"], activation_alpha = [0.3, 0.2], activation_beta = [0.4]',
        5,
        None,
    ),
    ("GRU", 'direction = "bidirectional", linear_before_reset = 1', 5, None),
    ("GRU", "clip = 0.5", 6, 3),
    ("RNN", 'direction = "reverse", activations = ["Relu"]', 4, None),
]


@pytest.mark.parametrize(("kind", "attributes", "steps", "tiles"), RECURRENT)
def test_recurrent_layers_with_sequences_of_different_lengths(kind, attributes, steps, tiles):
    directions, width = 1 + ("bidi" in attributes), {"RNN": 1, "GRU": 3, "LSTM": 4}[kind] * 4
    inputs = {"x": normal(steps, 3, 5), "n": np.array([steps, 1, steps - 1], np.int32), "h": normal(directions, 3, 4)}
    shapes = {"w": (width, 5), "r": (width, 4), "b": (2 * width,), "c": (3, 4), "p": (12,)}
    weights = {name: normal(directions, *shape) / 2 for name, shape in shapes.items()}
    outputs, more = ("y, last, cell", ", c, p") if kind == "LSTM" else ("y, last", "")
    nodes = f"{outputs} = {kind}<hidden_size = 4, {attributes}>(x, w, r, b, n, h{more})"
    model = agrees(nodes, inputs, 17, outputs, tiles, **weights)
    assert census(model)["repeat"] == (directions if steps > 3 else 0)


def loop(body, count, carried="x", outputs="y, all", **options):
    nodes = f"{outputs} = Loop(count, yes, {carried}) <body = b (int64 i, bool go, h) => {body}>"
    return agrees(nodes, {"x": normal(7, 4)}, outputs=outputs, count=count, yes=True, **options)


@pytest.mark.parametrize("count", [2, 7])
def test_a_loop_reads_its_counter_and_the_graph_around_it(count):
    body = "(on, next, row) { on = Identity(go) \n row = Gather(x, i) \n a = MatMul(h, w) \n next = Add(a, row) }"
    model = loop(body, count, w=normal(4, 4) / 2, tiles=4)
    assert (census(model)["repeat"], census(model)["gemm"]) == ((1, 1) if count > 3 else (0, count))


def test_a_loop_whose_shapes_grow_is_unrolled():
    body = "(on, next) { on = Identity(go) \n next = Concat<axis = 0>(h, x) }"
    assert not census(loop(body, 5, outputs="y"))["repeat"]


def test_a_condition_on_the_counter_ends_a_loop():
    body = "(on, next, row) { on = Less(i, four) \n next = Tanh(h) \n row = Neg(h) }"
    assert census(loop(body, 2**63 - 1, four=4))["tanh"] == 5


def test_a_condition_on_data_is_refused():
    body = "(on, next) { m = ReduceMax<keepdims = 0>(h) \n on = Less(m, one) \n next = Add(h, h) }"
    with pytest.raises(ipu.IpuError, match="only counted loops"):
        loop(body, 9, outputs="y", one=np.float32(1))


def test_a_loop_in_a_loop_and_values_that_only_pass_through():
    inner = "c (int64 j, bool on, p, q) => (on2, p2, q2) { on2 = Identity(on) \n p2 = Identity(q) \n q2 = Add(p, q) }"
    body = f"(g2, next, row) {{ g2 = Identity(go) \n next, row = Loop(count, yes, h, x) <body = {inner}> }}"
    assert census(loop(body, 4, tiles=3))["repeat"] == 4


def test_a_loop_builds_a_sequence():
    body = """b (int64 i, bool go, s) => (on, t) {
        on = Identity(go) \n a = SequenceAt(rows, i) \n e = Exp(a) \n t = SequenceInsert(s, e) }"""
    nodes = f"""rows = SplitToSequence<keepdims = 0>(x) \n n = SequenceLength(rows) \n empty = SequenceEmpty()
        all = Loop(n, yes, empty) <body = {body}> \n some = SequenceErase(all, one)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(some) \n z = SequenceAt(some, k)"""
    agrees(nodes, {"x": normal(5, 3), "k": np.array(-2)}, outputs="y, z", yes=True, one=1)


@pytest.mark.parametrize("steps", [3, 6])
def test_scan_along_any_axis_in_either_direction(steps):
    ways = """scan_input_axes = [1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [-1], scan_output_directions = [1]"""
    body = "b (h, p, q) => (next, row) { a = Mul(h, p) \n next = Add(a, q) \n row = Tanh(next) }"
    inputs = {"x": normal(4), "u": normal(4, steps), "v": normal(steps, 4)}
    agrees(f"y, all = Scan<num_scan_inputs = 2, {ways}, body = {body}>(x, u, v)", inputs, outputs="y, all", tiles=2)
