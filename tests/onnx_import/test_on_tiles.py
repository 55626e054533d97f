"""ONNX models through the whole compiler and the simulator. IPU_TEST_EVERYTHING=1 runs every model and case."""

import json
import os
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_kit import assert_matches

import ipu
from ipu.frontends.onnx import OPERATORS, conformance

EVERYTHING = bool(os.environ.get("IPU_TEST_EVERYTHING"))
MODELS = (
    "bert-dynamo",
    "bert-legacy",
    "gpt2-dynamo",
    "llama-dynamo",
    "resnet-legacy",
    "siglip_vision-dynamo",
    "vit-legacy",
)
RUNS = [(name, precision, tiles) for name in MODELS for precision in ("f32", "f16") for tiles in (64, 1472)]
QUICK_RUNS = [("bert-legacy", "f32", 64), ("llama-dynamo", "f16", 1472)]


def executed(executable, inputs):
    run = executable.run(inputs)
    assert run.estimated_share == 0
    return run.outputs


def on_tiles(model, inputs):
    return executed(ipu.compile(model, tiles=conformance.TILES, precision="f32", effort=0), inputs)


@pytest.mark.parametrize(("name", "precision", "tiles"), RUNS if EVERYTHING else QUICK_RUNS)
def test_exported_models_match_their_stored_outputs(shared, name, precision, tiles):
    folder = shared / "models"
    dims = json.loads((folder / "index.json").read_text())["models"][name]["dims"]
    inputs, outputs = (dict(np.load(folder / f"{name}.{part}.npz")) for part in ("inputs", "outputs"))
    executable = ipu.compile(folder / f"{name}.onnx", dims=dims, precision=precision, tiles=tiles, effort=0)
    assert_matches(executed(executable, inputs), outputs, 0.9999 if precision == "f32" else 0.999)


def test_no_conformance_case_is_imported_wrongly():
    outcomes = [conformance.run_case(case, conformance.evaluate) for case in conformance.cases()]
    assert [outcome for outcome in outcomes if outcome.verdict == "wrong"] == []
    passed = [outcome.operator for outcome in outcomes if outcome.verdict == "passed"]
    assert len(passed) >= 1250
    untried = {"Scan", "SequenceInsert", "SplitToSequence"}  # We refuse the ports or opsets of their cases.
    assert set(OPERATORS) & {outcome.operator for outcome in outcomes} - set(passed) <= untried
    page = (Path(__file__).parents[2] / "docs" / "onnx-operators.md").read_text()
    assert all(f"| {operator} |" in page for operator in passed)


def operator_of(case):
    return case.model.graph.node[0].op_type


def test_conformance_cases_on_tiles():
    """The smallest case of each operator in the table, or all of them."""
    cases = sorted(conformance.cases(), key=lambda case: (operator_of(case), len(case.name)))
    if not EVERYTHING:
        cases = [next(group) for operator, group in groupby(cases, operator_of) if operator in OPERATORS]
    outcomes = [conformance.run_case(case, on_tiles) for case in cases]
    assert [outcome for outcome in outcomes if outcome.verdict == "wrong"] == []
    assert sum(outcome.verdict == "passed" for outcome in outcomes) >= (1250 if EVERYTHING else 110)


def test_the_harness_notices_a_wrong_answer():
    case = next(case for case in conformance.cases() if case.name == "test_exp")
    outcome = conformance.run_case(case, lambda model, inputs: {"y": np.exp(inputs["x"]) * 1.002})
    assert outcome.verdict == "wrong"


def test_token_ids_are_looked_up_and_checked_at_run_time():
    text = '<ir_version: 9, opset_import: ["" : 18]> g (int64[2] ids) => (y) { y = Gather(table, ids) }'
    model, table = onnx.parser.parse_model(text), np.arange(40, dtype=np.float32).reshape(5, 8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    executable = ipu.compile(model, tiles=4, effort=0)
    assert np.array_equal(executable.run(ids=np.array([4, -5])).outputs["y"], table[[4, 0]])
    with pytest.raises(ipu.IpuError, match="out of range"):
        executable.run(ids=np.array([0, 5]))
    with pytest.raises(ipu.IpuError, match="holds 4294967296"):
        executable.run(ids=np.array([0, 2**32]))
