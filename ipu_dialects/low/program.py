"""The function that holds a low or target program, and what it says about the graph it came from."""

from collections.abc import Mapping

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp

from ipu_target.errors import IpuError


def main_function(module: ModuleOp) -> FuncOp:
    for op in module.ops:
        if isinstance(op, FuncOp) and op.sym_name.data == "main" and len(op.body.blocks) == 1:
            return op
    raise IpuError("expected the program in a `func.func @main()` of one block")


def describe_program(function: FuncOp, flops: int, plans: Mapping[str, str]) -> None:
    """Notes the graph's useful arithmetic, and the plan of each of its ops by label."""
    function.attributes["flops"] = IntegerAttr(flops, i64)
    function.attributes["plans"] = DictionaryAttr({label: StringAttr(text) for label, text in plans.items()})


def program_flops(function: FuncOp) -> int:
    flops = function.attributes.get("flops")
    return max(flops.value.data, 0) if isinstance(flops, IntegerAttr) else 0


def program_plans(function: FuncOp) -> dict[str, str]:
    plans = function.attributes.get("plans")
    entries = plans.data.items() if isinstance(plans, DictionaryAttr) else ()
    return {label: text.data for label, text in entries if isinstance(text, StringAttr)}
