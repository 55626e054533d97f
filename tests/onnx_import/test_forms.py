"""Valid models that are written in unusual ways."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_kit import assert_same, by_onnxruntime, model_of, normal
from safetensors.numpy import save_file

import ipu
from ipu import IpuError
from ipu.frontends.models import load_model
from ipu.frontends.onnx import OPERATORS
from ipu.plugin import register_onnx
from ipu_dialects import graph
from ipu_dialects.weights import Weights


def imported_agrees(proto, inputs):
    model = load_model(proto, inputs=inputs)
    assert_same(graph.evaluate(model.module, inputs, model.weights), expected := by_onnxruntime(proto, inputs))
    assert_same(model.reference(inputs), expected)


def test_nodes_in_any_order():
    inputs = {"x": normal(3)}
    proto = model_of("y = Add(b, a) \n b = Mul(a, c) \n c = Neg(w) \n a = Relu(x)", inputs, w=normal(3))
    imported_agrees(proto, inputs)
    with pytest.raises(IpuError, match="nothing before it defines"):
        load_model(model_of("y = Add(x, a) \n a = Neg(y)", inputs))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_constants(indices):
    inputs, parts = (
        {"x": normal(2, 3)},
        (numpy_helper.from_array(normal(2), "w"), numpy_helper.from_array(np.array(indices))),
    )
    proto, sparse = model_of("y = Add(x, w)", inputs), helper.make_sparse_tensor(*parts, [2, 3])
    proto.graph.sparse_initializer.append(sparse)
    imported_agrees(proto, inputs)
    other = model_of("y = Add(x, w)", inputs)
    other.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    model = load_model(other)
    assert_same(graph.evaluate(model.module, inputs, model.weights), by_onnxruntime(proto, inputs))


def test_an_initializer_among_the_inputs_is_a_default():
    inputs = {"x": normal(2, 3), "w": normal(3, 4)}
    proto = model_of("y = MatMul(x, w)", inputs, w=normal(3, 4))
    imported_agrees(proto, inputs)
    imported_agrees(proto, {"x": inputs["x"]})
    executable = ipu.compile(proto, example_inputs=inputs, tiles=2, precision="f32", effort=0)
    assert_same(executable.run(inputs).outputs, {"y": inputs["x"] @ inputs["w"]})


def with_dimensions(**shapes):
    proto = model_of(f"y = Identity({next(iter(shapes))})", {})
    proto.graph.input.extend(helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items())
    return proto


def shapes_of(proto, dims=None, **inputs):
    return [op.shape for op in graph.inputs_of(load_model(proto, dims, inputs=inputs).module).values()]


def test_question_marks_need_not_be_equal():
    proto = with_dimensions(x=["?", "?"])
    assert shapes_of(proto, x=normal(2, 3)) == shapes_of(proto, {"x.0": 2, "x.1": 3}) == [(2, 3)]
    assert shapes_of(proto, {"?": 4, "x.1": 3}) == [(4, 3)]


def test_formulas_follow_from_their_terms():
    proto = with_dimensions(x=["seq"], m=["past + seq", "floor(past/2) + 1", "2*Max(1, seq - 1)", "(seq//2)"])
    assert shapes_of(proto, {"past": 5, "seq": 3}) == shapes_of(proto, {"past": 5}, x=normal(3)) == [(3,), (8, 3, 4, 1)]
    assert shapes_of(proto, {"past": 5, "seq": 3, "past + seq": 9})[1] == (9, 3, 4, 1)
    with pytest.raises(IpuError, match=r"add --dim past=SIZE, or pass"):
        shapes_of(proto, {"seq": 3})


@pytest.mark.parametrize("name", ["batch size", "batch-size", "a.b", "open('x')", "1 +", "2**3"])
def test_other_dimensions_are_only_names(name):
    assert shapes_of(with_dimensions(x=[name]), {name: 2}) == [(2,)]
    with pytest.raises(IpuError) as raised:
        shapes_of(with_dimensions(x=[name]))
    assert f"dimension '{name}' of x has no size" in str(raised.value)


def test_only_an_invalid_node_is_called_malformed(monkeypatch):
    inputs = {"x": normal(1, 4, 2, 2)}
    with pytest.raises(IpuError, match=r"malformed.*blocksize"):
        load_model(model_of("y = DepthToSpace(x)", inputs))
    monkeypatch.setitem(OPERATORS, "Relu", lambda g, node: {}["unforeseen"])
    with pytest.raises(IpuError, match="Relu: it cannot be imported with these shapes"):
        load_model(model_of("y = Relu(x)", inputs))


def test_a_plug_in_replaces_a_built_in_mapping_but_not_another_plug_ins(scratch_registries):
    register_onnx("Round")(lambda g, node: g.floor(node[0]))
    inputs = {"x": np.array([0.9], np.float32)}
    assert graph.evaluate(load_model(model_of("y = Round(x)", inputs)).module, inputs)["y"] == 0
    with pytest.raises(IpuError, match="already an ONNX mapping"):
        register_onnx("Round")(lambda g, node: node[0])


def save_f8(path, arrays):
    header, start, kinds = {}, 0, {"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
    for name, array in arrays.items():
        header[name] = {
            "dtype": kinds[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [start, start + array.size],
        }
        start += array.size
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + b"".join(array.tobytes() for array in arrays.values()))


def test_weights_in_shards_and_in_f8(tmp_path):
    small = {"e4": normal(3, 2).astype(ml_dtypes.float8_e4m3fn), "w": normal(3, 2).astype(ml_dtypes.float8_e5m2)}
    save_f8(tmp_path / "1.safetensors", small)
    save_file(large := {"other": normal(4)}, tmp_path / "2.safetensors")
    index, shards = tmp_path / "model.safetensors.index.json", dict.fromkeys(small, "1.safetensors")
    index.write_text(json.dumps({"weight_map": shards | {"other": "2.safetensors"}}), encoding="utf-8-sig")
    for name, array in (small | large).items():
        np.testing.assert_array_equal(Weights(path=index).load(name), array.astype(np.float32), strict=True)
    model = load_model("example:gemm", {"m": 3, "k": 3, "n": 2}, index)
    assert (model.reference({"x": np.eye(3)})["y"] == small["w"].astype(np.float32)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "not an index of shards"),
        ('{"weight_map": {"w": "../w.safetensors"}}', "outside the folder"),
        ('{"weight_map": {"w": "lost.safetensors"}}', "lost.safetensors: cannot read"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, text, message):
    (tmp_path / "index.json").write_text(text)
    with pytest.raises(IpuError, match=message):
        Weights(path=tmp_path / "index.json").load("w")
