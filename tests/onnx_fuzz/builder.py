"""Writes an ONNX model a node at a time, with inputs for it."""

import random

import numpy as np
from onnx import helper, numpy_helper


class Builder:
    """Values are names. A number or an array among a node's inputs becomes an initializer."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(13, 17, 18, 20)
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], {}, []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def mostly(self, usual, *misses):
        """The pattern's own choice, or now and then a near miss."""
        return self.pick(*misses) if self.chance(0.12) else usual

    def normal(self, *shape, std=1.0):
        """Values that f16 holds, so that every precision starts from the same ones."""
        return (self.numbers.standard_normal(shape) * std).astype(np.float16).astype(np.float32)

    def input(self, array):
        self.inputs[name := f"x{len(self.inputs)}"] = np.asarray(array)
        return name

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, name := f"c{len(self.initializers)}"))
        return name

    def either(self, array):
        return self.input(array) if self.chance(0.5) else self.constant(array)

    def __call__(self, op_type, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, [*map(self.constant, inputs)], [name], **attributes))
        return name

    def commuted(self, op_type, a, b):
        return self(op_type, *self.pick((a, b), (b, a)))

    def reduce(self, kind, x, axes, keepdims=1):
        if self.opset >= (13 if kind == "Sum" else 18):
            return self(f"Reduce{kind}", x, axes, keepdims=keepdims)
        return self(f"Reduce{kind}", x, axes=axes, keepdims=keepdims)

    def linear(self, x, inner, columns):
        y = self("MatMul", x, self.normal(inner, columns, std=inner**-0.5))
        return self.commuted("Add", y, self.normal(columns, std=0.3)) if self.chance(0.5) else y

    def output(self, name):
        if name not in self.outputs:
            self.outputs.append(name)

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "fuzzed", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)
