"""The named pipelines, and building any pipeline from its text."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ipu_dialects.stages import STAGES
from ipu_passes import registry
from ipu_passes.configure import ConfigurePass
from ipu_passes.manager.manager import PassManager, Pipeline
from ipu_passes.manager.snapshot import RESUME_MARK
from ipu_passes.options import OPTIONS, Options, check_options, options_for
from ipu_passes.pipeline_syntax import Node, build_pass, parse_nodes, spell
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest

PARTS = {"graph-to-mid": ("graph", "legalise", "planning"), "mid-to-low": ("mid", "low"), "low-to-target": ("target",)}
"""The packages whose `pipeline(options)` make up each lowering."""

NAMED = {
    "graph-optimise": "The target-independent start of graph-to-mid: simplifies, fuses and legalises the graph.",
    "graph-to-mid": "Simplifies, fuses, legalises and plans a graph, and lowers it to distributed tensors.",
    "mid-to-low": "Assigns buffers, expands moves into tables and packs phases.",
    "low-to-target": "Places buffers, schedules exchanges and encodes the program.",
    "compile": "All three lowerings. It carries on from wherever the module has got to.",
}


def passes_of(packages: tuple[str, ...], options: Options) -> list[ModulePass]:
    items = [item for name in packages for item in getattr(registry.package(name), "pipeline", lambda _: [])(options)]
    return [_pass(parse_nodes(item)[0]) if isinstance(item, str) else item for item in items]


def _marks(lowering: str, passes: list[ModulePass]) -> list[str]:
    seen: Counter[str] = Counter()
    marks = []
    for step in passes:
        seen[step.name] += 1
        marks.append(f"{lowering}/{step.name}" + (f"/{seen[step.name]}" if seen[step.name] > 1 else ""))
    return marks


@dataclass(frozen=True)
class Named:
    """A named pipeline. It leaves out the passes up to the one that the module's `ipu.after` names."""

    name: str
    given: dict[str, Any]
    until: str = "target"
    """The stage at which `compile` stops."""

    def run_under(self, manager: PassManager, module: ModuleOp) -> None:
        manager.run_pass(ConfigurePass(tuple(self.given.items())), module)
        options = options_for(module, self.given)
        manager.jobs = self.given.get("jobs", manager.jobs)
        manager.require_contracts |= options.records is not None
        if self.name == "graph-optimise":
            return self._lower(manager, module, "graph-to-mid", passes_of(("graph", "legalise"), options))
        if options.target.backend == "none":
            raise IpuError(
                f"there is no back end for the target '{options.target.name}', so it cannot be compiled for; "
                "'ipu run --target' evaluates the legalised graph under its numerics contract"
            )
        for lowering in list(PARTS)[: STAGES.index(self.until)] if self.name == "compile" else [self.name]:
            self._lower(manager, module, lowering, passes_of(PARTS[lowering], options))

    def _lower(self, manager: PassManager, module: ModuleOp, lowering: str, passes: list[ModulePass]) -> None:
        mark = module.attributes.get(RESUME_MARK)
        done = mark.data if isinstance(mark, StringAttr) else ""
        order = list(PARTS)
        if done.partition("/")[0] in order[order.index(lowering) + 1 :]:
            return
        marks = _marks(lowering, passes)
        if self.name == "graph-optimise" and done and done not in marks:
            return
        start = marks.index(done) + 1 if done in marks else 0
        for step, mark in manager.progress(list(zip(passes, marks, strict=True))[start:], lowering):
            manager.run_pass(step, module, mark)


@dataclass(frozen=True)
class Nested:
    """Runs passes on each op called `anchor`, as if it were alone in the module."""

    anchor: str
    steps: list[ModulePass | Pipeline]

    def run_under(self, manager: PassManager, module: ModuleOp) -> None:
        block = module.body.block
        for op in [op for op in block.ops if op.name == self.anchor]:
            if isinstance(op, ModuleOp):
                manager.run(op, self.steps)
                continue
            following = op.next_op
            op.detach()
            alone = ModuleOp([op], dict(module.attributes))
            alone.location = module.location
            try:
                manager.run(alone, self.steps)
            finally:
                ops = [alone.body.block.detach_op(inner) for inner in list(alone.ops)]
                block.insert_ops_before(ops, following) if following else block.add_ops(ops)
                module.attributes = alone.attributes


def named(name: str, **options: Any) -> Named:
    return Named(name, check_options(options))


def _given(node: Node) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, text in node.options:
        for name, value in check_options({key: text}).items():
            given[name] = given.get(name, ()) + value if isinstance(OPTIONS[name].default, tuple) else value
    return given


def _pass(node: Node) -> ModulePass:
    if node.name == ConfigurePass.name:
        return ConfigurePass(tuple(_given(node).items()))
    if node.name not in (names := registry.pass_names()):
        close = suggest(node.name, [*names, *NAMED])
        raise UsageError(f"unknown pass '{node.name}'; {close if close.endswith('?') else 'see --list-passes'}")
    return build_pass(registry.pass_type(node.name), node.options)


def _step(node: Node) -> ModulePass | Pipeline:
    if node.children is None:
        return Named(node.name, _given(node)) if node.name in NAMED else _pass(node)
    if node.name not in ("builtin.module", "func.func"):
        raise UsageError(f"passes can be nested under builtin.module or func.func, not '{node.name}'")
    return Nested(node.name, [_step(child) for child in node.children])


def parse_pipeline(text: str) -> list[ModulePass | Pipeline]:
    nodes = parse_nodes(text)
    if len(nodes) == 1 and nodes[0].name in ("builtin.module", "any") and nodes[0].children is not None:
        nodes = nodes[0].children
    return [_step(node) for node in nodes]


def pass_text(step: ModulePass) -> str:
    """The pipeline text that runs `step`."""
    if isinstance(step, ConfigurePass):
        given = [(name, value if isinstance(value, tuple) else (value,)) for name, value in step.given]
        return spell(step.name, [(name, item) for name, items in given for item in items])
    values = [(field, getattr(step, field.name)) for field in dataclasses.fields(step)]
    return spell(step.name, [(field.name, value) for field, value in values if value != field.default])
