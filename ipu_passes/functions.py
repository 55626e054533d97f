"""Passes on functions: inlining calls, and making the ports of a graph from the signature of @main."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph.types import describe
from ipu_dialects.parsing import MAX_OPS
from ipu_passes.manager import Pass, PassContext, linear

INLINED = linear(1, workspace=4096, retained=4096, name="inlined-call")
"""For each copy of a function's body, which the census of the pass saw only once."""
PORTS = linear(0, workspace=4096, retained=4096, name="ports")


def _functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}


def _is_private(function: FuncOp) -> bool:
    return function.sym_visibility == StringAttr("private") and function.sym_name.data != "main"


def _callees_first(functions: dict[str, FuncOp]) -> list[CallOp]:
    """Every call, those inside a function before those to it. It refuses what cannot be inlined before anything is."""
    calls = {name: [op for op in function.walk() if isinstance(op, CallOp)] for name, function in functions.items()}
    callees = {name: [call.callee.string_value() for call in ops] for name, ops in calls.items()}
    for call in (call for ops in calls.values() for call in ops):
        if (callee := functions.get(call.callee.string_value())) is None or not callee.body.blocks:
            raise error_at(call, f"{call.callee} has no body in this module, so it cannot be inlined")
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise error_at(functions[cycle[0]], f"recursion cannot be inlined: @{' calls @'.join(cycle)}") from None
    sizes: dict[str, int] = {}
    for name in order:
        sizes[name] = len(list(functions[name].walk())) + sum(sizes[callee] for callee in callees[name])
        if sizes[name] > MAX_OPS:
            raise error_at(functions[name], f"inlined, @{name} would have more than {MAX_OPS:,} ops")
    return [call for name in order for call in calls[name]]


def inline_calls(module: ModuleOp, context: PassContext) -> None:
    functions = _functions(module)
    called = set()
    for call in _callees_first(functions):
        called.add(name := call.callee.string_value())
        body = functions[name].body.block
        mapping: dict[SSAValue, SSAValue] = dict(zip(body.args, call.operands, strict=True))
        *ops, end = body.ops
        context.admit(INLINED, ops=len(list(body.walk())))
        context.visit(len(ops))
        Rewriter.replace_op(call, [op.clone(mapping) for op in ops], [mapping[value] for value in end.operands])
    has_public = not all(map(_is_private, functions.values()))
    for name, function in functions.items():
        if name != "main" and (name in called or (has_public and _is_private(function))):
            Rewriter.erase_op(function)


@dataclass(frozen=True)
class InlinePass(Pass):
    """Replaces every func.call with the body of its function, and erases the called and the private functions."""

    name = "inline"
    contract = linear(1, workspace=256, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.walk(module)
        inline_calls(module, context)


def entry_of(module: ModuleOp) -> FuncOp | None:
    """@main, or else the only public function that nothing calls."""
    functions = _functions(module)
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}
    roots = [function for name, function in functions.items() if name not in called]
    public = [function for function in roots if not _is_private(function)] or roots
    if "main" in functions or len(public) < 2:
        return functions.get("main", next(iter(public), None))
    raise error_at(public[1], f"there are {len(public)} public functions; call the one to compile @main")


def _make_ports(function: FuncOp, parameters: set[str]) -> None:
    block = function.body.block
    if not isinstance(end := block.last_op, ReturnOp):
        raise error_at(function, "expected the function to end with func.return")
    ports: list[Operation] = []
    for index, argument in enumerate(list(block.args)):
        kind = graph.ParameterOp if f"arg{index}" in parameters else graph.InputOp
        ports.append(port := kind(f"arg{index}", *describe(argument.type)))
        port.location, port.result.name_hint = function.location, argument.name_hint
        argument.replace_all_uses_with(port.result)
        block.erase_arg(argument)
    Rewriter.insert_op(ports, InsertPoint.at_start(block))
    for index, value in enumerate(end.operands):
        block.insert_op_before(output := graph.OutputOp(f"result{index}", value), end)
        output.location = end.location
    end.operands = []
    function.function_type = FunctionType.from_lists([], [])


@dataclass(frozen=True)
class FuncToGraphPass(Pass):
    """Makes inputs arg0, arg1.. of the arguments of @main, and outputs result0.. of its results.

    An argument that the weights file names becomes a parameter. The other functions are erased, so calls must have
    been inlined.
    """

    name = "func-to-graph"
    stage = "graph"
    contract = linear(1, workspace=256, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if call := next((op for op in context.walk(module) if isinstance(op, CallOp)), None):
            raise error_at(call, "a call remains; run the pass 'inline' first")
        if (main := entry_of(module)) is None:
            return
        if not main.body.blocks:
            raise error_at(main, f"@{main.sym_name.data} has no body")
        try:
            for type in (*main.function_type.inputs, *main.function_type.outputs):
                describe(type)
        except VerifyException as error:
            raise error_at(main, f"an argument or result of @{main.sym_name.data} is refused: {error}") from None
        for other in [function for function in _functions(module).values() if function is not main]:
            Rewriter.erase_op(other)
        if main.function_type.inputs.data or main.function_type.outputs.data:
            context.admit(PORTS, ops=len(main.function_type.inputs) + len(main.function_type.outputs))
            _make_ports(main, set(context.weights.names()))
        main.properties = {"sym_name": StringAttr("main"), "function_type": main.function_type}
