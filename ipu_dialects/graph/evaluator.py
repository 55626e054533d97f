"""The reference evaluator: runs a graph in numpy, with every float in f32."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects.graph.boundary import InputOp, OutputOp, ParameterOp
from ipu_dialects.graph.op import GraphOp
from ipu_dialects.graph.program import inputs_of, main_block
from ipu_dialects.graph.repeat import RepeatOp
from ipu_dialects.graph.state import AssignOp, StateOp
from ipu_dialects.graph.types import REFERENCE, Array, dtype_of, shape_of
from ipu_dialects.weights import Weights
from ipu_target.errors import IpuError


class Evaluator:
    """Override `compute` to see or change what any op makes of its operands.

    Inside a loop it is called once an iteration, and `iteration` says which. `state` holds what earlier runs
    assigned, by name and iteration; clearing it is a reset.
    """

    def __init__(self, weights: Weights | None = None):
        self.weights = weights or Weights()
        self.iteration: int | None = None
        self.state: dict[tuple[str, int | None], Array] = {}
        self._assigned: dict[tuple[str, int | None], Array] = {}
        self._inputs: Mapping[str, Array] = {}
        self._outputs: dict[str, Array] = {}

    def run(self, module: ModuleOp, inputs: Mapping[str, Array], program: str = "main") -> dict[str, Array]:
        """The outputs by name."""
        for name, op in inputs_of(module, program).items():
            if name not in inputs:
                raise IpuError(f"no array was given for input '{name}'")
            if (shape := np.shape(inputs[name])) != op.shape:
                raise IpuError(f"input '{name}' has shape {list(shape)}; expected {list(op.shape)}")
        self._inputs, self._outputs, self._assigned = inputs, {}, {}
        with np.errstate(all="ignore"):
            self._run_block(main_block(module, program), [])
        self.state |= self._assigned
        return self._outputs

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        """The results of `op`, one array each."""
        match op:
            case InputOp():
                results = self._inputs[op.tensor_name]
            case ParameterOp():
                results = op.evaluate(weights=self.weights)
            case RepeatOp():
                results = self._run_loop(op, arrays)
            case StateOp():
                results = self.state.get((op.tensor_name, self.iteration), np.broadcast_to(0, op.shape))
            case AssignOp():
                self._assigned[op.tensor_name, self.iteration], results = arrays[0], ()
            case OutputOp():
                self._outputs[op.tensor_name], results = arrays[0], ()
            case _:
                results = op.evaluate(*arrays)
        results = results if isinstance(results, tuple) else (results,)
        shapes, expected = [np.shape(array) for array in results], [shape_of(value) for value in op.results]
        if shapes != expected:
            raise IpuError(f"the reference numerics of {op.name} gave shapes {shapes}; its types say {expected}")
        return [np.asarray(array, REFERENCE[dtype_of(value)]) for array, value in zip(results, op.results, strict=True)]

    def compute_other(self, op: Operation, arrays: Sequence[Array]) -> Sequence[Array]:
        """The results of an op of another dialect."""
        raise IpuError(f"the reference evaluates graph ops only, and {op.name} is not one; pass --reference MODEL")

    def iterations(self, op: RepeatOp) -> Sequence[int]:
        return range(op.count)

    def _run_loop(self, op: RepeatOp, arrays: Sequence[Array]) -> tuple[Array, ...]:
        first, second = len(op.results), len(op.results) + op.invariants
        carried = arrays[:first]
        for iteration in self.iterations(op):
            self.iteration = iteration
            rows = [stack[iteration, ...] for stack in arrays[second:]]
            carried = self._run_block(op.body.block, [*carried, *arrays[first:second], *rows])
        self.iteration = None
        return tuple(carried)

    def _run_block(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        """Returns the operands of the terminator. An array is dropped after its last use."""
        values: dict[SSAValue, Array] = dict(zip(block.args, arguments, strict=True))
        last_user = {value: op for op in block.ops for value in op.operands}
        for op in block.ops:
            arrays = [values[value] for value in op.operands]
            if op is block.last_op:
                return arrays
            results = self.compute(op, arrays) if isinstance(op, GraphOp) else self.compute_other(op, arrays)
            values.update(zip(op.results, results, strict=True))
            for value in (*op.operands, *op.results):
                if last_user.get(value, op) is op:
                    values.pop(value, None)
        return []


def evaluate(module: ModuleOp, inputs: Mapping[str, Array], weights: Weights | None = None) -> dict[str, Array]:
    """The outputs of a graph by name."""
    return Evaluator(weights).run(module, inputs)
