"""The dialects, loaded when an op of theirs is first met."""

import functools
import importlib
from collections.abc import Callable

from xdsl.context import Context
from xdsl.ir import Dialect, Operation

from ipu_dialects.stages import STAGES


def _load(module: str, name: str) -> Dialect:
    return getattr(importlib.import_module(module), name)


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "builtin": functools.partial(_load, "xdsl.dialects.builtin", "Builtin"),
    "func": functools.partial(_load, "xdsl.dialects.func", "Func"),
    "arith": functools.partial(_load, "xdsl.dialects.arith", "Arith"),
    "scf": functools.partial(_load, "xdsl.dialects.scf", "Scf"),
    "math": functools.partial(_load, "xdsl.dialects.math", "Math"),
    "vector": functools.partial(_load, "xdsl.dialects.vector", "Vector"),
    "tile": functools.partial(_load, "ipu_dialects.tile", "DIALECT"),
    "tensor": functools.partial(_load, "xdsl.dialects.tensor", "Tensor"),
    "pdl": functools.partial(_load, "xdsl.dialects.pdl", "PDL"),
    **{name: functools.partial(_load, "ipu_dialects.stablehlo", name.upper()) for name in ("stablehlo", "chlo", "sdy")},
    **{stage: functools.partial(_load, f"ipu_dialects.{stage}", "DIALECT") for stage in STAGES},
}
PLUGIN_OPS: dict[str, type[Operation]] = {}


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered=allow_unregistered)
    for name, factory in DIALECTS.items():
        context.register_dialect(name, factory)
    context.load_registered_dialect("builtin")
    for op in PLUGIN_OPS.values():
        context.load_op(op)
    return context
