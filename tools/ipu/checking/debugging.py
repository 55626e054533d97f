"""Finding where a wrong number first appears: after which pass, or at which op."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu.checking.comparison import Tolerance, compare, compare_array
from ipu.checking.ties import Ties, near_ties
from ipu_dialects import graph, mid
from ipu_dialects.graph import Array
from ipu_dialects.settings import settings
from ipu_dialects.stages import op_stage, stage_of
from ipu_dialects.weights import Weights
from ipu_passes.graph.precision import precision_of
from ipu_passes.graph.rounding import Rounder
from ipu_passes.manager import Observer, PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.host_memory import admit_bytes
from ipu_target.package import Checkpoint

Arrays = Mapping[str, Array]


def _stages_in(module: ModuleOp) -> set[str | None]:
    """None stands for the ops of any other dialect, which nothing here can run."""
    ops = (op for op in module.walk() if op.dialect_name() not in ("builtin", "func") or op.name == "func.call")
    return {"graph" if isinstance(op, graph.GraphOp) else op_stage(op) for op in ops}


def execute(module: ModuleOp, weights: Weights, inputs: Arrays) -> Arrays:
    """The outputs of graph, mid or low IR, rounded as its types say. It may be partly lowered."""
    from ipu.checking.execute_low import execute_low
    from ipu.checking.execute_mid import MixedEvaluator, execute_mid

    stages = _stages_in(module)
    if stages >= {"mid", "low"}:
        PassManager(weights).run(module := module.clone(), parse_pipeline("mid-lower"))
    if "low" in stages:
        return execute_low(module, weights, inputs)
    return execute_mid(module, weights, inputs) if stages == {"mid"} else MixedEvaluator(weights).run(module, inputs)


def _is_executable(module: ModuleOp) -> bool:
    return _stages_in(module) in ({"graph"}, {"graph", "mid"}, {"mid"}, {"mid", "low"}, {"low"})


def precision_in(module: ModuleOp) -> str:
    return precision_of(module) if stage_of(module) == "graph" else settings(module).precision


def tolerance_in(module: ModuleOp, min_cosine: float | None = None) -> Tolerance:
    return Tolerance.of(settings(module).target, precision_in(module), min_cosine)


class NumericsVerifier(Observer):
    """Runs the module after every pass that changes it and leaves it executable, and stops at a changed answer."""

    def __init__(self, weights: Weights, inputs: Arrays, min_cosine: float | None = None):
        self.weights, self.inputs, self.min_cosine = weights, inputs, min_cosine
        self.expected: Arrays | None = None
        self.source: ModuleOp | None = None
        self.runs = 0

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if self.expected is None and _is_executable(module):
            self.expected = execute(module, self.weights, self.inputs)
            self.source = module.clone() if _stages_in(module) == {"graph"} else None

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        if not changed or self.expected is None or not _is_executable(module):
            return
        self.runs += 1
        try:
            outputs = execute(module, self.weights, self.inputs)
        except IpuError as error:
            raise IpuError(f"pass '{step.name}' changed the answer: the IR no longer runs: {error}") from None
        tolerance = tolerance_in(module, self.min_cosine)
        ties = self.source and near_ties(self.source, self.weights, self.inputs, tolerance.precision)
        if failures := compare(outputs, self.expected, *tolerance, ties=ties).failures:
            raise IpuError(f"pass '{step.name}' changed the answer: {failures[0]}; see --print-ir-after in ipu-opt")


def _is_recorded(op: graph.GraphOp) -> bool:
    return bool(op.label and op.results) and not isinstance(op, graph.ParameterOp)


class Recorder(Rounder):
    """Evaluates in f32, and keeps the results of every op by its label and iteration."""

    def __init__(self, weights: Weights):
        super().__init__(weights, only=())
        self.values: dict[tuple[str, int], Sequence[Array]] = {}
        self.held_bytes = 0

    def compute(self, op: graph.GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        results = super().compute(op, arrays)
        if _is_recorded(op):
            self.held_bytes += sum(array.nbytes for array in results)
            admit_bytes(self.held_bytes, f"keeping the value of every op up to '{op.label}'")
            self.values[op.label or "", self.iteration or 0] = results
        return results


class OpChecker(Observer):
    """Evaluates the graph as it is about to be lowered, then compares each checkpoint of the run with that."""

    def __init__(self, weights: Weights, inputs: Arrays, min_cosine: float | None = None):
        self.recorder, self.inputs, self.min_cosine = Recorder(weights), inputs, min_cosine
        self.tolerance = Tolerance(1.0, 0.0)
        self.graph: ModuleOp | None = None
        self.expected: dict[tuple[str, int], tuple[str, int, Array]] = {}
        """By a checkpoint's label and iteration: the op's label, the number of its result, and the value."""
        self.ties: Ties | None = None
        self.checked = 0
        self.stray_op: str | None = None
        self.failure: str | None = None

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if self.ties is not None:
            return
        # Once a plug-in has lowered an op, the last whole graph still gives the values of all the others.
        if _stages_in(module) == {"graph"}:
            self.graph = module.clone()
        if self.graph is not None and step.name == "graph-lower":
            self.tolerance = tolerance_in(self.graph, self.min_cosine)
            self.recorder.run(self.graph, self.inputs)
            while self.recorder.values:
                (label, iteration), results = self.recorder.values.popitem()
                for number, array in enumerate(results):
                    self.expected[mid.CheckpointOp.label_for(label, number), iteration] = label, number, array
            self.ties = near_ties(self.graph, self.recorder.weights, self.inputs, self.tolerance.precision)

    def check(self, checkpoint: Checkpoint, iteration: int, actual: Array) -> None:
        found = self.expected.pop((checkpoint.op, iteration), None)
        if found is None or self.failure or self.ties is None:
            return
        self.checked += 1
        (label, number, expected), excuse = found, self.ties((checkpoint.op, iteration))
        verdict = compare_array("it", actual.reshape(expected.shape), expected, *self.tolerance, excuse=excuse)
        if not verdict.failures or verdict.worst is None:
            return
        place, got, wanted = verdict.worst
        held = np.unravel_index(np.ravel_multi_index(tuple(place), expected.shape) if place else 0, actual.shape)
        tile = checkpoint.tiles[HostLayout.from_json(checkpoint.layout).slice_of(tuple(map(int, held)))]
        self.stray_op, subject = label, f"result {number} of op" if number else "op"
        self.failure = (
            f"{subject} '{label}'{f' in iteration {iteration}' if iteration else ''} is the first to stray: "
            f"{verdict.failures[0].rpartition(';')[0]}; element {place} on tile {tile} is {got:.6g}, not {wanted:.6g}"
        )
