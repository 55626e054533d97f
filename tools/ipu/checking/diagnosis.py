"""After a failed check: which op is the first at fault, and what to try."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu.api import build
from ipu.checking.comparison import Tolerance, compare, compare_array
from ipu.checking.debugging import OpChecker, Recorder
from ipu.frontends.models import Model
from ipu_dialects.graph import Array, GraphOp, evaluate
from ipu_dialects.settings import SETTINGS
from ipu_dialects.weights import Weights
from ipu_passes.graph.rounding import Rounder
from ipu_passes.manager import Observer, PassManager
from ipu_passes.pipelines import named
from ipu_target.errors import IpuError

Arrays = Mapping[str, Array]


class _Strays(Rounder):
    """Notes the first op whose rounded value strays from the exact one."""

    def __init__(self, exact: Recorder, tolerance: Tolerance):
        super().__init__(exact.weights)
        self.exact, self.tolerance = exact, tolerance
        self.first: tuple[str, str] | None = None

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        results = super().compute(op, arrays)
        expected = self.exact.values.pop((op.label or "", self.iteration or 0), None)
        if self.first or expected is None:
            return results
        if failures := compare_array("its result", results[0], expected[0], *self.tolerance).failures:
            cause = next((f"it {how}, and " for how in self.lost.values()), "")
            self.first = next(iter(self.lost), op).label or "", f"{cause}op '{op.label}' strays: {failures[0]}"
        return results


def _quietly(weights: Weights, *observers: Observer) -> PassManager:
    return PassManager(weights, observers=list(observers), report=lambda _: None, output=lambda _: None)


def _on_tiles(model: Model, options: Mapping[str, Any], inputs: Arrays, tolerance: Tolerance) -> OpChecker:
    checker = OpChecker(model.weights, inputs, tolerance.min_cosine)
    with contextlib.suppress(IpuError):  # A model may not fit once every value is kept readable.
        executable = build(model, {**options, "checkpoints": True}, _quietly(model.weights, checker), 0.0)
        executable.simulator.run(inputs, on_checkpoint=checker.check)
    return checker


def diagnose(
    source: ModuleOp,
    weights: Weights,
    options: Mapping[str, Any],
    inputs: Arrays,
    expected: Arrays,
    tolerance: Tolerance,
    simulate: bool,
) -> tuple[str | None, list[str]]:
    """The label of the first op at fault, if one is found, and what to tell the user.

    The graph is optimised again and evaluated on the host, in f32 and as typed. If neither is wrong and `simulate`
    allows, it is compiled again and every op's value is read from the tiles.
    """
    options = {name: value for name, value in options.items() if name in SETTINGS}
    module, exact = source.clone(), Recorder(weights)
    _quietly(weights).run(module, [named("graph-optimise", **options)])
    if not compare(exact.run(module, inputs), expected, *tolerance).passed:
        if compare(evaluate(source, inputs, weights), expected, *tolerance).passed:
            return None, ["the graph passes changed the answer; --verify-numerics names the pass"]
        return None, ["the graph differs from the reference in f32 too, before any pass has run"]
    rounded = _Strays(exact, tolerance)
    if not compare(rounded.run(module, inputs), expected, *tolerance).passed and rounded.first:
        label, finding = rounded.first
        found = f"the first op at fault is '{label}', at {tolerance.precision}: {finding}"
        calibrate = "add these inputs to --calibrate" if "calibrate" in options else "pass --calibrate IN.npz"
        pin = f"--pin '{label}:precision=f32' or --precision f32"
        return label, [found, f"{calibrate}, which finds such ops on real inputs and keeps them wider; or try {pin}"]
    if simulate:
        checker = _on_tiles(Model("", source.clone(), weights, None), options, inputs, tolerance)
        if checker.failure:
            return checker.stray_op, [checker.failure, f"try --pin '{checker.stray_op}:precision=f32'"]
    return None, ["the graph is right as typed; --check-ops and --verify-numerics on the model look further"]
