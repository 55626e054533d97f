"""Every operator that we list, at opset 11 and at each later one that changes it.

The standard's conformance cases are for its newest opset, so each is rewritten for the older one, and onnxruntime says
what it then means.
"""

from contextlib import suppress
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import defs, helper, numpy_helper
from onnx_kit import assert_same, by_onnxruntime, model_of, normal

from ipu import IpuError
from ipu.frontends.models import load_model
from ipu.frontends.onnx import OPERATORS, conformance
from ipu.frontends.onnx.functions import has_body
from ipu_dialects import graph

CASES_PER_OPSET = 2
SCHEMAS = [schema for schema in defs.get_all_schemas_with_history() if not schema.domain]
NAMES = sorted({schema.name for schema in SCHEMAS if schema.name in OPERATORS or has_body(schema)})
ELSEWHERE = {"Loop", "Scan", "SequenceMap", "Bernoulli", "ScatterND", "Unpack"}
"""Their cases do not suit, so `WRITTEN` has those of them that we take."""
NEWEST_ONLY = ("test_scatter_elements_mean", "test_mvn_zero_variance")
"""onnx's checker lets these pass at older opsets, where they are not defined."""


def opsets(name):
    versions = sorted(schema.since_version for schema in SCHEMAS if schema.name == name and not schema.deprecated)
    return sorted({max(version, 11) for version in versions})


@cache
def cases_by_operator():
    cases = {}
    for case in sorted(conformance.cases(), key=lambda case: len(case.name)):
        cases.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return cases


def rewritten(case, opset):
    """The case for `opset`, with lists as attributes where they were so then. None if it has no such form."""
    model, inputs = conformance.bound(case)
    node, stored = model.graph.node[0], {item.name: item for item in model.graph.initializer}
    newest, schema = defs.get_schema(node.op_type), defs.get_schema(node.op_type, opset)
    for formal, name in reversed(list(zip(newest.inputs, node.input, strict=False))):
        if formal.name in schema.attributes and name in stored and name == node.input[-1]:
            value = numpy_helper.to_array(stored[node.input.pop()])
            if value.size:
                node.attribute.append(helper.make_attribute(formal.name, value.tolist()))
    for index, formal in enumerate(schema.inputs[: len(node.input)]):
        if not node.input[index] and formal.option == defs.OpSchema.FormalParameterOption.Single:
            node.input[index] = f"empty{index}"  # What is optional now was once given as an empty tensor.
            model.graph.initializer.append(numpy_helper.from_array(np.zeros(0, np.float32), node.input[index]))
    if node.op_type == "MeanVarianceNormalization" and not node.attribute:
        node.attribute.append(schema.attributes["axes"].default_value)  # onnx's inference fails without it.
    model.opset_import[0].version, model.ir_version = opset, 10
    for value in model.graph.output:
        value.ClearField("type")
    try:
        onnx.checker.check_node(node, context(opset))
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return model, inputs


def context(opset):
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 10, {"": opset}
    return context


def expected_of(case, model, inputs):
    """Where onnxruntime has no kernel, the meaning is the newest one. Its Fourier transforms are too inexact."""
    if model.graph.node[0].op_type not in ("DFT", "STFT"):
        with suppress(Exception):
            return list(by_onnxruntime(model, inputs).values())
    return [np.asarray(conformance.as_array(item)) for item in case.data_sets[0][1]]


def passes(case, opset):
    if case.name.startswith(NEWEST_ONLY) or (form := rewritten(case, opset)) is None:
        return False
    try:
        imported = load_model(form[0])
    except IpuError:
        return False
    outputs = graph.evaluate(imported.module, form[1], imported.weights)
    for actual, expected in zip(outputs.values(), expected_of(case, *form), strict=True):
        assert conformance.difference(actual, expected) is None, f"{case.name} at opset {opset}"
    return True


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ELSEWHERE and "Sequence" not in name])
def test_every_definition_is_imported(name):
    for opset in opsets(name):
        passed = 0
        for case in cases_by_operator()[name]:
            if (passed := passed + passes(case, opset)) == CASES_PER_OPSET:
                break
        assert passed, f"no case of {name} passes at opset {opset}"


SEQUENCES = """rows = SplitToSequence<keepdims = 0>(x) \n n = SequenceLength(rows) \n last = Sub(n, one)
    a = SequenceAt(rows, last) \n none = SequenceEmpty() \n some = SequenceInsert(none, a)
    b = SequenceAt(some, zero) \n three = SequenceConstruct(b, v, b) \n two = SequenceErase(three, zero)
    y = ConcatFromSequence<axis = 0>(two)"""
WRITTEN = {
    "Loop": """y = Loop(count, yes, v) <body = b (int64 i, bool go, float[3] h) => (bool on, float[3] next) {
        on = Identity(go) \n next = Mul(h, v) }>""",
    "Scan": """y = Scan<num_scan_inputs = 1, body = b (float[3] h, float[3] row) => (float[3] next) {
        sum = Add(h, row) \n next = Tanh(sum) }>(v, x)""",
    "ScatterND": "y = ScatterND(x, places, v)",
    **{name: SEQUENCES for name in NAMES if "Sequence" in name and name != "SequenceMap"},
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_definition_without_a_usable_case_is_imported(name):
    constants = {"zero": np.int64(0), "one": np.int64(1), "count": np.int64(3), "yes": True, "places": np.int64([2])}
    inputs = {"x": normal(4, 3), "v": normal(3)}
    # These mean the same at every opset, and onnxruntime lacks the newest.
    expected = by_onnxruntime(model_of(WRITTEN[name], inputs, **constants), inputs)
    for opset in opsets(name):
        imported = load_model(model_of(WRITTEN[name], inputs, opset, **constants))
        assert_same(graph.evaluate(imported.module, inputs, imported.weights), expected)
