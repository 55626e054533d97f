"""The inputs of `--calibrate`, and evaluating a graph on them as admitted work."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph import Array
from ipu_dialects.graph.inputs import read_arrays
from ipu_dialects.graph.types import convert
from ipu_passes.manager import PassContext, linear
from ipu_target.errors import IpuError
from ipu_target.host_memory import HostMemoryError, admit_bytes

HEADROOM = 2.0
"""Room is left for other inputs to give values this much larger than the samples did."""

EVALUATED_BYTES = 12
"""For each element of the largest result: it, an operand and a temporary, in f32."""

Sample = Mapping[str, Array]
EVALUATION = linear(1, workspace=256, retained=256, copies=1, keeps=0, tables=3 << 18, name="evaluate-graph")


def read_samples(path: str, module: ModuleOp) -> list[Sample]:
    """Each array holds one input, or several stacked or joined along the first axis."""
    inputs = graph.inputs_of(module)
    arrays = read_arrays(path, list(inputs))
    batches: dict[str, Array] = {}
    for name, op in inputs.items():
        if (array := arrays.get(name)) is None:
            raise IpuError(f"{path}: no array for input '{name}'; it has {', '.join(arrays) or 'none'}")
        joined = array.ndim == len(op.shape) and array.shape[1:] == op.shape[1:]
        if not (joined or array.shape[1:] == op.shape) or not array.size or array.size % graph.size_of(op.result):
            raise IpuError(f"{path}: '{name}' has shape {list(array.shape)}; expected one or more of {list(op.shape)}")
        batches[name] = convert(array, "f32" if op.dtype in graph.FLOATS else op.dtype).reshape(-1, *op.shape)
    if len(counts := {len(batch) for batch in batches.values()}) > 1:
        raise IpuError(f"{path}: the arrays hold different numbers of samples")
    return [{name: batch[index] for name, batch in batches.items()} for index in range(max(counts, default=1))]


def admit_evaluation(module: ModuleOp) -> None:
    """Refuses, by the op's name, a graph with a tensor that the host could not evaluate."""
    values = [value for op in graph.graph_ops(module) if op.operands for value in op.results]
    if largest := max(values, key=graph.size_of, default=None):
        try:
            admit_bytes(
                EVALUATED_BYTES * graph.size_of(largest), f"evaluating {list(graph.shape_of(largest))} elements"
            )
        except HostMemoryError as error:
            raise error_at(largest.op, str(error)) from None


def evaluate_on(
    samples: Sequence[Sample], evaluator: graph.Evaluator, module: ModuleOp, context: PassContext
) -> list[Sample]:
    admit_evaluation(module)
    ops = list(graph.graph_ops(module))
    worked_on = [op for op in ops if not isinstance(op, graph.RepeatOp)]  # A loop only indexes its stacks.
    largest = max((graph.size_of(value) for op in worked_on for value in op.operands), default=0)
    weights = sum(graph.size_of(op.result) for op in ops if not op.operands)
    results: list[Sample] = []
    for sample in context.progress(samples, "calibrating"):
        context.admit(EVALUATION, ops=len(ops), bytes=8 * weights + 64 * largest)
        context.visit(len(ops))
        results.append(evaluator.run(module, sample))
    return results
