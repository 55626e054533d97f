"""Adding a plug-in's ops and passes to the compiler's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ipu_dialects.registry import PLUGIN_OPS, new_context
from ipu_passes.default_pipeline import NAMED, PLACED
from ipu_passes.manager.rewriting import ADDED_PATTERNS
from ipu_passes.registry import PLUGIN_PASSES, pass_names
from ipu_target.errors import IpuError

P = TypeVar("P", bound=type[ModulePass])
Q = TypeVar("Q", bound=type[Operation])


def register_pass(cls: P) -> P:
    """Makes a pass available to `--pass-pipeline` and `--list-passes`."""
    if cls.name in (*pass_names(), *NAMED):
        raise IpuError(f"there is already a pass called '{cls.name}'")
    PLUGIN_PASSES[cls.name] = cls
    return cls


def register_op(cls: Q) -> Q:
    """Makes the parser know an op."""
    if new_context().get_optional_op(cls.name):
        raise IpuError(f"there is already an op called '{cls.name}'")
    PLUGIN_OPS[cls.name] = cls
    return cls


def _tables() -> list[dict[Any, Any]]:
    """Every table that a plug-in can add to, with the built-in entries already there."""
    from ipu.frontends.onnx import OPERATORS
    from ipu_device.kernels import functions, kernels
    from ipu_passes.lowerings import lowering

    lowering.load_built_ins()
    return [
        PLUGIN_OPS,
        PLUGIN_PASSES,
        PLACED,
        ADDED_PATTERNS,
        OPERATORS,
        kernels(),
        functions.FUNCTIONS,
        lowering.LOWERINGS,
    ]


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """Undoes the block's registrations if it fails."""
    saved = [(table, dict(table)) for table in _tables()]
    try:
        yield
    except BaseException:
        for table, before in saved:
            table.clear()
            table.update(before)
        raise
