"""The one list of passes, and the places that plug-ins take in it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.options import suggest

GRAPH_OPTIMISE = [
    "mlir-to-graph",
    "graph-identify",
    "graph-decompose",
    "graph-dce",
    "graph-expand-windows",
    "graph-canonicalise",
    "graph-cse",
    "graph-recover-gelu",
    "graph-recover-norms",
    "graph-recover-attention",
    "graph-canonicalise",
    "graph-cse",
    "graph-label",
    "graph-fold-query-scale",
    "graph-pad-heads",
    "graph-cse",
    "graph-merge-qkv",
    "graph-calibrate-f16",
    "graph-precision",
    "graph-take-turns",
    "graph-canonicalise",
    "graph-cse",
    "graph-roll-layers",
    "graph-label",
    "graph-calibrate",
    "graph-decompose",  # Again, for the ops that were recovered or that a plug-in's pass made.
    "graph-legalise",
]

PIPELINES = {
    "mlir-to-graph": ["inline", "stablehlo-to-graph", "graph-merge-programs", "func-to-graph"],
    "graph-optimise": GRAPH_OPTIMISE,
    "graph-to-mid": ["graph-optimise", "graph-lower-added", "graph-plan", "graph-lower"],
    "mid-lower": ["mid-outline-kernels", "mid-snapshot-state", "mid-bufferize", "mid-call-kernels", "mid-expand-moves"],
    "mid-to-low": [
        "mid-canonicalise",
        "mid-cse",
        "mid-spread-parameters",
        "mid-write-records",
        "mid-lower",
        "low-pack-phases",
        "low-forward-copies",
        "low-merge-phases",
    ],
    "low-to-target": ["low-check-reads", "low-place", "low-encode", "target-predict"],
    "compile": ["graph-to-mid", "mid-to-low", "low-to-target"],
}

NAMED = {
    "mlir-to-graph": "The start of graph-optimise: makes one graph of functions, scf.for and StableHLO.",
    "graph-optimise": "The start of graph-to-mid: simplifies, fuses and legalises the graph, for any tile count.",
    "graph-to-mid": "Simplifies, fuses, legalises and plans a graph, and lowers it to distributed tensors.",
    "mid-lower": "The middle of mid-to-low: outlines kernels, assigns buffers and expands moves.",
    "mid-to-low": "Assigns buffers, expands moves into tables and packs phases.",
    "low-to-target": "Places buffers, schedules exchanges and encodes the program.",
    "compile": "All three lowerings. It carries on from wherever the module has got to.",
}

TAKES_OPTIONS = {
    "graph-plan": {"save": "save_plan", "explain": "explain"},
    "mid-write-records": {"to": "records"},
    "low-encode": {"snapshot": "exchange_snapshot"},
}
"""For a pass, the compile option that each of its own options is set from."""
ONLY_WITH = {"mid-write-records": "records"}
"""The passes that run only when a compile option is given."""

PLACED: dict[str, tuple[str | None, str | None]] = {}
"""For each pass that a plug-in has put in the default pipeline, what it comes before and what it comes after."""


class Position(NamedTuple):
    """A pass in the default pipeline, and the named pipelines that hold it, from `compile` inwards."""

    name: str
    within: tuple[str, ...]

    def is_part_of(self, name: str) -> bool:
        return name == self.name or name in self.within


def _flattened(name: str, within: tuple[str, ...]) -> Iterator[Position]:
    if name not in PIPELINES:
        yield Position(name, within)
    for part in PIPELINES.get(name, ()):
        yield from _flattened(part, (*within, name))


def _matches(found: list[Position], anchor: str) -> list[int]:
    if not (indices := [index for index, position in enumerate(found) if position.is_part_of(anchor)]):
        known = {*PIPELINES, *(position.name for position in found)}
        raise IpuError(f"'{anchor}' is not in the default pipeline; {suggest(anchor, known)}")
    return indices


def _insert(found: list[Position], name: str, before: str | None, after: str | None) -> None:
    """A pass beside a named pipeline is its first or last pass. A pass that runs several times counts as a whole."""
    first = _matches(found, before)[0] if before else len(found)
    last = _matches(found, after)[-1] if after else -1
    if first <= last:
        raise IpuError(f"'{name}' cannot run both before '{before}' and after '{after}', which comes later")
    anchor, within = after or before, found[last if after else first].within
    if anchor in within[1:]:
        within = within[: within.index(anchor) + 1]
    index = last + 1 if after else first
    # Passes with one anchor run in the order in which they were registered.
    while index < len(found) and PLACED.get(found[index].name) == (before, after):
        index += 1
    found.insert(index, Position(name, within))


def positions() -> list[Position]:
    found = list(_flattened("compile", ()))
    for name, (before, after) in PLACED.items():
        _insert(found, name, before, after)
    return found


def place(name: str, before: str | None, after: str | None) -> None:
    """Puts a pass in the default pipeline. Raises IpuError if there is no such place."""
    _insert(positions(), name, before, after)
    PLACED[name] = before, after


def marks(found: list[Position]) -> list[str]:
    """What `ipu.after` says once each pass is done."""
    seen: Counter[str] = Counter()
    texts = []
    for position in found:
        seen[text := f"{position.within[1]}/{position.name}"] += 1
        texts.append(text if seen[text] == 1 else f"{text}/{seen[text]}")
    return texts


def first_to_run(found: list[Position], mark: str) -> int:
    """The index of the pass that follows a mark. One that names no pass here leaves its lowering to be run whole."""
    if mark in (texts := marks(found)):
        return texts.index(mark) + 1
    lowering, _, name = mark.partition("/")
    if name in PIPELINES:
        return _matches(found, name)[-1] + 1
    return next((index for index, position in enumerate(found) if position.within[1] == lowering), 0)
