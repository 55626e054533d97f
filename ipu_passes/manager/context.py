"""What a running pass or analysis can ask of the manager."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ipu_dialects.base import Diagnostic, place_of, position_of
from ipu_dialects.settings import Settings, settings
from ipu_passes.manager.cache import AnalysisCache, CachedResult, StaleAnalysis, check_scope
from ipu_passes.manager.contracts import Census, Contract
from ipu_passes.manager.ledger import Ledger, MissingContract
from ipu_passes.manager.passes import Analysis
from ipu_passes.manager.rewriting import added_to, apply_patterns
from ipu_passes.manager.snapshot import Watch, nested_ops, take_census
from ipu_target.errors import printable_lines

if TYPE_CHECKING:
    from ipu_dialects.weights import Weights
    from ipu_passes.manager.manager import PassManager, PipelineStep

T = TypeVar("T")


class PassContext:
    """What a running pass or analysis can ask of the manager."""

    def __init__(self, manager: "PassManager", module: ModuleOp, ledger: Ledger, cache: AnalysisCache):
        self._manager, self._module, self._ledger, self._cache = manager, module, ledger, cache
        self.jobs = manager.jobs
        self.results = manager.results
        """By-products of the whole run, for the caller. No pass may need them, or printed IR would not resume."""

    @functools.cached_property
    def settings(self) -> Settings:
        return settings(self._module)

    @property
    def weights(self) -> "Weights":
        """The parameters' values, to read and never to change."""
        return self._manager.weights_for(self._module)

    @property
    def is_trial(self) -> bool:
        """Whether the module is a planner's copy. A pass must then make the same edits, but write no files."""
        return self._manager.is_trial

    def shared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(*arguments)`, made once for the whole run, trials included. It is the home of caches."""
        if (key := (make, arguments)) not in self._manager.shared:
            self._manager.shared[key] = make(*arguments)
        return self._manager.shared[key]

    def analysis(self, analysis: Analysis[T], op: Operation, *arguments: Hashable) -> T:
        """The result of `analysis` on `op`, computed only if no current one is cached."""
        ledger, cache, asker = self._ledger, self._cache, self._ledger.active[0].name
        ledger.check_open()
        key = cache.key(analysis, op, arguments)
        if entry := cache.find(key):
            ledger.hit(analysis.name)
            checking = self._manager.check_analyses and ledger is self._manager.ledger
            if checking and not self._manager.is_true(entry, op, self._module):
                raise StaleAnalysis(
                    f"analysis '{analysis.name}' gave pass '{asker}' a stale result: it reads more than its op and "
                    "the settings, or a pass changed the result that it was served"
                )
        else:
            check_scope(analysis, op, asker)
            entry = CachedResult(analysis, arguments, None if analysis.local else Watch(op))
            census = take_census(op, self.settings.tiles)
            with ledger.running("analysis", analysis.name, self._manager.bounds(analysis, census, op)) as account:
                cache.compute(key, entry, lambda: analysis.compute(op, self, *arguments))
            self._manager.audit(account)
        cache.note_use(entry)
        return entry.value

    def trial(self, copy: ModuleOp, finish: "Sequence[PipelineStep]" = ()) -> None:
        """Runs on `copy`, quietly, the passes that are to follow this one, and then `finish`."""
        self._manager.trial(copy, finish)

    def assume_fit(self) -> bool:
        """Whether the planner may leave out a trial that would only show that the program fits. Internal."""
        return self._manager.assume_fit()

    def admit(self, step: Contract, **census: int) -> None:
        """Charges one step of work before it runs. `census` takes the fields of `Census`."""
        bounds = step.estimate(Census(**{"tiles": self.settings.tiles, **census}), None)
        self._ledger.charge(step.name or self._ledger.active[-1].name, bounds)
        self._ledger.active[-1].add_step(bounds)

    def visit(self, count: int = 1) -> None:
        """Counts work done: ops, rows or candidates looked at."""
        self._ledger.visit(int(count))

    def walk(self, op: Operation) -> list[Operation]:
        """`op` and the ops inside it, in order, each counted as a visit."""
        ops = nested_ops(op)
        self.visit(len(ops))
        return ops

    def rewrite(self, op: Operation, patterns: Sequence[RewritePattern], recursive: bool = True) -> bool:
        """Applies patterns inside `op` and says whether any did. New ops take the location of the one matched.

        If `recursive`, it runs until nothing changes and erases dead ops. Otherwise it visits each op once.
        """
        return apply_patterns(op, added_to(self._ledger.active[-1].name, patterns), recursive, self.visit)

    def remark(self, op: Operation, message: str) -> None:
        self._manager.report(Diagnostic(place_of(op), position_of(op), message, "remark"))

    def warn(self, op: Operation, message: str) -> None:
        self._manager.report(Diagnostic(place_of(op), position_of(op), message, "warning"))

    def print(self, text: str) -> None:
        self._manager.output(printable_lines(text.removesuffix("\n")))

    def progress(self, items: Iterable[T], description: str) -> Iterable[T]:
        return self._manager.progress(items, description)

    def require_contracts(self) -> None:
        """Refuses to go on if anything has run without a contract."""
        for name in self._manager.uncontracted:
            raise self._ledger.refuse(MissingContract, name, "it has no work contract, which records require")
