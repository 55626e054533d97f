"""Runs passes: admits their work, keeps analyses true, and verifies what they leave."""

import dataclasses
import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ipu_dialects.base import Diagnostic, error_at
from ipu_dialects.registry import new_context
from ipu_dialects.settings import settings
from ipu_dialects.stages import STAGES, op_stage
from ipu_dialects.verification import Verified, check_legal, verify
from ipu_passes.manager.cache import AnalysisCache, CachedResult, StaleAnalysis, same
from ipu_passes.manager.context import PassContext
from ipu_passes.manager.contracts import Bounds, Census, Contract
from ipu_passes.manager.ledger import Account, BoundOverflow, Ledger, MissingContract, UnmodelledOption, WorkError
from ipu_passes.manager.observer import Observer
from ipu_passes.manager.passes import ALL, Analysis, Pass
from ipu_passes.manager.snapshot import RESUME_MARK, Watch, nested_ops, restore, take_census
from ipu_target.errors import printable_lines
from ipu_target.memory_map import OutOfMemoryError

if TYPE_CHECKING:
    from ipu_dialects.weights import Weights

T = TypeVar("T")


class Pipeline(Protocol):
    """A part of a pipeline that runs several passes, each through `PassManager.run_pass`."""

    def run_under(self, manager: "PassManager", module: ModuleOp) -> None: ...


PipelineStep = ModulePass | Pipeline


def _to_stderr(diagnostic: Diagnostic) -> None:
    print(printable_lines(str(diagnostic)), file=sys.stderr)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """IR is one large web of cycles. At Python's usual pace, collecting it takes more than linear time."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 20_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@dataclass
class _Known:
    """What was last learnt about a module. It holds for as long as its watch does."""

    watch: Watch
    census: Census
    stage: str | None


@dataclass
class PassManager:
    weights: "Weights | None" = None
    """Parameters held in memory. By default they are read from the file that the module names."""
    work_limit: int | None = None
    check_analyses: bool = False
    """Recompute every cached result that is served, and compare."""
    require_contracts: bool = False
    jobs: int = field(default_factory=lambda: os.cpu_count() or 1)
    observers: list[Observer] = field(default_factory=list)
    report: Callable[[Diagnostic], None] = _to_stderr
    output: Callable[[str], None] = print
    progress: Callable[[Iterable[Any], str], Iterable[Any]] = lambda items, description: items
    is_trial: bool = False
    verifies: bool = True

    def __post_init__(self) -> None:
        self.ledger, self.cache = Ledger(self.work_limit), AnalysisCache()
        self.results: dict[str, Any] = {}
        self.shared: dict[Hashable, Any] = {}
        self.uncontracted: list[str] = []
        self.verify_seconds = 0.0
        self._warned: set[str] = set()
        self._pending: list[deque[PipelineStep]] = []
        self._known: _Known | None = None
        self._verified: Verified = {}
        self._is_hopeful = self._has_assumed = False

    def run(self, module: ModuleOp, steps: Sequence[PipelineStep], description: str | None = None) -> None:
        """Runs passes and pipelines. With a `description`, it shows their progress."""
        assert not isinstance(steps, str), "the manager knows no pipeline; pass parse_pipeline(text)"
        self._pending.append(queue := deque(steps))
        try:
            for step in self.progress(steps, description) if description else steps:
                queue.popleft()
                if isinstance(step, ModulePass):
                    self.run_pass(step, module)
                else:
                    step.run_under(self, module)
        finally:
            self._pending.pop()

    def run_hopefully(self, module: ModuleOp, steps: Sequence[PipelineStep]) -> None:
        """Like `run`, for steps that end in target IR, and with the same result. Internal.

        A pass may take it that the program fits, and save the trial that would show it. If the program then does not,
        the module is put back and the steps run again with no such licence.
        """
        spare, self._is_hopeful, self._has_assumed = module.clone(), True, False
        try:
            return self.run(module, steps)
        except OutOfMemoryError:
            if not self._has_assumed:
                raise
        finally:
            self._is_hopeful = False
        restore(module, spare)
        self.run(module, steps)

    def assume_fit(self) -> bool:
        """Whether a pass may take it that the program fits. Internal."""
        self._has_assumed |= self._is_hopeful
        return self._is_hopeful

    def trial(self, copy: ModuleOp, finish: Sequence[PipelineStep]) -> None:
        """Runs the steps that have yet to run, and then `finish`, on a copy of the module.

        To save time nothing is verified, unless a pass fails. The trial is then run again to find the one at fault.
        """
        steps, spare = [*(step for queue in reversed(self._pending) for step in queue), *finish], copy.clone()
        try:
            self._for_trial(verifies=False).run(copy, steps)
        except (OutOfMemoryError, WorkError):
            raise
        except Exception:
            self._for_trial(verifies=True).run(spare, steps)
            raise

    def _for_trial(self, verifies: bool) -> "PassManager":
        quiet: dict[str, Any] = {"observers": [], "report": lambda _: None, "output": lambda _: None}
        manager = dataclasses.replace(self, is_trial=True, verifies=verifies, progress=lambda items, _: items, **quiet)
        manager.ledger, manager.shared, manager.cache = self.ledger, self.shared, AnalysisCache(self.cache.local)
        return manager

    @_rare_collections()
    def run_pass(self, step: ModulePass, module: ModuleOp, mark: str | None = None) -> None:
        """Runs one pass, unless the module is past its stage. `mark` is noted in the module once it is done."""
        known = self._learn(module)
        if not self._is_due(step, module, known.stage):
            return
        bounds = self.bounds(step, known.census, step)
        for observer in self.observers:
            observer.before(step, module)
        try:
            changed = self._run_admitted(step, module, bounds, known)
        except Exception as error:
            for observer in self.observers:
                observer.crashed(step, error)
            raise
        if mark:
            module.attributes[RESUME_MARK] = StringAttr(mark)
        for observer in self.observers:
            observer.after(step, module, changed)

    def analyse(self, analysis: Analysis[T], module: ModuleOp) -> T:
        """An analysis of the module, for a caller that is not a pass."""
        with self.ledger.running("pass", "caller", Bounds(analyses=1)):
            return PassContext(self, module, self.ledger, self.cache).analysis(analysis, module)

    def bounds(self, work: ModulePass | Analysis[Any], census: Census, subject: Any) -> Bounds:
        """What the contract of a pass or analysis allows on an input with this census."""
        contract: Contract | None = getattr(work, "contract", None)
        if contract is None:
            self._allow_uncontracted(work.name)
            return Bounds()
        for option in dataclasses.fields(work) if isinstance(work, ModulePass) else ():
            if option.name not in contract.models and getattr(work, option.name) != option.default:
                reason = f"its contract (version {contract.version}) does not model the option '{option.name}'"
                raise self.ledger.refuse(UnmodelledOption, work.name, reason)
        try:
            return contract.estimate(census, subject)
        except OverflowError:
            raise self.ledger.refuse(BoundOverflow, work.name, "its work bound overflows 64 bits") from None

    def audit(self, account: Account) -> None:
        """Warns, once, of work beyond a contract. Under a limit the ledger has already stopped it."""
        if account.name not in (*self._warned, *self.uncontracted) and (excess := account.excess):
            self._warned.add(account.name)
            self.report(Diagnostic(f"'{account.name}'", None, f"{excess}; declare a larger contract", "warning"))

    def is_true(self, cached: CachedResult, op: Operation, module: ModuleOp) -> bool:
        """Whether a cached result is what the analysis gives now."""
        ledger = Ledger()
        with ledger.running("pass", "check-analyses", Bounds()):
            fresh = PassContext(self, module, ledger, AnalysisCache()).analysis(cached.analysis, op, *cached.arguments)
        return same(cached.value, fresh)

    def weights_for(self, module: ModuleOp) -> "Weights":
        from ipu_dialects.weights import Weights

        if self.weights is not None:
            return self.weights
        if (key := (Weights, path := settings(module).weights)) not in self.shared:
            self.shared[key] = Weights(path=path)
        return self.shared[key]

    def _allow_uncontracted(self, name: str) -> None:
        if self.work_limit is not None or self.require_contracts:
            need = "records require" if self.work_limit is None else "--work-limit requires"
            raise self.ledger.refuse(MissingContract, name, f"it has no work contract, which {need}")
        if name not in self.uncontracted:
            self.uncontracted.append(name)
            advice = "declare one, such as `contract = linear()`"
            self.report(Diagnostic(f"'{name}'", None, f"it has no work contract; {advice}", "warning"))

    def _learn(self, module: ModuleOp) -> _Known:
        if self._known is None or self._known.watch.root is not module or not self._known.watch.holds():
            present = {op_stage(op) for op in {type(op): op for op in nested_ops(module)}.values()}
            stage = next((stage for stage in STAGES if stage in present), None)
            self._known = _Known(Watch(module), take_census(module, settings(module).tiles), stage)
        return self._known

    def _is_due(self, step: ModulePass, module: ModuleOp, stage: str | None) -> bool:
        if self.is_trial and isinstance(step, Pass) and not step.in_trials:
            return False
        wanted = step.stage if isinstance(step, Pass) else None
        if wanted and stage and STAGES.index(stage) < STAGES.index(wanted):
            lowering = f"{stage}-to-{STAGES[STAGES.index(stage) + 1]}"
            raise error_at(
                module, f"pass '{step.name}' works on {wanted} IR, but this is {stage} IR; run {lowering} first"
            )
        return wanted is None or stage in (None, wanted)

    def _run_admitted(self, step: ModulePass, module: ModuleOp, bounds: Bounds, known: _Known) -> bool:
        preserves = step.preserves if isinstance(step, Pass) else ()
        preserved = self.cache.current(() if preserves == ALL else preserves)
        entries, local = dict(self.cache.entries), set(self.cache.local)
        copy = module.clone() if self.work_limit is not None and not self.is_trial else None
        try:
            with self.ledger.running("trial" if self.is_trial else "pass", step.name, bounds) as account:
                if isinstance(step, Pass):
                    step.run(module, PassContext(self, module, self.ledger, self.cache))
                else:
                    step.apply(new_context(), module)
                self.ledger.check_open()
        except WorkError:
            self.cache.entries, self.cache.local = entries, {key: self.cache.local[key] for key in local}
            if copy is not None and not known.watch.holds():
                restore(module, copy)
            raise
        self.audit(account)
        if changed := not known.watch.holds():
            self._known = None
            self.cache.after_edit(module, preserved)
            if self.verifies:
                self._verify(step, module)
            if self.check_analyses:
                self._check_preserved(step, module)
        if isinstance(step, Pass) and step.produces:
            check_legal(module, step.produces, step.name)
        return changed

    def _check_preserved(self, step: ModulePass, module: ModuleOp) -> None:
        for cached in self.cache.entries.values():
            if cached.watch and not self.is_true(cached, cached.watch.root, module):
                name = cached.analysis.name
                raise StaleAnalysis(f"pass '{step.name}' claims to preserve analysis '{name}', but changed its result")

    def _verify(self, step: ModulePass, module: ModuleOp) -> None:
        start = time.perf_counter()
        try:
            self._verified = verify(module, self._verified)
        except Diagnostic as error:
            error.notes = (*error.notes, f"pass '{step.name}' left the IR like this")
            raise
        finally:
            self.verify_seconds += time.perf_counter() - start
