"""State, programs, shared weights and the ops of a decoder, on tiles, against numpy."""

import numpy as np
import pytest

import ipu
from ipu_dialects.graph import Evaluator

random = np.random.default_rng(2)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float16)


def build(g, tiles=6, **options):
    return ipu.compile(g, tiles=tiles, effort=0, **options)


def assert_close(actual, expected, tolerance=0.01):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.sqrt(np.mean(np.square(expected))))


def stored_bytes(exe):
    return sum(weight.size for weight in exe.package.weights)


@pytest.mark.parametrize("precision", [None, "f32"])
def test_slices_of_a_state_are_written_and_read_at_run_time_by_two_programs(tmp_path, precision):
    g = ipu.Graph()
    with g.program("write"):
        rows, at = g.input("rows", (2, 3, 10)), g.input("at", (1,), "i32")
        g.assign("table", g.write_slice(g.state("table", (2, 700, 10)), at, rows, axis=1))
    with g.program("read"):
        g.output("rows", g.read_slice(g.state("table", (2, 700, 10)), g.input("at", (1,), "i32"), 5, axis=1))
    build(g, precision=precision).save(tmp_path / "m.ipuexe")
    exe, table = ipu.load(tmp_path / "m.ipuexe"), np.zeros((2, 700, 10))
    assert exe.programs == ["write", "read"]
    for at in (0, 348, 350, 697):
        table[:, at : at + 3] = rows = normal(2, 3, 10)
        assert exe.call("write", rows=rows, at=[at]).host_bytes < 1024
    for at in (0, 347, 695):
        np.testing.assert_array_equal(exe.call("read", at=[at]).outputs["rows"], table[:, at : at + 5])
    with pytest.raises(ipu.IpuError, match="index 700 is out of range"):
        exe.call("write", rows=rows, at=[698])
    exe.reset()
    assert not exe.call("read", at=[348]).outputs["rows"].any()
    with pytest.raises(ipu.IpuError, match="no program 'main', only write, read"):
        exe.run(at=[0])


def test_old_values_survive_their_assignment_and_each_iteration_has_its_own_state():
    g = ipu.Graph()
    x, a, b = g.input("x", (4, 8), "f32"), g.state("a", (4, 8), "f32"), g.state("b", (4, 8), "f32")
    g.assign("a", b + x)
    g.assign("b", a)
    g.output("old", b)

    def body(h, shared):
        total = g.state("total", (4, 8), "f32")
        g.assign("total", total + h)
        return total * 0.5 + h + shared

    g.output("y", g.repeat(3, body, [x], [a])[0])
    exe, reference, a, b, totals = build(g), Evaluator(), 0, 0, [0, 0, 0]
    for _ in range(4):
        h = x = normal(4, 8).astype(np.float32)
        for i in range(3):
            totals[i], h = totals[i] + h, totals[i] * 0.5 + h + a
        for outputs in (exe.run(x=x).outputs, reference.run(g.module, {"x": x})):
            np.testing.assert_allclose(outputs["y"], h, atol=1e-5)
            np.testing.assert_allclose(outputs["old"], b, atol=1e-5)
        a, b = b + x, a


def test_a_weight_is_stored_once_for_all_programs_and_for_a_tied_look_up():
    g, w = ipu.Graph(), normal(256, 64)
    with g.program("one"):
        table = g.parameter("w", w)
        g.output("y", g.gather(table, g.input("i", (1,), "i32")) @ table.transpose())
    with g.program("many"):
        g.output("y", g.input("x", (20, 256)) @ g.parameter("w", w))
    exe, x = build(g), normal(20, 256)
    assert w.nbytes <= stored_bytes(exe) < 1.3 * w.nbytes
    assert_close(exe.call("one", i=[77]).outputs["y"], w[[77]].astype(float) @ w.T)
    assert_close(exe.call("many", x=x).outputs["y"], x.astype(float) @ w)


@pytest.mark.parametrize(("bits", "width", "groups"), [(8, 96, 3), (4, 64, 4), (8, 48, 1), (4, 24, 3)])
def test_weights_rest_as_codes_and_are_widened_by_a_kernel(bits, width, groups):
    g, codes = ipu.Graph(), random.integers(0, 1 << bits, (70, width))
    scale, zero = normal(70, groups) / 8, normal(70, groups) + (1 << bits - 1) if bits == 4 else np.float16(128)
    g.output("w", g.cast(g.quantised("w", codes, scale, zero, bits), "f16"))
    exe = build(g, precision="f16")
    assert any(kernel.symbol.startswith("dequantise") and kernel.has_code for kernel in exe.package.kernels)
    expected = (codes.reshape(70, groups, -1) - np.float64(zero)[..., None]) * scale[..., None]
    np.testing.assert_allclose(exe.run().outputs["w"], expected.reshape(70, width), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(("tiles", "tokens", "outputs", "inputs"), [(1, 1, 5, 7), (64, 3, 50, 66), (40, 7, 13, 1040)])
def test_a_projection_on_awkward_sizes(tiles, tokens, outputs, inputs):
    g, arrays = ipu.Graph(), {"x": normal(tokens, inputs) * 30, "r": normal(tokens, outputs)}
    x, r = (g.input(name, array.shape) for name, array in arrays.items())
    w, scale, bias = normal(2, outputs, inputs) * inputs**-0.5, normal(inputs), normal(2, outputs)
    g.output("gated", g.project(x, g.parameter("w", w), scale, bias, r, epsilon=0.1, activation="silu"))
    g.output("wide", g.project(x, g.parameter("v", w[0]), activation="gelu_erf", wide=True))
    exe = build(g, tiles)
    for name, expected in g.evaluate(**arrays).items():
        assert_close((run := exe.run(arrays)).outputs[name], expected, 0.004)
    assert run.estimated_share == 0
    assert abs(run.cycles - exe.figures["cycles"]) < 0.02 * run.cycles


@pytest.mark.parametrize(
    ("tiles", "heads", "groups", "size", "pin"), [(2, 3, 3, 8, "grid=2x1"), (64, 14, 2, 24, "grid=2x19,merge=3")]
)
def test_attention_over_a_split_cache_at_every_position(tiles, heads, groups, size, pin):
    g, shapes = ipu.Graph(), {"q": (2, heads, size), "k": (2, groups, size), "v": (2, groups, size), "r": (2, size)}
    q, k, v, r = (g.input(name, shape) for name, shape in shapes.items())
    cache, position = g.state("cache", (2, groups, 42, size)), g.input("position", (1,), "i32")
    y, cache = g.cached_attention(q, k, v, cache, position, r, label="a")
    g.assign("cache", cache)
    g.output("y", y)
    exe, reference = build(g, tiles, pin=[f"a:{pin}"]), Evaluator()
    assert not any(step.name == "copy" and step.op == "cache" for step in exe.package.steps)
    for at in range(0, 42, 2):
        inputs = {name: normal(*shape) for name, shape in shapes.items()} | {"position": np.array([at])}
        assert_close(exe.run(inputs).outputs["y"], reference.run(g.module, inputs)["y"], 0.02)
    with pytest.raises(ipu.IpuError, match="index 42 is out of range for an axis of size 42"):
        exe.run(inputs | {"position": [41]})


@pytest.mark.parametrize(("size", "count"), [(1, 1), (1501, 1), (1501, 70), (9, 9)])
def test_top_k_takes_the_first_of_equals(size, count):
    g, x = ipu.Graph(), np.round(normal(size) * 4).astype(np.float32)
    x[size // 2 :: 7] = -np.inf
    for name, result in zip(("values", "indices"), g.top_k(g.input("x", (size,), "f32"), count), strict=True):
        g.output(name, result)
    exe, expected = build(g, 30), sorted(range(size), key=lambda i: -x[i])[:count]
    for engine in ("code", "models"):
        outputs = exe.using(engine).run(x=x).outputs
        assert outputs["indices"].tolist() == expected
        np.testing.assert_array_equal(outputs["values"], np.maximum(x[expected], np.finfo(np.float32).min))
