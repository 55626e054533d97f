"""Runs passes: admits their work, keeps analyses true, and verifies what they leave."""

import dataclasses
import gc
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ipu_dialects.base import Diagnostic, error_at
from ipu_dialects.registry import new_context
from ipu_dialects.settings import settings
from ipu_dialects.stages import STAGES, op_stage
from ipu_dialects.verification import Verified, check_legal, verify
from ipu_passes.manager.cache import AnalysisCache
from ipu_passes.manager.context import PassContext
from ipu_passes.manager.contracts import Bounds, Census, Contract
from ipu_passes.manager.ledger import BoundOverflow, Ledger, MissingContract, UnmodelledOption, WorkError
from ipu_passes.manager.passes import ALL, Analysis, Pass
from ipu_passes.manager.snapshot import RESUME_MARK, nested_ops, snapshot, take_census

if TYPE_CHECKING:
    from ipu_dialects.weights import Weights

T = TypeVar("T")


class Pipeline(Protocol):
    """A part of a pipeline that runs several passes, each through `PassManager.run_pass`."""

    def run_under(self, manager: "PassManager", module: ModuleOp) -> None: ...


class Observer:
    """Watches the passes that run. A skipped pass is not shown."""

    def before(self, step: ModulePass, module: ModuleOp) -> None: ...

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None: ...

    def crashed(self, step: ModulePass, error: Exception) -> None:
        """`step` raised `error`, which is about to be raised again."""


def _to_stderr(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """IR is one large web of cycles. At Python's usual pace, collecting it takes more than linear time."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 20_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _restore(module: ModuleOp, copy: ModuleOp) -> None:
    module.body.erase_block(module.body.block, safe_erase=False)
    copy.body.move_blocks(module.body)
    module.attributes = copy.attributes


@dataclass
class _Known:
    """What was last learnt about a module. It holds for as long as the snapshot does."""

    state: list[Any]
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
    jobs: int = 1
    observers: list[Observer] = field(default_factory=list)
    report: Callable[[Diagnostic], None] = _to_stderr
    output: Callable[[str], None] = print
    progress: Callable[[Iterable[Any], str], Iterable[Any]] = lambda items, description: items

    def __post_init__(self) -> None:
        self.ledger, self.cache = Ledger(self.work_limit), AnalysisCache()
        self.results: dict[str, Any] = {}
        self.uncontracted: list[str] = []
        self.verify_seconds = 0.0
        self._known: _Known | None = None
        self._verified: Verified = {}
        self._opened: dict[str | None, Weights] = {}

    def run(self, module: ModuleOp, pipeline: "str | Sequence[str | ModulePass | Pipeline]") -> None:
        """Runs a pipeline, given as text or as a list of passes, pipelines and their texts."""
        from ipu_passes.pipelines import parse_pipeline

        for item in [pipeline] if isinstance(pipeline, str) else pipeline:
            for step in parse_pipeline(item) if isinstance(item, str) else [item]:
                if isinstance(step, ModulePass):
                    self.run_pass(step, module)
                else:
                    step.run_under(self, module)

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

    def weights_for(self, module: ModuleOp) -> "Weights":
        from ipu_dialects.weights import Weights

        if self.weights is not None:
            return self.weights
        if (path := settings(module).weights) not in self._opened:
            self._opened[path] = Weights(path=path)
        return self._opened[path]

    def _allow_uncontracted(self, name: str) -> None:
        if self.work_limit is not None or self.require_contracts:
            need = "records require" if self.work_limit is None else "--work-limit requires"
            raise self.ledger.refuse(MissingContract, name, f"it has no work contract, which {need}")
        if name not in self.uncontracted:
            self.uncontracted.append(name)
            advice = "declare one, such as `contract = linear()`"
            self.report(Diagnostic(f"'{name}'", None, f"it has no work contract; {advice}", "warning"))

    def _learn(self, module: ModuleOp, state: list[Any] | None = None) -> _Known:
        state = state or snapshot(module)
        if self._known is None or self._known.state != state:
            present = {op_stage(op) for op in {type(op): op for op in nested_ops(module)}.values()}
            stage = next((stage for stage in STAGES if stage in present), None)
            self._known = _Known(state, take_census(module, settings(module).tiles), stage)
        return self._known

    def _is_due(self, step: ModulePass, module: ModuleOp, stage: str | None) -> bool:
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
        entries = dict(self.cache.entries)
        copy = module.clone() if self.work_limit is not None else None
        try:
            with self.ledger.running("pass", step.name, bounds):
                if isinstance(step, Pass):
                    step.run(module, PassContext(self, module, self.ledger, self.cache))
                else:
                    step.apply(new_context(), module)
                self.ledger.check_open()
        except WorkError:
            self.cache.entries = entries
            if copy is not None and snapshot(module) != known.state:
                _restore(module, copy)
            raise
        state = snapshot(module)
        if changed := state != known.state:
            self.cache.after_edit(module, preserved)
            self._verify(step, module)
            self._learn(module, state)
        if isinstance(step, Pass) and step.produces:
            check_legal(module, step.produces, step.name)
        return changed

    def _verify(self, step: ModulePass, module: ModuleOp) -> None:
        start = time.perf_counter()
        try:
            self._verified = verify(module, self._verified)
        except Diagnostic as error:
            error.notes = (*error.notes, f"pass '{step.name}' left the IR like this")
            raise
        finally:
            self.verify_seconds += time.perf_counter() - start
