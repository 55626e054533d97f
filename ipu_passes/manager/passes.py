"""What a pass and an analysis are."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu_passes.manager.contracts import Contract

if TYPE_CHECKING:
    from ipu_passes.manager.context import PassContext

T = TypeVar("T")
ALL: Literal["all"] = "all"
"""For `Pass.preserves`: the pass makes no edits."""


@dataclass(frozen=True, eq=False)
class Analysis(Generic[T]):
    """A cached fact about an op. Ask for it with `context.analysis`."""

    name: str
    compute: Callable[..., T]
    contract: Contract | None
    local: bool
    ignores: tuple[str, ...]


ANALYSES: dict[str, Analysis[Any]] = {}


def analysis(
    name: str, contract: Contract | None, *, local: bool = False, ignores: tuple[str, ...] = ("label",)
) -> Callable[[Callable[..., T]], Analysis[T]]:
    """Makes an analysis of `compute(op, context, *arguments)`.

    A `local` one reads only the settings and the op itself: its name, types, regions, and the properties that it does
    not `ignore`. Ops that agree in those share one result.
    """

    def declare(compute: Callable[..., T]) -> Analysis[T]:
        ANALYSES[name] = Analysis(name, compute, contract, local, ignores)
        return ANALYSES[name]

    return declare


@dataclass(frozen=True)
class Pass(ModulePass):
    """An xDSL pass that is given analyses and a work ledger. Its fields are its options."""

    stage: ClassVar[str | None] = None
    """The stage it works on, or None for any. It is skipped on a module that is already past that stage."""
    produces: ClassVar[str | None] = None
    """For a lowering, the stage it must reach: an op of an earlier one is then an error."""
    contract: ClassVar[Contract | None] = None
    preserves: ClassVar[tuple[Analysis[Any] | str, ...] | Literal["all"]] = ()
    """The analyses that still hold after its edits, or their names; or ALL if it makes none."""
    in_trials: ClassVar[bool] = True
    """Whether the planner's trials run it. A pass that only writes files or checks can opt out."""
    takes_patterns: ClassVar[bool] = False
    """Whether plug-ins may add to the patterns that it applies."""

    @abstractmethod
    def run(self, module: ModuleOp, context: "PassContext") -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Runs under a manager of its own, for xDSL's drivers and for tests."""
        from ipu_passes.manager.manager import PassManager

        PassManager().run_pass(self, op)
