"""What plain `xdsl-opt` finds through the entry point `xdsl.universe`: our dialects, passes and named pipelines."""

import dataclasses
import functools

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait
from xdsl.universe import XDSL_UNIVERSE, Universe

from ipu_dialects.registry import DIALECTS
from ipu_dialects.stages import STAGES
from ipu_passes import registry
from ipu_passes.default_pipeline import NAMED


class _Canonical(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        from ipu_passes.canonicalize import canonical_patterns

        return tuple(canonical_patterns())


def _dialect(name: str) -> Dialect:
    """xDSL's canonicalize asks each op for its patterns. Ours live with the passes, which dialects do not import."""
    dialect = DIALECTS[name]()
    for op in dialect.operations:
        op.traits.add_trait(_Canonical())
    return dialect


def _apply(step: ModulePass, ctx: Context, op: ModuleOp) -> None:
    from ipu_passes.configure import ConfigurePass
    from ipu_passes.manager import PassManager
    from ipu_passes.pipelines import named

    given = {name: value for name, value in vars(step).items() if value not in (None, ())}
    pipeline = named(step.name, **given)
    PassManager().run(op, [pipeline if step.name in NAMED else ConfigurePass(tuple(pipeline.given.items()))])


def _with_options(name: str) -> type[ModulePass]:
    """xDSL reads a pass's options from its fields, so `configure` and each pipeline get one for each compile option."""
    from ipu_passes.options import OPTIONS

    fields = [
        (key, tuple[str, ...], ())
        if isinstance(option.default, tuple)
        else (key, int | float | bool | str | None, None)
        for key, option in OPTIONS.items()
    ]
    namespace = {"name": name, "apply": _apply}
    return dataclasses.make_dataclass("Pipeline", fields, bases=(ModulePass,), namespace=namespace, frozen=True)


_PASSES = {name: functools.partial(registry.pass_type, name) for name in registry.pass_names()}
_PASSES |= {name: functools.partial(_with_options, name) for name in ("configure", *NAMED)}

UNIVERSE = Universe(
    all_dialects={name: functools.partial(_dialect, name) for name in DIALECTS if name in (*STAGES, "tile")},
    # A name that xDSL has too, such as cse, would stop xdsl-opt. Its own pass works on our ops.
    all_passes={name: factory for name, factory in _PASSES.items() if name not in XDSL_UNIVERSE.all_passes},
)
