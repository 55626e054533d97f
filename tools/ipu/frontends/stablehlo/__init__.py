"""Upstream MLIR as a model: functions, `scf.for` and StableHLO."""

from collections.abc import Callable, Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter

from ipu_dialects.graph import Array
from ipu_dialects.stages import UPSTREAM
from ipu_dialects.weights import Weights
from ipu_passes.manager import PassManager
from ipu_passes.manager.rewriting import added_to
from ipu_passes.pipelines import named


def is_upstream(module: ModuleOp) -> bool:
    """Whether the module has calls, signatures or upstream ops, or is one function that is not yet called @main."""
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    if len(functions) == 1 and functions[0].sym_name.data != "main":
        return True
    if any(op.function_type.inputs.data or op.function_type.outputs.data for op in functions):
        return True
    return any(op.dialect_name() in UPSTREAM or isinstance(op, CallOp) for op in module.walk())


def _convert_added_ops(module: ModuleOp) -> None:
    """An op that only a plug-in knows, such as a custom call, means what the plug-in's pattern makes of it."""
    from ipu_passes.stablehlo.to_graph import PATTERNS, StablehloToGraphPass

    patterns = GreedyRewritePatternApplier(added_to(StablehloToGraphPass.name, []), dce_enabled=False)
    for op in [op for op in module.walk() if op.dialect_name() in UPSTREAM and op.name not in PATTERNS]:
        patterns.match_and_rewrite(op, PatternRewriter(op))


def import_upstream(module: ModuleOp, weights: Weights) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """Makes a graph of `module` in place. The reference that it returns interprets the text as it was written."""
    from ipu.frontends.stablehlo.interpreter import Interpreter

    original = module.clone()
    # Run bare, the passes state no settings and leave no mark, so the result is a graph like any other.
    PassManager(weights).run(module, [listed.build() for listed in named("mlir-to-graph").listed(None)])
    _convert_added_ops(original)
    return lambda inputs: Interpreter(weights).run(original, inputs)
