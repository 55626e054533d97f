"""Small ONNX models from text, and a comparison with onnxruntime, element by element."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import ipu
from ipu.frontends.models import load_model
from ipu_dialects import graph

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def whole(dtype, *shape):
    """Integers over the type's whole range."""
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def model_of(nodes, inputs, opset=18, outputs="y", **weights):
    """`inputs` are arrays by name. `ms.` stands for onnxruntime's domain."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g () => ({outputs}) {{ {nodes.replace('ms.', 'com.microsoft.')} }}")
    for name, array in inputs.items():
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
    for name, array in weights.items():
        is_proto = isinstance(array, onnx.TensorProto)
        model.graph.initializer.append(array if is_proto else numpy_helper.from_array(np.asarray(array), name))
    return model


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return {value.name: result for value, result in zip(model.graph.output, results, strict=True)}


def assert_same(outputs, expected, tolerance=1e-4):
    """Integers are equal, and floats within `tolerance` of their own size plus that of the whole output."""
    for name, want in expected.items():
        assert outputs[name].shape == want.shape, name
        if want.dtype.kind == "f":
            typical = np.sqrt(np.mean(np.square(np.where(np.isfinite(want), want, 0), dtype=np.float64)))
            np.testing.assert_allclose(outputs[name], want, tolerance, tolerance * typical, err_msg=name)
        else:
            np.testing.assert_array_equal(outputs[name], want, err_msg=name)


def agrees(nodes, inputs, opset=18, outputs="y", tiles=None, precision="f32", **weights):
    """Imports the nodes and checks the graph, or with `tiles` its compiled form too. Returns the imported model."""
    proto = model_of(nodes, inputs, opset, outputs, **weights)
    model, expected = load_model(proto), by_onnxruntime(proto, inputs)
    model.module.verify()
    assert_same(graph.evaluate(model.module, inputs, model.weights), expected)
    if tiles:
        executable = ipu.compile(proto, tiles=tiles, precision=precision, effort=0)
        assert_same(executable.run(inputs).outputs, expected, 1e-4 if precision == "f32" else 0.02)
    return model
