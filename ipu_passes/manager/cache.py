"""The analysis cache. A result is served only while the IR it was computed from is unchanged or it is preserved."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ipu_dialects.base import place_of
from ipu_dialects.settings import stored_settings
from ipu_passes.manager.passes import Analysis
from ipu_passes.manager.snapshot import Watch, outside_user, structure
from ipu_target.errors import IpuError


class ScopeError(IpuError):
    """An analysed op uses values from outside its scope, so no result about it alone could be kept true."""


class StaleAnalysis(AssertionError):
    """The checking mode found a cached result that differs from a fresh one."""


@dataclass(eq=False)
class CachedResult:
    """`watch` is on the IR that the result holds for. A local result has none: its key says all that it read."""

    analysis: Analysis[Any]
    arguments: tuple[Hashable, ...]
    watch: Watch | None
    value: Any = None
    needs: set["CachedResult"] = field(default_factory=set["CachedResult"])

    def is_current(self) -> bool:
        return self.watch is None or (self.watch.holds() and all(need.is_current() for need in self.needs))


def same(a: Any, b: Any) -> bool:
    """Equality that looks inside containers, dataclasses and arrays. Ops and values must be the very same."""
    if a is b or type(a) is not type(b) or isinstance(a, Operation | SSAValue | Block):
        return a is b
    if (numpy := sys.modules.get("numpy")) and isinstance(a, numpy.ndarray):
        return numpy.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    if isinstance(a, Mapping):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if dataclasses.is_dataclass(a) and not isinstance(a, Attribute):
        return all(same(getattr(a, f.name), getattr(b, f.name)) for f in dataclasses.fields(a) if f.compare)
    return same(vars(a), vars(b)) if type(a).__eq__ is object.__eq__ and hasattr(a, "__dict__") else a == b


class AnalysisCache:
    def __init__(self, local: dict[Hashable, CachedResult] | None = None) -> None:
        self.entries: dict[Hashable, CachedResult] = {}
        self.local = {} if local is None else local
        """Local results hold for any module, so several caches may share them."""
        self._computing: list[tuple[Hashable, CachedResult]] = []

    def key(self, analysis: Analysis[Any], op: Operation, arguments: tuple[Hashable, ...]) -> Hashable:
        if self._computing and (outer := self._computing[-1][1].analysis).local:
            assert analysis.local, f"local analysis '{outer.name}' asked for '{analysis.name}', which is not local"
        if analysis.local:
            return analysis, structure(op, analysis.ignores), tuple(stored_settings(op).items()), arguments
        return analysis, op, arguments

    def find(self, key: Hashable) -> CachedResult | None:
        entry = self.local.get(key) or self.entries.get(key)
        return entry if entry and entry.is_current() else None

    def compute(self, key: Hashable, entry: CachedResult, function: Callable[[], Any]) -> None:
        name = entry.analysis.name
        assert all(key != pending for pending, _ in self._computing), f"analysis '{name}' needs itself"
        self._computing.append((key, entry))
        try:
            entry.value = function()
        finally:
            self._computing.pop()
        (self.entries if entry.watch else self.local)[key] = entry

    def note_use(self, entry: CachedResult) -> None:
        if self._computing and entry.watch:
            self._computing[-1][1].needs.add(entry)

    def current(self, preserved: Collection[Analysis[Any] | str]) -> set[CachedResult]:
        """The results of the `preserved` analyses that hold now."""
        claimed = (e for e in self.entries.values() if e.analysis in preserved or e.analysis.name in preserved)
        return {entry for entry in claimed if entry.is_current()}

    def after_edit(self, module: Operation, preserved: set[CachedResult]) -> None:
        """Drops all but local results and those `preserved` along with everything that they asked for."""

        def survives(entry: CachedResult) -> bool:
            assert entry.watch
            return entry in preserved and module.is_ancestor(entry.watch.root) and all(map(survives, entry.needs))

        self.entries = {key: entry for key, entry in self.entries.items() if survives(entry)}
        for entry in self.entries.values():
            entry.watch = entry.watch and Watch(entry.watch.root)


def check_scope(analysis: Analysis[Any], op: Operation, asker: str) -> None:
    if op.regions and op.parent and (user := outside_user(op)):
        raise ScopeError(
            f"pass '{asker}': cannot run analysis '{analysis.name}' on '{op.name}': "
            f"the op at {place_of(user)} uses a value from outside its scope"
        )
