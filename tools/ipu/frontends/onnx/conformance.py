"""Runs the single-node conformance cases that ship with onnx, and writes the table of operators from the results.

python -m ipu.frontends.onnx.conformance docs/onnx-operators.md [--graph-only]

With --graph-only the imported graphs are evaluated in numpy, which takes seconds where simulating takes minutes.
"""

import sys
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, defs, numpy_helper

from ipu.frontends.models import load_model
from ipu.frontends.onnx import OPERATORS
from ipu.frontends.onnx.elements import standard
from ipu.frontends.onnx.functions import has_body
from ipu_dialects import graph
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError
from ipu_target.files import write_text

TILES = 16
RELATIVE, ABSOLUTE = 1e-3, 1e-5
HALF_TOLERANCES = {"float16": 2.0**-9, "bfloat16": 2.0**-6}
"""Expected outputs of these types carry their own rounding errors, which we do not make."""
BOUND_INPUTS = {
    *("shape", "axes", "axis", "starts", "ends", "steps", "pads", "split", "repeats", "training_mode"),
    *("K", "depth", "M", "cond", "scales", "sizes", "roi", "start", "limit", "delta", "size"),
    *("dft_length", "frame_step", "frame_length", "image_shape", "block_shape", "output_shape"),
}
"""Inputs that decide shapes, by their names in the standard. They are bound as constants."""

Runner = Callable[[ModelProto, Mapping[str, Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class CaseResult:
    """`verdict` is passed, refused or wrong."""

    case: str
    operator: str
    verdict: str
    reason: str = ""


def simulate(model: ModelProto, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
    import ipu

    return ipu.compile(model, tiles=TILES, precision="f32", effort=0).run(**inputs).outputs


def evaluate(model: ModelProto, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
    imported = load_model(model)
    return graph.evaluate(imported.module, inputs, imported.weights)


@cache
def cases() -> list[Any]:
    """The cases of all operators, whether we have them or not."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)  # pyright: ignore[reportArgumentType]
    return [case for case in every if case.model and len(case.model.graph.node) == 1 and "_expanded" not in case.name]


def as_array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def bound(case: Any) -> tuple[ModelProto, dict[str, Array]]:
    model = ModelProto.FromString(case.model.SerializeToString())
    node = model.graph.node[0]
    formal = [item.name for item in defs.get_schema(node.op_type, domain=node.domain).inputs]
    fixed = {name for name, role in zip(node.input, formal, strict=False) if role in BOUND_INPUTS}
    if node.op_type == "ConstantOfShape":
        fixed = set(node.input)
    inputs: dict[str, Array] = {}
    for value, array in zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True):
        if value.name in fixed:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        elif isinstance(array, np.ndarray | np.generic) and array.size:
            inputs[value.name] = standard(np.asarray(array))
    return model, inputs


def difference(actual: Array, expected: Array) -> str | None:
    if actual.shape != expected.shape:
        return f"shape {actual.shape} instead of {expected.shape}"
    half, expected = HALF_TOLERANCES.get(expected.dtype.name), standard(expected)
    tolerances = (half, half) if half else (RELATIVE, ABSOLUTE) if expected.dtype.kind == "f" else (0, 0)
    close = np.isclose(actual.astype(np.float64), expected.astype(np.float64), *tolerances, equal_nan=True)
    return None if close.all() else f"{actual[~close][0]} instead of {expected[~close][0]}"


def run_case(case: Any, runner: Runner = simulate) -> CaseResult:
    operator = case.model.graph.node[0].op_type
    model, inputs = bound(case)
    try:
        outputs = runner(model, inputs)
    except IpuError as error:
        reason = str(error).splitlines()[:2][-1].strip().partition(" (at '")[0]
        return CaseResult(case.name, operator, "refused", reason.removeprefix(f"{operator}: "))
    for value, expected in zip(model.graph.output, case.data_sets[0][1], strict=True):
        if fault := difference(np.asarray(outputs[value.name]), np.asarray(as_array(expected))):
            return CaseResult(case.name, operator, "wrong", f"{value.name}: {fault}")
    return CaseResult(case.name, operator, "passed")


def _reasons(outcomes: Iterable[CaseResult]) -> str:
    reasons = Counter(outcome.reason for outcome in outcomes if outcome.verdict == "refused")
    kinds = [reason.split()[3] for reason in reasons if reason.startswith(("inputs of type", "a cast to"))]
    others = [reason for reason in reasons if not reason.startswith(("inputs of type", "a cast to"))]
    return "; ".join(([f"the types {', '.join(sorted(set(kinds)))}"] if kinds else []) + others)


def _standard_names() -> set[str]:
    return {schema.name for schema in defs.get_all_schemas() if not schema.domain and not schema.deprecated}


def table(outcomes: Sequence[CaseResult], graph_only: bool) -> str:
    """The page of operators: those that we have, those of onnxruntime, and every standard one that we lack."""
    standard_names, totals = _standard_names(), Counter(outcome.verdict for outcome in outcomes)
    rows, lacking = ["| Operator | Imported by | Passed | Refused | What is refused |", "|---|---|--:|--:|---|"], []
    for name in sorted(standard_names | {outcome.operator for outcome in outcomes}):
        results = [outcome for outcome in outcomes if outcome.operator == name]
        counts = Counter(outcome.verdict for outcome in results)
        if name in OPERATORS or counts["passed"]:
            way = "table" if name in OPERATORS else "function body" if _has_body(name) else "folding"
            rows.append(f"| {name} | {way} | {counts['passed']} | {counts['refused']} | {_reasons(results)} |")
        else:
            lacking.append(f"{name} ({len(results)})")
    others = sorted({name.removeprefix("com.microsoft.") for name in OPERATORS if name not in standard_names})
    how = "imported and evaluated in numpy" if graph_only else f"compiled in f32 for {TILES} tiles and simulated"
    command = "python -m ipu.frontends.onnx.conformance docs/onnx-operators.md"
    paragraphs = [
        "# ONNX operators",
        f"Of all {len(outcomes):,} single-node conformance cases of onnx {onnx.__version__}, {how}, "
        f"{totals['passed']:,} pass, {totals['refused']} are refused and "
        f"{totals['wrong']} are wrong. Inputs that decide a shape or a loop's count are bound as constants.",
        f"Generated by `{command} --graph-only`." if graph_only else f"Generated by `{command}`.",
        "## Standard operators that we have",
        "\n".join(rows),
        "## Operators of onnxruntime",
        "These have no conformance cases, so the tests compare them with onnxruntime. Most are in `com.microsoft`.",
        ", ".join(others) + ".",
        "## Standard operators that we lack",
        "Each is followed by its number of cases. Most are accepted where they depend only on shapes and constants.",
        ", ".join(lacking) + ".",
    ]
    return "\n\n".join(text if text.startswith("|") else textwrap.fill(text, 120) for text in paragraphs) + "\n"


def _has_body(name: str) -> bool:
    return any(has_body(schema) for schema in defs.get_all_schemas() if schema.name == name)


def main(path: str, graph_only: bool) -> int:
    outcomes = [run_case(case, evaluate if graph_only else simulate) for case in cases()]
    write_text(path, table(outcomes, graph_only))
    for outcome in (wrong := [outcome for outcome in outcomes if outcome.verdict == "wrong"]):
        print(f"{outcome.case}: {outcome.reason}", file=sys.stderr)
    return int(bool(wrong))


if __name__ == "__main__":
    understood = len(sys.argv) > 1 and sys.argv[2:] in ([], ["--graph-only"])
    sys.exit(main(sys.argv[1], len(sys.argv) > 2) if understood else __doc__)
