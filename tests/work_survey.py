"""Runs every built-in pass on a model with memory traced, and gives each run's bound beside its real cost."""

import gc
import sys
import tempfile
import tracemalloc
from pathlib import Path

from ipu.frontends.models import load_model
from ipu_passes import registry
from ipu_passes.manager import Observer, PassManager
from ipu_passes.manager.contracts import BASE_BYTES
from ipu_passes.pipelines import expand, named, parse_pipeline

KERNEL_CODE = ("ipu_passes.codegen", "ipu_passes.memory.code")
NEEDS = {"apply-pdl": f'{{pdl-file="{Path(__file__).parents[1] / "test/lit/opt/Inputs/rules.mlir"}"}}'}


class _OtherPasses(Observer):
    """Runs the passes that no named pipeline does, on a copy, just before the module leaves their stage."""

    def __init__(self, manager, options):
        piped = {step.name for step in expand([named("compile", **options)])}
        names = [name for name in registry.pass_names() if name not in piped and name not in registry.PLUGIN_PASSES]
        self.steps = [parse_pipeline(name + NEEDS.get(name, ""))[0] for name in names]
        self.manager = manager

    def before(self, step, module):
        for other in self.steps if step.name in ("graph-lower", "mid-outline-kernels", "low-encode") else ():
            if (other.stage or "low") == step.stage:
                self.manager.run(module.clone(), [other])


def _forget():
    """Empties the process-wide memos, which would hide what a first compile takes."""
    for name, module in list(sys.modules.items()):
        is_ours = name.startswith(("ipu_passes.", "ipu_device.kernels."))
        for item in vars(module).values() if is_ours else ():
            if hasattr(item, "cache_clear") and not item.__module__.startswith(KERNEL_CODE):
                item.cache_clear()
    gc.collect()


def _compile(source, dims, options, traced):
    model, quiet = load_model(source, dims), {"report": lambda _: None, "output": lambda _: None}
    others = PassManager(model.weights, **quiet)
    observer = _OtherPasses(others, options)
    manager = PassManager(model.weights, observers=[observer], **quiet)
    _forget()
    if traced:
        tracemalloc.start()
    try:
        manager.run(model.module, [named("compile", **options)])
    finally:
        tracemalloc.stop()
    return manager.ledger.runs + others.ledger.runs


def survey(source, dims=None, **options):
    """The runs of one compile. Imports, JIT compilation and kernel code last for the process, so it is the second."""
    with tempfile.TemporaryDirectory() as records:
        _compile(source, dims, options | {"records": records}, traced=False)
        # A late import makes Python forget what `isinstance` has learnt, and the first pass would pay to refill that.
        model = load_model(source, dims)
        PassManager(model.weights, report=lambda _: None).run(model.module, [named("graph-optimise")])
        return _compile(source, dims, options | {"records": records}, traced=True)


def excesses(runs):
    """Each figure that is over its bound."""
    return [
        f"{run.name}: {field} {actual} > {bound}"
        for run in runs
        for field, actual, bound in zip(run.bound._fields, run.actual, run.bound, strict=True)
        if actual > bound
    ]


def slack(runs):
    """For each pass and analysis, how many times its real work and memory its bounds are."""
    ratios = {}
    for name in dict.fromkeys(run.name for run in runs):
        own = [run for run in runs if run.name == name]
        ratios[name, "work"] = sum(run.bound.charge for run in own) / max(1, sum(run.actual.charge for run in own))
        for field in ("workspace", "retained"):
            bound, actual = (max(getattr(getattr(run, side), field) for run in own) for side in ("bound", "actual"))
            ratios[name, field] = bound / max(BASE_BYTES, actual)
    return ratios
