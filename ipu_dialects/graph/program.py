"""A graph as a whole: a module with one `func.func @main()` of graph ops."""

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


def empty_module() -> ModuleOp:
    return ModuleOp([FuncOp("main", ((), ()), Region(Block([ReturnOp()])))])


def main_block(module: ModuleOp) -> Block:
    for op in module.ops:
        if isinstance(op, FuncOp) and op.sym_name.data == "main" and len(op.body.blocks) == 1:
            if op.body.block.args or op.function_type.outputs.data:
                raise error_at(op, "@main takes and returns nothing; use graph.input and graph.output")
            return op.body.block
    raise IpuError("expected a graph: a module with a `func.func @main()` of one block")


def graph_ops(root: Operation) -> Iterator[GraphOp]:
    """Every graph op under `root`, loop bodies included, in order."""
    return (op for op in root.walk() if isinstance(op, GraphOp))


def _ports(module: ModuleOp, kind: type[PortT]) -> dict[str, PortT]:
    ports: dict[str, PortT] = {}
    for op in main_block(module).ops:
        if isinstance(op, kind) and ports.setdefault(op.tensor_name, op) is not op:
            raise error_at(op, f"the name '{op.tensor_name}' is used twice")
    return ports


def inputs_of(module: ModuleOp) -> dict[str, InputOp]:
    return _ports(module, InputOp)


def outputs_of(module: ModuleOp) -> dict[str, OutputOp]:
    return _ports(module, OutputOp)


def total_flops(module: ModuleOp) -> int:
    return sum(op.flops for op in main_block(module).ops if isinstance(op, GraphOp))
