"""The analysis cache. A result is served only while the IR it was computed from is unchanged or it is preserved."""

import dataclasses
import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ipu_dialects.base import place_of
from ipu_dialects.settings import stored_settings
from ipu_passes.manager.passes import Analysis
from ipu_passes.manager.snapshot import outside_user, snapshot, structure
from ipu_target.errors import IpuError


class ScopeError(IpuError):
    """An analysed op uses values from outside its scope, so no result about it alone could be kept true."""


class StaleAnalysis(AssertionError):
    """The checking mode found a cached result that differs from a fresh one."""


@dataclass(eq=False)
class Entry:
    """`state` is the snapshot that the result holds for. A local result has none: its key says all that it read."""

    analysis: Analysis[Any]
    op: Operation | None
    state: list[Any] | None
    value: Any = None
    needs: list["Entry"] = field(default_factory=list)

    def is_current(self) -> bool:
        return self.op is None or (self.state == _state(self.op) and all(need.is_current() for need in self.needs))


def _state(op: Operation) -> list[Any]:
    return [stored_settings(op), *[value.type for value in op.operands], *snapshot(op)]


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
    def __init__(self) -> None:
        self.entries: dict[Hashable, Entry] = {}
        self._computing: list[tuple[Hashable, Entry]] = []

    def key(self, analysis: Analysis[Any], op: Operation, arguments: tuple[Hashable, ...]) -> Hashable:
        if analysis.local:
            return analysis, structure(op, analysis.ignores), tuple(stored_settings(op).items()), arguments
        return analysis, op, arguments

    def find(self, key: Hashable) -> Entry | None:
        entry = self.entries.get(key)
        return entry if entry and entry.is_current() else None

    def check_request(self, analysis: Analysis[Any], op: Operation, asker: str) -> None:
        if op.regions and op.parent and (user := outside_user(op)):
            raise ScopeError(
                f"pass '{asker}': cannot run analysis '{analysis.name}' on '{op.name}': "
                f"the op at {place_of(user)} uses a value from outside its scope"
            )
        if self._computing and (outer := self._computing[-1][1].analysis).local:
            assert analysis.local, f"local analysis '{outer.name}' asked for '{analysis.name}', which is not local"

    def compute(self, key: Hashable, analysis: Analysis[Any], op: Operation, function: Callable[[], Any]) -> Entry:
        assert all(key != pending for pending, _ in self._computing), f"analysis '{analysis.name}' needs itself"
        entry = Entry(analysis, None, None) if analysis.local else Entry(analysis, op, _state(op))
        self._computing.append((key, entry))
        try:
            entry.value = function()
        finally:
            self._computing.pop()
        self.entries[key] = entry
        return entry

    def note_use(self, entry: Entry) -> None:
        if self._computing and entry.op is not None:
            self._computing[-1][1].needs.append(entry)

    def current(self, preserved: tuple[Analysis[Any], ...]) -> set[Entry]:
        """The results of the `preserved` analyses that hold now."""
        return {entry for entry in self.entries.values() if entry.analysis in preserved and entry.is_current()}

    def after_edit(self, module: Operation, preserved: set[Entry]) -> None:
        """Drops all but local results and those `preserved` along with everything that they asked for."""

        def survives(entry: Entry) -> bool:
            if entry.op is None:
                return True
            return entry in preserved and module.is_ancestor(entry.op) and all(map(survives, entry.needs))

        self.entries = {key: entry for key, entry in self.entries.items() if survives(entry)}
        for entry in self.entries.values():
            if entry.op is not None:
                entry.state = _state(entry.op)
