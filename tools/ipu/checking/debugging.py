"""Finding where a wrong number first appears: after which pass, or at which op."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu.checking.comparison import compare, compare_array
from ipu_dialects import graph
from ipu_dialects.graph import Array
from ipu_dialects.settings import settings
from ipu_dialects.stages import op_stage, stage_of
from ipu_dialects.weights import Weights
from ipu_passes.graph.precision import precision_of
from ipu_passes.manager import Observer
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.package import Checkpoint

Arrays = Mapping[str, Array]


def execute(module: ModuleOp, weights: Weights, inputs: Arrays) -> Arrays:
    """The outputs of graph, mid or low IR."""
    stage = stage_of(module)
    if stage == "graph":
        return graph.evaluate(module, inputs, weights)
    if stage == "mid":
        from ipu.checking.execute_mid import execute_mid

        return execute_mid(module, weights, inputs)
    from ipu.checking.execute_low import execute_low

    return execute_low(module, weights, inputs)


def _is_executable(module: ModuleOp) -> bool:
    return {op_stage(op) for op in module.walk()} - {None} in ({"graph"}, {"mid"}, {"low"})


def precision_in(module: ModuleOp) -> str:
    return precision_of(module) if stage_of(module) == "graph" else settings(module).precision


def _tolerances(module: ModuleOp, min_cosine: float | None) -> tuple[float, float]:
    """The lowest cosine and the largest change of norm that pass, from the target's numerics contract."""
    target = settings(module).target
    return target.min_cosine(precision_in(module)) if min_cosine is None else min_cosine, target.norm_tolerance


class NumericsVerifier(Observer):
    """Runs the module after every pass that changes it and leaves it executable, and stops at a changed answer."""

    def __init__(self, weights: Weights, inputs: Arrays, min_cosine: float | None = None):
        self.weights, self.inputs, self.min_cosine = weights, inputs, min_cosine
        self.expected: Arrays | None = None
        self.runs = 0

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if self.expected is None and _is_executable(module):
            self.expected = execute(module, self.weights, self.inputs)

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        if not changed or self.expected is None or not _is_executable(module):
            return
        self.runs += 1
        try:
            outputs = execute(module, self.weights, self.inputs)
        except IpuError as error:
            raise IpuError(f"pass '{step.name}' changed the answer: the IR no longer runs: {error}") from None
        if failures := compare(outputs, self.expected, *_tolerances(module, self.min_cosine)).failures:
            raise IpuError(f"pass '{step.name}' changed the answer: {failures[0]}; see --print-ir-after in ipu-opt")


class _Recorder(graph.Evaluator):
    def __init__(self, weights: Weights):
        super().__init__(weights)
        self.values: dict[tuple[str, int], Array] = {}

    def compute(self, op: graph.GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        results = super().compute(op, arrays)
        if op.label and results and not isinstance(op, graph.ParameterOp):
            self.values[op.label, self.iteration or 0] = results[0]
        return results


class OpChecker(Observer):
    """Evaluates the graph as it is about to be lowered, then compares each checkpoint of the run with that."""

    def __init__(self, weights: Weights, inputs: Arrays, min_cosine: float | None = None):
        self.recorder, self.inputs, self.min_cosine = _Recorder(weights), inputs, min_cosine
        self.tolerances = (1.0, 0.0)
        self.checked = 0
        self.stray_op: str | None = None
        self.failure: str | None = None

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if getattr(step, "produces", None) == "mid":
            self.tolerances = _tolerances(module, self.min_cosine)
            self.recorder.run(module, self.inputs)

    def check(self, checkpoint: Checkpoint, iteration: int, actual: Array) -> None:
        expected = self.recorder.values.pop((checkpoint.op, iteration), None)
        if expected is None or self.failure:
            return
        self.checked += 1
        if not (failures := compare_array("it", actual.reshape(expected.shape), expected, *self.tolerances).failures):
            return
        with np.errstate(invalid="ignore"):
            errors = np.abs(np.where(np.isfinite(expected), actual.reshape(expected.shape) - expected, 0))
        worst = int(np.argmax(errors))  # NaN counts as the largest.
        element = [int(index) for index in np.unravel_index(worst, expected.shape)]
        layout = HostLayout.from_json(checkpoint.layout)
        tile = checkpoint.tiles[layout.slice_of(tuple(map(int, np.unravel_index(worst, actual.shape))))]
        self.stray_op = checkpoint.op
        got, wanted = actual.flat[worst], expected.flat[worst]
        self.failure = (
            f"op '{checkpoint.op}'{f' in iteration {iteration}' if iteration else ''} is the first to stray: "
            f"{failures[0]}; element {element} on tile {tile} is {got:.6g}, not {wanted:.6g}"
        )
