"""Three small transformer layers, with their nodes named as PyTorch exports them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SMALL = ["--tiles", "4", "--effort", "0"]
SHAPE = [1, 96, 32]


def write_model(path):
    random, nodes, weights = np.random.default_rng(0), [], []

    def node(scope, name, *inputs, **attributes):
        label = f"{scope}/{name}"
        nodes.append(helper.make_node(name.split("_")[0], inputs, [f"{label}_output"], label, **attributes))
        return f"{label}_output"

    def linear(scope, x):
        weights.append(numpy_helper.from_array(random.normal(0, 0.2, (32, 32)).astype(np.float32), f"{scope}.weight"))
        return node(scope, "MatMul", x, f"{scope}.weight")

    x = "x"
    for layer in (f"/encoder/layers.{number}" for number in range(3)):
        scope = f"{layer}/self_attn"
        q, k, v = (linear(f"{scope}/{name}_proj", x) for name in "qkv")
        scores = node(scope, "MatMul", q, node(scope, "Transpose", k, perm=[0, 2, 1]))
        x = node(layer, "Add", x, node(scope, "MatMul_1", node(scope, "Softmax", scores, axis=-1), v))
        x = node(f"{layer}/mlp", "Tanh", linear(f"{layer}/mlp/fc1", x))
        x = linear(f"{layer}/mlp/fc2", x)
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE)] for name in ("x", x)]
    graph = helper.make_graph(nodes, "layered", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
