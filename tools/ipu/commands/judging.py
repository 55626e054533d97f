"""The check of `ipu run`: compares a run's outputs with the reference, and words the result."""

import argparse
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ipu.checking.comparison import Tolerance, Verdict, compare
from ipu.checking.ties import near_ties
from ipu.commands import arguments
from ipu_dialects.graph import Array
from ipu_dialects.weights import Weights
from ipu_target.description import Target
from ipu_target.errors import IpuError


class Source(NamedTuple):
    """A graph as it was before any pass. Unless it `was_run`, it is the reference of a package or of lowered IR."""

    module: ModuleOp
    weights: Weights
    was_run: bool


@dataclass
class Outcome:
    """What a run gave, and what is to be said about it."""

    inputs: dict[str, Array]
    outputs: Mapping[str, Array]
    target: Target
    precision: str
    figures: dict[str, Any]
    lines: list[tuple[str, str]]
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    against: str = "f32"
    """What the reference is."""


def _output_line(name: str, verdict: Verdict) -> tuple[str, str]:
    parts = [f"cosine {verdict.cosine:.7f}"]
    if verdict.worst and (verdict.max_abs_error or verdict.failures):
        parts.append(f"at worst {verdict.worst}")
    if verdict.argmax_agreement is not None:
        parts.append(f"arg-max agrees in {verdict.argmax_agreement:.1%} of rows")
    if verdict.near_ties:
        parts.append(f"near ties explain {verdict.near_ties} difference(s)")
    return "output", f"'{name}'{' FAILED' if verdict.failures else ''}: {'; '.join(parts)}"


def _diagnose(
    args: argparse.Namespace, outcome: Outcome, expected: Mapping[str, Array], source: Source, tolerance: Tolerance
) -> None:
    from ipu.checking.diagnosis import diagnose

    options = arguments.given_options(args) if source.was_run else {"precision": outcome.precision}
    simulate = source.was_run and "cycles" in outcome.figures and not args.check_ops
    module, weights = source.module, source.weights
    label, outcome.notes = diagnose(module, weights, options, outcome.inputs, expected, tolerance, simulate)
    outcome.figures["first_stray_op"] = outcome.figures.get("first_stray_op") or label


def check(
    args: argparse.Namespace, outcome: Outcome, expected: Mapping[str, Array], source: Source, judged: bool
) -> None:
    """Adds the comparison to `outcome`. Unless it is `judged`, the errors are only reported."""
    tolerance = Tolerance.of(outcome.target, outcome.precision, args.min_cosine)
    ties = near_ties(source.module, source.weights, outcome.inputs, outcome.precision)
    comparison = compare(outcome.outputs, expected, *tolerance, ties=ties)
    outcome.figures |= {"max_abs_error": comparison.max_abs_error, "cosine": comparison.cosine}
    outcome.figures["reference"] = outcome.against
    text = f"cosine {comparison.cosine:.7f}, max abs error {comparison.max_abs_error:.3g} against {outcome.against}"
    if not judged:
        outcome.lines.append(("error", text))
        return
    outcome.failures += comparison.failures
    outcome.figures["passed"] = not outcome.failures
    outcome.figures["outputs"] = {name: verdict.figures() for name, verdict in comparison.outputs.items()}
    outcome.lines.append(("check", f"{'FAILED' if outcome.failures else 'passed'}: {text}"))
    outcome.lines += [_output_line(*item) for item in comparison.outputs.items()]
    if not comparison.passed:
        with contextlib.suppress(IpuError):  # The verdict stands, even if the graph cannot be examined.
            _diagnose(args, outcome, expected, source, tolerance)
