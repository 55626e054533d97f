"""Upstream MLIR as a model: functions, `scf.for` and StableHLO."""

from collections.abc import Callable, Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ipu_dialects.graph import Array
from ipu_dialects.stages import UPSTREAM
from ipu_dialects.weights import Weights


def is_upstream(module: ModuleOp) -> bool:
    """Whether the module is anything but a graph already: one `@main()` of our own ops."""
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    signatures = [(op.sym_name.data, *op.function_type.inputs, *op.function_type.outputs) for op in functions]
    return signatures not in ([], [("main",)]) or any(op.dialect_name() in UPSTREAM for op in module.walk())


def import_upstream(module: ModuleOp, weights: Weights) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """Makes a graph of `module` in place. The reference that it returns interprets the text as it was written."""
    from ipu.frontends.stablehlo.interpreter import Interpreter
    from ipu_passes.manager import PassManager
    from ipu_passes.pipelines import parse_pipeline

    original = module.clone()
    PassManager(weights).run(module, parse_pipeline("inline,stablehlo-to-graph,func-to-graph"))
    return lambda inputs: Interpreter(weights).run(original, inputs)
