"""Runs upstream MLIR in numpy, as the reference for `--check`.

It follows the specification of each op and shares no arithmetic with `stablehlo-to-graph`, so it can catch that pass
out. Calls are called, and loops are looped. Every float is f32, and integers have the widths that are written.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from ipu.frontends.stablehlo.semantics import ELEMENTWISE, evaluate, reference_type, shape_of_result
from ipu_dialects.base import error_at
from ipu_dialects.graph import Array, Evaluator, GraphOp
from ipu_dialects.stablehlo import HloOp, numpy_of
from ipu_passes.functions import entry_of
from ipu_target.errors import IpuError

_ARITH = {"addi": "add", "subi": "subtract", "muli": "multiply", "divsi": "divide", "remsi": "remainder"}


def _box(op: tensor.ExtractSliceOp | tensor.InsertSliceOp, offsets: Sequence[Array], x: Array) -> tuple[slice, ...]:
    given = iter(offsets)
    starts = [int(next(given)) if start == DYNAMIC_INDEX else start for start in op.static_offsets.get_values()]
    box = tuple(slice(start, start + size) for start, size in zip(starts, op.static_sizes.get_values(), strict=True))
    if any(part.start < 0 or part.stop > size for part, size in zip(box, x.shape, strict=True)):
        raise error_at(op, f"the slice at {starts} is outside a tensor of shape {list(x.shape)}")
    return box


def _upstream(op: Operation, arrays: Sequence[Array]) -> Any:
    match op:
        case arith.ConstantOp(value=DenseIntOrFPElementsAttr() as dense):
            return numpy_of(dense)
        case arith.ConstantOp():
            return op.value.value.data  # pyright: ignore[reportAttributeAccessIssue]
        case arith.IndexCastOp() | arith.SIToFPOp():
            return arrays[0]
        case tensor.FromElementsOp():
            return np.reshape(arrays, shape_of_result(op))
        case tensor.SplatOp() | tensor.EmptyOp():
            return np.full(shape_of_result(op), arrays[0] if arrays else 0)
        case tensor.ExtractSliceOp():
            return arrays[0][_box(op, arrays[1:], arrays[0])].reshape(shape_of_result(op))
        case tensor.InsertSliceOp():
            whole, box = arrays[1].copy(), _box(op, arrays[2:], arrays[1])
            whole[box] = arrays[0].reshape(whole[box].shape)
            return whole
    if name := _ARITH.get(op.name.removeprefix("arith.")):
        return ELEMENTWISE[name](*arrays)
    raise error_at(op, f"the reference cannot evaluate {op.name}")


class Interpreter(Evaluator):
    def run(self, module: ModuleOp, inputs: Mapping[str, Array], program: str = "main") -> dict[str, Array]:
        main = SymbolTable.lookup_symbol(module, program) or entry_of(module)
        assert isinstance(main, func.FuncOp)
        self._inputs, self._outputs = inputs, {}
        self._values: dict[SSAValue, Array] = {}
        arguments = [self._argument(f"arg{arg.index}", arg) for arg in main.body.block.args]
        with np.errstate(all="ignore"):
            results = self._run_block(main.body.block, arguments)
        # An output is i32, so a ui32 is given by its bits.
        results = [array.astype(np.int32) if array.dtype.kind == "u" else array for array in results]
        return self._outputs | {f"result{index}": array for index, array in enumerate(results)}

    def _argument(self, name: str, value: SSAValue) -> Array:
        if name not in self._inputs and name not in self.weights.names():
            raise IpuError(f"no array was given for input '{name}'")
        array = self._inputs[name] if name in self._inputs else self.weights.load(name)
        return np.asarray(array).astype(reference_type(value.type))

    def _call(self, region: Region, *arguments: Array) -> list[Array]:
        return self._run_block(region.block, arguments)

    def _run_block(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        """An array is dropped after its last use, if that is in its own block."""
        self._values.update(zip(block.args, arguments, strict=True))
        *ops, end = block.ops
        last_user = {value: op for op in block.ops for inner in op.walk() for value in inner.operands}
        for op in ops:
            if op.results and not isinstance(op, GraphOp | func.CallOp) and not last_user.keys() & op.results:
                continue
            results = self._results(op, [self._values[value] for value in op.operands])
            for value, array in zip(op.results, results, strict=True):
                self._values[value] = np.asarray(array).astype(reference_type(value.type), copy=False)
            for value in op.operands:
                if last_user[value] is op and value.owner.parent is block:
                    self._values.pop(value, None)
        return [self._values[value] for value in end.operands]

    def _results(self, op: Operation, arrays: list[Array]) -> Sequence[Any]:
        match op:
            case GraphOp():
                return self.compute(op, arrays)
            case func.CallOp():
                callee = SymbolTable.lookup_symbol(op, op.callee)
                assert isinstance(callee, func.FuncOp)
                return self._call(callee.body, *arrays)
            case scf.ForOp():
                carried = arrays[3:]
                for index in range(*map(int, arrays[:3])):
                    carried = self._call(op.body, np.asarray(index, arrays[0].dtype), *carried)
                return carried
            case HloOp():
                results = evaluate(op, arrays, self._call)
                return results if isinstance(results, list) else [results]
        return [_upstream(op, arrays)]
