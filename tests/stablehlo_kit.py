"""Writes StableHLO text op by op, beside the values that numpy says each op has."""

from dataclasses import dataclass

import numpy as np

from ipu.frontends.models import load_model
from ipu_dialects import graph

ELEMENTS = {"float32": "f32", "float16": "f16", "bool": "i1"}


def type_of(array):
    element = ELEMENTS.get(array.dtype.name) or array.dtype.name.replace("int", "i")
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def listed(values):
    return f"array<i64{': ' if len(values) else ''}{', '.join(map(str, values))}>"


@dataclass
class Value:
    name: str
    array: np.ndarray

    def __str__(self):
        return self.name


class Program:
    def __init__(self):
        self.arguments, self.lines = [], []

    def argument(self, array):
        self.arguments.append(Value(f"%arg{len(self.arguments)}", np.asarray(array)))
        return self.arguments[-1]

    def _add(self, text, array):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return Value(f"%{len(self.lines) - 1}", array)

    def constant(self, array):
        array = np.asarray(array)
        return self._add(f'stablehlo.constant dense<"0x{array.tobytes().hex()}"> : {type_of(array)}', array)

    def op(self, text, operands, result):
        """`text` is all that comes before the types, with {0}, {1}... for the operands."""
        result, types = np.asarray(result), ", ".join(type_of(value.array) for value in operands)
        for index, value in enumerate(operands):
            text = text.replace(f"{{{index}}}", value.name)
        return self._add(f"{text} : ({types}) -> {type_of(result)}", result)

    def text(self, *results):
        arguments = ", ".join(f"{value}: {type_of(value.array)}" for value in self.arguments)
        types = ", ".join(type_of(value.array) for value in results)
        body = "\n".join([*self.lines, f"return {', '.join(map(str, results))} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def check(self, folder, *results):
        """The converted graph and the reference must each give numpy's values."""
        inputs = {value.name[1:]: value.array for value in self.arguments}
        return check(folder, self.text(*results), inputs, *(value.array for value in results))


def check(folder, text, inputs, *expected):
    (path := folder / "program.mlir").write_text(text)
    model = load_model(path)
    for outputs in (graph.evaluate(model.module, inputs), model.reference(inputs)):
        assert len(outputs) == len(expected)
        for index, array in enumerate(map(np.asarray, expected)):
            actual = outputs[f"result{index}"]
            assert actual.shape == array.shape, text
            if array.dtype.kind == "f":
                np.testing.assert_allclose(actual, array, rtol=2e-5, atol=1e-5, err_msg=text)
            else:
                np.testing.assert_array_equal(actual, array.astype(actual.dtype), err_msg=text)
    return model


def region(name, element="f32"):
    """The body of a reduction, in the generic form. Without a name, it gives its second argument."""
    type = f"tensor<{element}>"
    step = f"%r = stablehlo.{name} %a, %b : {type}\n" if name else ""
    return f"({{^bb0(%a: {type}, %b: {type}):\n{step}stablehlo.return {'%r' if name else '%b'} : {type}}})"
