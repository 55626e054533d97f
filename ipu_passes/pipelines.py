"""The named pipelines, and building any pipeline from its text."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ipu_dialects.settings import SETTINGS
from ipu_dialects.stages import STAGES, stage_of
from ipu_passes import registry
from ipu_passes.configure import ConfigureGraphPass, ConfigurePass
from ipu_passes.default_pipeline import NAMED, ONLY_WITH, PIPELINES, TAKES_OPTIONS, first_to_run, marks, positions
from ipu_passes.manager.manager import PassManager, PipelineStep
from ipu_passes.manager.snapshot import RESUME_MARK
from ipu_passes.options import OPTIONS, check_options, options_for
from ipu_passes.pipeline_syntax import PipelineItem, build_pass, parse_items, spell
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest

__all__ = ["NAMED", "Named", "Nested", "expand", "named", "parse_pipeline", "pass_text"]


@dataclass(frozen=True)
class _Listed:
    """A pass of the default pipeline. It is imported only when it is needed."""

    name: str
    options: Mapping[str, Any]
    within: tuple[str, ...]
    mark: str | None

    def build(self) -> ModulePass:
        return registry.pass_type(self.name)(**self.options)

    def run_under(self, manager: PassManager, module: ModuleOp) -> None:
        manager.run_pass(self.build(), module, self.mark)


@dataclass(frozen=True)
class _Group:
    """The passes of a named pipeline, whose start and end observers are told of."""

    name: str
    passes: Sequence[_Listed]

    def run_under(self, manager: PassManager, module: ModuleOp) -> None:
        depth, steps = self.passes[0].within.index(self.name) + 1, list[PipelineStep]()
        for inner, group in itertools.groupby(self.passes, lambda step: step.within[depth : depth + 1]):
            passes = list(group)
            steps += [_Group(inner[0], passes)] if inner else passes
        for observer in manager.observers:
            observer.entered(self.name, module)
        manager.run(module, steps, None if self.name == "compile" else self.name)
        for observer in manager.observers:
            observer.left(self.name, module)


@dataclass(frozen=True)
class Named:
    """A named pipeline. It leaves out the passes up to the one that the module's `ipu.after` names."""

    name: str
    given: dict[str, Any]
    until: str = "target"
    """The stage at which `compile` stops."""
    after: str = ""
    """A mark that counts as reached, whatever the module says."""
    inherited: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Options of a whole pipeline that this is part of. They apply if it has a pass that takes them."""

    @property
    def stays_graph(self) -> bool:
        return self.name in ("mlir-to-graph", "graph-optimise")

    @property
    def configure(self) -> ConfigurePass:
        return (ConfigureGraphPass if self.stays_graph else ConfigurePass)(tuple(self.given.items()))

    def replacement(self) -> list[PipelineStep] | None:
        """The steps of the option `pass_pipeline`, with the other options handed on to them."""
        if (text := self.given.get("pass_pipeline")) is None:
            return None
        given = {name: value for name, value in self.given.items() if name not in (*SETTINGS, "pass_pipeline")}
        return [_with_options(step, given) for step in parse_pipeline(text)]

    def listed(self, module: ModuleOp | None) -> list[_Listed]:
        """The passes that are left to run on `module`."""
        found, mark = positions(), module.attributes.get(RESUME_MARK) if module else None
        reached = [self.after, mark.data if isinstance(mark, StringAttr) else ""]
        given = {**self.inherited, **self.given}
        lowerings, passes = PIPELINES["compile"][: STAGES.index(self.until)], []
        for (name, within), text in list(zip(found, marks(found), strict=True))[
            max(first_to_run(found, done) for done in reached) :
        ]:
            wanted = name not in ONLY_WITH or given.get(ONLY_WITH[name])
            if wanted and self.name in within and within[1] in lowerings:
                passes.append(_Listed(name, _own_options(name, given), within, text))
        return passes

    def run_under(self, manager: PassManager, module: ModuleOp) -> None:
        manager.run_pass(self.configure, module)
        options = options_for(module, self.given)
        manager.jobs = self.given.get("jobs") or manager.jobs
        manager.require_contracts |= options.records is not None
        if options.target.backend == "none" and not self.stays_graph:
            raise IpuError(
                f"there is no back end for the target '{options.target.name}', so it cannot be compiled for; "
                "'ipu run --target' evaluates the legalised graph under its numerics contract"
            )
        if (steps := self.replacement()) is not None:
            manager.run(module, steps)
            self._check_reached(module)
        elif passes := self.listed(module):
            _Group(self.name, passes).run_under(manager, module)

    def _check_reached(self, module: ModuleOp) -> None:
        wanted, stage = "graph" if self.stays_graph else self.until, stage_of(module)
        if stage != wanted:
            advice = "; end it with 'compile' to run the rest" if wanted == "target" else ""
            raise IpuError(f"the pass pipeline leaves {stage} IR, and {wanted} IR is needed{advice}")


def _own_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    return {own: given[option] for own, option in TAKES_OPTIONS.get(name, {}).items() if option in given}


def _with_options(step: PipelineStep, given: dict[str, Any]) -> PipelineStep:
    if isinstance(step, Named):
        return dataclasses.replace(step, inherited=given)
    if isinstance(step, Nested):
        return Nested(step.anchor, [_with_options(inner, given) for inner in step.steps])
    return dataclasses.replace(step, **_own_options(step.name, given)) if isinstance(step, ModulePass) else step


@dataclass(frozen=True)
class Nested:
    """Runs passes on each op called `anchor`, as if it were alone in the module."""

    anchor: str
    steps: list[PipelineStep]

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


def _given(item: PipelineItem) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, text in item.options:
        for name, value in check_options({key: text}).items():
            given[name] = given.get(name, ()) + value if isinstance(OPTIONS[name].default, tuple) else value
    return given


def _pass(item: PipelineItem) -> ModulePass:
    if item.name == ConfigurePass.name:
        return ConfigurePass(tuple(_given(item).items()))
    if registry.canonical(item.name) not in (names := registry.pass_names()):
        close = suggest(item.name, [*names, *NAMED])
        raise UsageError(f"unknown pass '{item.name}'; {close if close.endswith('?') else 'see --list-passes'}")
    return build_pass(registry.pass_type(registry.canonical(item.name)), item.options)


def _step(item: PipelineItem) -> PipelineStep:
    if item.children is None and item.name == "mid-lower" and not item.options:
        # It was released as one pass, so by itself it neither states settings nor heeds or leaves a mark.
        return _Group(item.name, [dataclasses.replace(s, mark=None) for s in Named(item.name, {}).listed(None)])
    if item.children is None:
        return Named(item.name, _given(item)) if item.name in NAMED else _pass(item)
    if item.name not in ("builtin.module", "func.func"):
        raise UsageError(f"passes can be nested under builtin.module or func.func, not '{item.name}'")
    return Nested(item.name, [_step(child) for child in item.children])


def parse_pipeline(text: str) -> list[PipelineStep]:
    items = parse_items(text)
    if len(items) == 1 and items[0].name in ("builtin.module", "any") and items[0].children is not None:
        items = items[0].children
    return [_step(item) for item in items]


def expand(steps: Sequence[PipelineStep], module: ModuleOp | None = None) -> list[ModulePass | Nested]:
    """The steps with each named pipeline written out as its passes, less those that `module` is past."""
    flat: list[ModulePass | Nested] = []
    for step in steps:
        if isinstance(step, Named) and (replacement := step.replacement()) is not None:
            flat += [step.configure, *expand(replacement, module)]
        elif isinstance(step, Named):
            flat += [step.configure, *(listed.build() for listed in step.listed(module))]
        elif isinstance(step, _Group):
            flat += [listed.build() for listed in step.passes]
        elif isinstance(step, Nested):
            flat.append(Nested(step.anchor, [*expand(step.steps)]))
        elif isinstance(step, ModulePass):
            flat.append(step)
    return flat


def pass_text(step: ModulePass) -> str:
    """The pipeline text that runs `step`."""
    if isinstance(step, ConfigurePass):
        given = [(name, value if isinstance(value, tuple) else (value,)) for name, value in step.given]
        return spell(step.name, [(name, item) for name, items in given for item in items])
    values = [(field, getattr(step, field.name)) for field in dataclasses.fields(step)]
    return spell(step.name, [(field.name, value) for field, value in values if value != field.default])
