import os
import random

import numpy as np
import onnx
import pytest
from graph_kit import assert_matches, census, optimised, run_as_typed
from onnx import TensorProto, numpy_helper

from ipu import IpuError, UsageError
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs

RANDOM = np.random.default_rng(0)


def make(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "other" : 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def linear():
    return make("g (float[batch, 4] x) => (float[batch, 3] y) { y = MatMul(x, w) }", w=normal(4, 3))


def agrees(source, **dims):
    model = optimised(source, dims, precision="f32")
    inputs = seeded_inputs(model.module)
    outputs = graph.evaluate(model.module, inputs, model.weights)
    for name, expected in model.reference(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=2e-5, rtol=1e-4, strict=expected.dtype == np.float32)
    return model


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("bert-dynamo", ["attention", "layer_norm", "gelu", "repeat"]),
        ("bert-legacy", ["attention", "layer_norm", "gelu", "repeat"]),
        ("gpt2-dynamo", ["attention", "layer_norm", "gelu", "repeat"]),
        ("llama-dynamo", ["attention", "rms_norm", "repeat"]),
        ("resnet-legacy", ["conv", "pool"]),
        ("siglip_vision-dynamo", ["attention", "repeat"]),
        ("vit-legacy", ["attention", "repeat"]),
    ],
)
def test_structure_is_recovered_from_exported_models(shared, name, found):
    inputs, outputs = (dict(np.load(shared / "models" / f"{name}.{part}.npz")) for part in ("inputs", "outputs"))
    model = optimised(shared / "models" / f"{name}.onnx", inputs=inputs)
    assert all(census(model)[kind] for kind in found) and not census(model)["softmax"]
    assert_matches(run_as_typed(model, inputs), outputs, 0.9999)


@pytest.mark.parametrize("seed", range(24))
def test_convolutions_and_pools_agree_with_the_reference(seed):
    chooser = random.Random(seed)
    rank, groups = chooser.randint(1, 3), chooser.choice((1, 1, 2, 4))
    kernel, strides, dilations = ([chooser.randint(1, most) for _ in range(rank)] for most in (3, 3, 2))
    pads = [chooser.randrange(size) for size in kernel * 2]
    shape = ", ".join(str(chooser.randint(5, 9)) for _ in range(rank))
    sliding = f"kernel_shape = {kernel}, strides = {strides}, pads = {pads}"
    ceil, padding = chooser.randint(0, 1), chooser.randint(0, 1)
    text = f"""g (float[2, 4, {shape}] x) => (a, b, c) {{
        a = Conv<{sliding}, dilations = {dilations}, group = {groups}>(x, w, bias)
        b = MaxPool<{sliding}, ceil_mode = {ceil}>(x)
        c = AveragePool<{sliding}, ceil_mode = {ceil}, count_include_pad = {padding}>(x) }}"""
    agrees(make(text, 19, w=normal(8, 4 // groups, *kernel), bias=normal(8)))


def test_patches_that_do_not_overlap_need_no_window():
    text = "g (float[1, 3, 9, 8] x) => (y) { y = Conv<strides = [4, 4]>(x, w) }"
    assert not census(agrees(make(text, w=normal(5, 3, 4, 4))))["window"]


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_means_what_its_opset_says(opset):
    model = agrees(make("g (float[2, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }", opset))
    assert model.reference(seeded_inputs(model.module))["y"].sum() == pytest.approx(2 if opset == 11 else 8)


def test_any_operator_folds_on_shapes_and_branches_are_chosen():
    text = """g (float[n, 3] x) => (y) {
        shape = Shape(x)
        size = ReduceProd<keepdims = 0>(shape)
        rest = Mod(size, four)
        odd = Cast<to = 9>(rest)
        y = If(odd) <then_branch = a () => (r) { r = Neg(x) }, else_branch = b () => (s) { s = Abs(x) }> }"""
    assert census(agrees(make(text, four=np.array(4)), n=2))["neg"]
    assert census(agrees(make(text, four=np.array(4)), n=4))["abs"]


def test_a_models_own_functions_are_inlined():
    text = """g (float[5] x) => (y) { y = other.Leak<slope = 0.25>(x) }
        <domain: "other", opset_import: ["" : 18]> Leak <slope> (a) => (b) {
        b = LeakyRelu<alpha: float = @slope>(a) }"""
    agrees(make(text))


def test_scatter_with_constant_indices_is_a_gather():
    text = "g (float[4, 3] x, float[2, 3] rows) => (y) { y = ScatterND(x, places, rows) }"
    agrees(make(text, places=np.array([[3], [-4]])))


def test_an_index_outside_one_axis_is_an_error_even_if_the_table_is_large_enough():
    model = load_model(make("g (float[3, 4] x, int64[1, 2] i) => (y) { y = GatherND(x, i) }"))
    inputs = {"x": np.arange(12.0).reshape(3, 4), "i": np.array([[-1, -4]])}
    assert graph.evaluate(model.module, inputs)["y"] == 8
    with pytest.raises(IpuError, match="out of range"):
        graph.evaluate(model.module, inputs | {"i": np.array([[0, 5]])})


@pytest.mark.parametrize("element", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_half_weights_are_read(element):
    name, weights = TensorProto.DataType.Name(element).lower(), np.array([[1.5, -2], [0.25, 3]])
    stored = weights.astype(onnx.helper.tensor_dtype_to_np_dtype(element))
    model = agrees(make(f"g ({name}[1, 2] x) => ({name}[1, 2] y) {{ y = MatMul(x, w) }}", w=stored))
    assert np.array_equal(model.weights.load("w"), weights)


def test_an_empty_cache_needs_no_input():
    text = "g (float[past, 3] cache, float[2, 3] x) => (y) { all = Concat<axis = 0>(cache, x) \n y = Neg(all) }"
    assert list(graph.inputs_of(agrees(make(text), past=0).module)) == ["x"]


def test_node_names_become_labels():
    text = 'g (float[2, 4] x) => (y) { ["/fc/Gemm"] y = Gemm(x, w, b) }'
    model = load_model(make(text, w=normal(4, 3), b=normal(3)))
    assert [op.label for op in graph.graph_ops(model.module) if op.label] == ["/fc/Gemm", "/fc/Gemm.add"]


def test_every_problem_is_listed_at_once():
    text = """g (float[batch, ?] x) => (y, z) {
        shape = Shape(x)
        folds = ReduceProd(shape)
        [first] a = Det(x)
        [second] b = other.Mystery(a)
        [third] y = Det(b)
        [unused] c = NonZero(x)
        z = Identity(folds) }"""
    with pytest.raises(IpuError) as raised:
        load_model(make(text))
    message = str(raised.value)
    assert "Det: this operator is not supported (at 'first', 'third')" in message and "'second'" in message
    assert "--dim batch=SIZE --dim x.1=SIZE" in message
    assert "ReduceProd" not in message and "unused" not in message


def test_dimensions_come_from_flags_or_inputs():
    assert graph.inputs_of(load_model(linear(), inputs={"x": normal(7, 4)}).module)["x"].shape == (7, 4)
    with pytest.raises(IpuError, match=r"expected \[batch=2, 4\]"):
        load_model(linear(), {"batch": 2}, inputs={"x": normal(7, 4)})
    with pytest.raises(UsageError, match="it has batch"):
        load_model(linear(), {"bach": 2})


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("g (int64[2] x) => (y) <int64 c = {4294967296}> { y = Add(x, c) }", 18, "does not fit"),
        ("g (uint32[2] x) => (y) { a = Identity(x) \n y = BitwiseNot(a) }", 18, "uint32 does not fit"),
        ("g (float[4] x, int64[2] s) => (y) { y = Reshape(x, s) }", 18, "decides a shape"),
        ("g (float[4] x) => (y) { y = Relu<leak = 1>(x) }", 18, "attribute 'leak'"),
        ("g (float[4] x) => (y) { y = Clip<min = 0.0>(x) }", 6, "opset 11 or later"),
        ("g (float[4] x) => (y) { y = Relu(x) }", 999, "opset 999 is newer"),
        ("g (float[4] x) => (y) { y = Relu(z) }", 18, "nothing before it defines"),
        ("g (float[4] x) => (y) { n = RandomNormal<shape = [4]>() \n y = Add(x, n) }", 18, "random"),
        ("g (float[4] x) => (y) <int64[1] s = {99999999999}> { y = ConstantOfShape(s) }", 18, "above the limit"),
    ],
)
def test_refusals_give_a_reason(text, opset, message):
    with pytest.raises(IpuError, match=message):
        load_model(make(text, opset))


def save_with_external_data(folder):
    folder.mkdir()
    onnx.save(linear(), folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return folder / "m.onnx", folder / "m.data"


def test_external_data_is_read_or_missed(tmp_path):
    path, data = save_with_external_data(tmp_path / "a model")
    assert agrees(path, batch=2).weights.load("w").tobytes() == data.read_bytes()
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(IpuError, match="it has 44 bytes"):
        load_model(path, {"batch": 2})
    data.unlink()
    with pytest.raises(IpuError, match=r"'m\.data' is missing"):
        load_model(path, {"batch": 2})


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_must_be_inside_the_folder(tmp_path, way):
    path, data = save_with_external_data(tmp_path / "model")
    outside = data.rename(tmp_path / "m.data")
    data.symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = {"parent": "../m.data", "absolute": str(outside)}.get(
        way, "m.data"
    )
    path.write_bytes(model.SerializeToString())
    with pytest.raises(IpuError, match="outside the model's folder"):
        load_model(path, {"batch": 2})


def test_other_and_truncated_files_are_refused(tmp_path):
    path, data = tmp_path / "m.onnx", linear().SerializeToString()
    for content in (b"", b"hello, world\n", data[: len(data) // 2]):
        path.write_bytes(content)
        with pytest.raises(IpuError, match="not an ONNX model, or a truncated one"):
            load_model(path)


def test_damaged_models_are_imported_or_refused(tmp_path):
    text = """g (float[1, 2, 4, 4] x) => (y) <int64[2] s = {2, -1}> {
        a = Conv<pads = [1, 1, 1, 1]>(x, w) \n b = Reshape(a, s) \n c = LeakyRelu(b) \n y = Softmax<axis = 1>(c) }"""
    path, data, chooser, refused = (
        tmp_path / "m.onnx",
        make(text, w=normal(2, 2, 1, 1)).SerializeToString(),
        random.Random(0),
        0,
    )
    for _ in range(rounds := int(os.environ.get("IPU_FUZZ_ROUNDS", 400))):
        damaged = bytearray(data)
        damaged[chooser.randrange(len(data))] = chooser.choice((0, 1, 2, 7, 127, 255, chooser.randrange(256)))
        path.write_bytes(damaged)
        try:
            load_model(path).module.verify()
        except IpuError:
            refused += 1
    assert 0 < refused < rounds
