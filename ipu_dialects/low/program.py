"""The function that holds a low or target program, and what it says about the graph it came from."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from ipu_target.errors import IpuError
from ipu_target.package import OpEntry


def main_function(module: ModuleOp) -> FuncOp:
    for op in module.ops:
        if isinstance(op, FuncOp) and op.sym_name.data == "main" and len(op.body.blocks) == 1:
            return op
    raise IpuError("expected the program in a `func.func @main()` of one block")


def _entry_attribute(entry: OpEntry) -> Attribute:
    fields = {
        "kind": StringAttr(entry.kind),
        "loop": StringAttr(entry.loop),
        "iterations": IntegerAttr(entry.iterations, i64),
        "layers": ArrayAttr(map(StringAttr, entry.layers)),
    }
    return DictionaryAttr({key: value for key, value in fields.items() if getattr(entry, key)})


def describe_program(function: FuncOp, flops: int, plans: Mapping[str, str], ops: Sequence[OpEntry] = ()) -> None:
    """Notes the graph's useful arithmetic, and by label the plan of each of its ops and what kind of op it was."""
    function.attributes["flops"] = IntegerAttr(flops, i64)
    function.attributes["plans"] = DictionaryAttr({label: StringAttr(text) for label, text in plans.items()})
    if ops:
        function.attributes["ops"] = DictionaryAttr({entry.label: _entry_attribute(entry) for entry in ops})


def program_flops(function: FuncOp) -> int:
    flops = function.attributes.get("flops")
    return max(flops.value.data, 0) if isinstance(flops, IntegerAttr) else 0


def program_plans(function: FuncOp) -> dict[str, str]:
    plans = function.attributes.get("plans")
    entries = plans.data.items() if isinstance(plans, DictionaryAttr) else ()
    return {label: text.data for label, text in entries if isinstance(text, StringAttr)}


def _entry(label: str, fields: Mapping[str, Attribute]) -> OpEntry:
    kind, loop = (text.data if isinstance(text := fields.get(key), StringAttr) else "" for key in ("kind", "loop"))
    iterations = max(count.value.data, 0) if isinstance(count := fields.get("iterations"), IntegerAttr) else 0
    layers = names.data if isinstance(names := fields.get("layers"), ArrayAttr) else ()
    return OpEntry(label, kind, loop, iterations, [name.data for name in layers if isinstance(name, StringAttr)])


def program_ops(function: FuncOp) -> list[OpEntry]:
    entries = ops.data.items() if isinstance(ops := function.attributes.get("ops"), DictionaryAttr) else ()
    return [_entry(label, fields.data) for label, fields in entries if isinstance(fields, DictionaryAttr)]


def name_seeded_weights(function: FuncOp, names: Mapping[str, str]) -> None:
    """A seeded source says only `seed7`, so the function keeps the name that the graph gave to each such weight."""
    if names:
        function.attributes["seeded"] = DictionaryAttr({key: StringAttr(name) for key, name in names.items()})


def weight_name(op: Operation, described: str) -> str:
    """The graph's name for a source that is `described` so, in the function that holds `op`."""
    names = parent.attributes.get("seeded") if (parent := op.parent_op()) else None
    name = names.data.get(described) if isinstance(names, DictionaryAttr) else None
    return name.data if isinstance(name, StringAttr) else described
