"""A graph as a whole: a module with a `func.func @main()` of graph ops, or with one function for each program."""

from collections.abc import Iterator
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from ipu_dialects.base import error_at
from ipu_dialects.graph.boundary import InputOp, OutputOp, PortOp
from ipu_dialects.graph.op import GraphOp
from ipu_target.errors import IpuError

PortT = TypeVar("PortT", bound=PortOp)


def empty_function(name: str) -> FuncOp:
    return FuncOp(name, ((), ()), Region(Block([ReturnOp()])))


def empty_module() -> ModuleOp:
    return ModuleOp([empty_function("main")])


def main_block(module: ModuleOp, name: str = "main") -> Block:
    for op in module.ops:
        if isinstance(op, FuncOp) and op.sym_name.data == name and len(op.body.blocks) == 1:
            if op.body.block.args or op.function_type.outputs.data:
                raise error_at(op, f"@{name} takes and returns nothing; use graph.input and graph.output")
            return op.body.block
    raise IpuError(f"expected a graph: a module with a `func.func @{name}()` of one block")


def graph_ops(root: Operation) -> Iterator[GraphOp]:
    """Every graph op under `root`, loop bodies included, in order."""
    return (op for op in root.walk() if isinstance(op, GraphOp))


def _ports(module: ModuleOp, kind: type[PortT], program: str = "main") -> dict[str, PortT]:
    ports: dict[str, PortT] = {}
    for op in main_block(module, program).ops:
        if isinstance(op, kind) and ports.setdefault(op.tensor_name, op) is not op:
            raise error_at(op, f"the name '{op.tensor_name}' is used twice")
    return ports


def inputs_of(module: ModuleOp, program: str = "main") -> dict[str, InputOp]:
    return _ports(module, InputOp, program)


def outputs_of(module: ModuleOp) -> dict[str, OutputOp]:
    return _ports(module, OutputOp)


def total_flops(module: ModuleOp) -> int:
    return sum(op.flops for op in main_block(module).ops if isinstance(op, GraphOp))
