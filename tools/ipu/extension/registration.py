"""Adding what a plug-in declares to the compiler's tables."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from xdsl.ir import Dialect, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ipu_dialects.graph import GraphOp
from ipu_dialects.registry import DIALECTS, PLUGIN_OPS, new_context
from ipu_passes.default_pipeline import NAMED, PLACED, place, positions
from ipu_passes.legalise.added import ADDED_DECOMPOSITIONS
from ipu_passes.manager.rewriting import ADDED_PATTERNS, BUILT_IN_BENEFIT, add_pattern
from ipu_passes.registry import PLUGIN_PASSES, canonical, pass_names, pass_type
from ipu_target.errors import IpuError

P = TypeVar("P", bound=type[ModulePass])
R = TypeVar("R", bound=RewritePattern | type[RewritePattern])
F = TypeVar("F", bound=Callable[..., Any])
Q = TypeVar("Q", bound=type[Operation])


@overload
def register_pass(cls: P, /, *, before: str | None = None, after: str | None = None) -> P: ...


@overload
def register_pass(*, before: str | None = None, after: str | None = None) -> Callable[[P], P]: ...


def register_pass(cls: Any = None, /, *, before: str | None = None, after: str | None = None) -> Any:
    """A class decorator that makes a pass available to `--pass-pipeline` and `--list-passes`.

    With `before` or `after`, the name of a pass or a named pipeline, it also joins the default pipeline there.
    """
    if cls is None:
        return functools.partial(register_pass, before=before, after=after)
    if not (isinstance(cls, type) and issubclass(cls, ModulePass) and isinstance(getattr(cls, "name", None), str)):
        raise IpuError(f"register_pass takes a subclass of Pass that has a `name`, not {cls!r}")
    if cls.name in (*pass_names(), *NAMED):
        raise IpuError(f"there is already a pass called '{cls.name}'")
    if before or after:
        if missing := sorted(cls.required_fields()):
            raise IpuError(f"'{cls.name}' cannot join the default pipeline: its option '{missing[0]}' has no default")
        _check_stage(cls, before and canonical(before), after and canonical(after))
        place(cls.name, before and canonical(before), after and canonical(after))
    PLUGIN_PASSES[cls.name] = cls
    return cls


def _check_stage(cls: type[ModulePass], before: str | None, after: str | None) -> None:
    """A pass for another stage than its place has would be skipped, or would fail, in every compile."""
    stage, anchor = getattr(cls, "stage", None), after or before or ""
    passes = [pass_type(position.name) for position in positions() if position.is_part_of(anchor)]
    if stage and passes:
        neighbour = passes[-1 if after else 0]
        there = (getattr(neighbour, "produces", None) if after else None) or getattr(neighbour, "stage", None)
        if there not in (None, stage):
            where = f"{'after' if after else 'before'} '{anchor}'"
            raise IpuError(f"'{cls.name}' works on {stage} IR, but {where} the module is {there} IR")


def register_pattern(to: str, benefit: int = BUILT_IN_BENEFIT + 1) -> Callable[[R], R]:
    """Adds a `RewritePattern`, as a class or an instance, to the conversion or canonicalisation called `to`.

    Patterns are tried from the highest benefit down. Ours have the benefit 1, and come first among equals.
    """
    name = canonical(to) if isinstance(to, str) else None
    if name not in pass_names() or not getattr(pass_type(name), "takes_patterns", False):
        known = ", ".join(name for name in pass_names() if getattr(pass_type(name), "takes_patterns", False))
        raise IpuError(f"register_pattern takes the name of a pass, one of {known}; got {to!r}")

    def register(pattern: R) -> R:
        instance = pattern() if isinstance(pattern, type) else pattern
        if not isinstance(instance, RewritePattern):
            raise IpuError(f"register_pattern takes a RewritePattern, not {pattern!r}")
        add_pattern(name, instance, benefit)
        return pattern

    return register


def register_decomposition(op: type[GraphOp]) -> Callable[[F], F]:
    """Gives a graph op a decomposition: `function(g, op, *operands)` builds its results with the graph builder `g`.

    It is used unless a plug-in has a lowering for the same class. It may return None to leave an op as it is.
    """
    if not (isinstance(op, type) and issubclass(op, GraphOp)):
        raise IpuError(f"register_decomposition takes the class of a graph op, not {op!r}")

    def register(function: F) -> F:
        if op in ADDED_DECOMPOSITIONS:
            raise IpuError(f"a plug-in has already given '{op.name}' a decomposition")
        ADDED_DECOMPOSITIONS[op] = function
        return function

    return register


def register_dialect(dialect: Dialect) -> Dialect:
    """Makes the parser know a whole xDSL dialect: its ops, types and attributes."""
    if not isinstance(dialect, Dialect):
        raise IpuError(f"register_dialect takes an xdsl.ir.Dialect, not {dialect!r}")
    if dialect.name in DIALECTS:
        raise IpuError(f"there is already a dialect called '{dialect.name}'")
    for op in dialect.operations:
        if op.name in PLUGIN_OPS:
            raise IpuError(f"there is already an op called '{op.name}'")
    DIALECTS[dialect.name] = lambda: dialect
    return dialect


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
        ADDED_DECOMPOSITIONS,
        DIALECTS,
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
