"""ONNX operators with run-time places, and ONNX decoders, against onnxruntime."""

import json

import numpy as np
import onnx.parser
import pytest

import ipu
from ipu.frontends.models import load_model

X = np.arange(2 * 3 * 9 * 4, dtype=np.float32).reshape(2, 3, 9, 4)


def model(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 24]> g {signature} {{ {body} }}')


def constants(**lists):
    return " ".join(f"{name} = Constant<value_ints = {values}>()" for name, values in lists.items())


SCATTER = "(float[2,3,9,4] x, float[2,3,2,4] u, int64[2] i) => (float[2,3,9,4] y)"
CASES = {
    "ScatterND": (
        model("(float[2,3,9,4] x, int64[2,3] i, float[2,4] u) => (float[2,3,9,4] y)", "y = ScatterND(x, i, u)"),
        {"i": [[1, 2, 8], [0, -1, 3]], "u": -X[0, 0, :2]},
    ),
    "TensorScatter": (model(SCATTER, "y = TensorScatter(x, u, i)"), {"i": [7, 2], "u": -X[:, :, :2]}),
    "circular": (model(SCATTER, 'y = TensorScatter<mode = "circular">(x, u, i)'), {"i": [8, 20], "u": -X[:, :, :2]}),
    "start plus a constant": (
        model(
            "(float[2,3,9,4] x, int64[1] i) => (float[a,b,c,d] y)",
            f"{constants(n=[5], axes=[2], steps=[2])} e = Add(n, i) y = Slice(x, i, e, axes, steps)",
        ),
        {"i": [3]},
    ),
    "one of two axes, backwards": (
        model(
            "(float[2,3,9,4] x, int64[1] i) => (float[a,b,c,d] y)",
            f"{constants(n=[3], one=[1], far=[99], axes=[1, 2], steps=[1, -1])} e = Sub(i, n)"
            " s = Concat<axis = 0>(one, i) t = Concat<axis = 0>(far, e) y = Slice(x, s, t, axes, steps)",
        ),
        {"i": [-2]},
    ),
    "declared length": (
        model(
            "(float[2,3,9,4] x, int64[1] i) => (float[2,3,3,4] y)",
            f"{constants(e=[2**63 - 1], axes=[2])} y = Slice(x, i, e, axes)",
        ),
        {"i": [-3]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_places_known_only_at_run_time(case):
    proto, inputs = CASES[case]
    inputs = {"x": X, **{name: np.array(value) for name, value in inputs.items()}}
    outputs = ipu.compile(proto, tiles=4, effort=0).run(inputs).outputs
    np.testing.assert_array_equal(outputs["y"], load_model(proto).reference(inputs)["y"])


def test_bounds_that_would_change_a_slice_s_length_stop_the_run():
    with pytest.raises(ipu.IpuError, match="out of range"):
        ipu.compile(CASES["declared length"][0], tiles=4, effort=0).run(x=X, i=[2])


def test_a_model_with_no_cache_cannot_generate(tmp_path):
    onnx.save(CASES["ScatterND"][0], tmp_path / "m.onnx")
    with pytest.raises(ipu.IpuError, match=r"needs the ports input_ids, .*past_key_values"):
        ipu.generator(tmp_path / "m.onnx")


def test_an_exported_decoder_gives_its_stored_tokens(shared):
    stored = json.loads((shared / "decoders/llama/greedy.json").read_text())
    generator = ipu.generator(shared / "decoders/llama/with-past.onnx", context=24, tiles=16, effort=0)
    assert generator.generate(stored["prompt"], len(stored["tokens"])).tokens == stored["tokens"]
    assert generator.speed()["host_bytes_per_token"] < 1024


def test_a_tied_embedding_is_stored_once():
    proto = model("(int64[1] i) => (float[1,256] y)", "h = Gather(e, i) t = Transpose(e) y = MatMul(h, t)")
    table = np.random.default_rng(0).standard_normal((256, 64), np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(table, "e"))
    exe = ipu.compile(proto, tiles=4, effort=0)
    assert sum(weight.size for weight in exe.package.weights) == table.size * 2
    np.testing.assert_allclose(exe.run(i=[200]).outputs["y"], table[[200]] @ table.T, atol=0.1)
