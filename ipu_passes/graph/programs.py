"""Makes one function of several programs, so that they are planned and placed together."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import InsertPoint, Rewriter

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph.program import empty_function
from ipu_dialects.graph.state import check_states
from ipu_passes.manager import Pass, PassContext, linear


def _is_program(function: FuncOp) -> bool:
    return any(isinstance(op, graph.OutputOp | graph.AssignOp) for op in function.walk())


def _append(function: FuncOp, module: ModuleOp, at: InsertPoint) -> None:
    name = function.sym_name.data
    block = graph.main_block(module, name)
    if "/" in name:
        raise error_at(function, "a program's name cannot have a slash in it")
    for op in function.walk():
        if isinstance(op, graph.ProgramOp):
            raise error_at(op, "a function that is already merged cannot be one of several")
        if isinstance(op, graph.GraphOp) and op.label:
            op.label = f"{name}/{op.label}"
        if isinstance(op, graph.PortOp):
            op.tensor_name = f"{name}/{op.tensor_name}"
        elif isinstance(op, graph.StateAccess):
            op.program = name
    marker = graph.ProgramOp(name)
    marker.location = function.location
    Rewriter.insert_op([marker, *map(block.detach_op, list(block.ops)[:-1])], at)


@dataclass(frozen=True)
class MergeProgramsPass(Pass):
    """Joins the functions that have outputs or assign state into @main, each after a graph.program with its name."""

    name = "graph-merge-programs"
    stage = "graph"
    contract = linear(1, workspace=1024, retained=512)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.walk(module)
        check_states(module)
        functions = [op for op in module.ops if isinstance(op, FuncOp)]
        programs = list(filter(_is_program, functions))
        if len(functions) < 2 or [function.sym_name.data for function in programs] in ([], ["main"]):
            return
        main = empty_function("main")
        main.location = programs[0].location
        for function in programs:
            _append(function, module, InsertPoint.before(main.get_return_op() or main))
        for function in functions:
            if function in programs or function.sym_name.data == "main":
                Rewriter.erase_op(function)
        module.body.block.add_op(main)
