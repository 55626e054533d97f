"""Passes by name. Each stage's package lists its own, and a pass is imported when it is first asked for."""

import importlib
import pkgutil

from xdsl.passes import ModulePass

PACKAGES = ("stablehlo", "graph", "legalise", "planning", "mid", "low", "codegen", "target")
PASSES = {
    "configure": "ipu_passes.configure:ConfigurePass",
    "apply-pdl": "ipu_passes.apply_pdl:ApplyPdlPass",
    "canonicalize": "ipu_passes.canonicalize:CanonicalizePass",
    "cse": "ipu_passes.cleanup:CsePass",
    "dce": "ipu_passes.cleanup:DcePass",
    "graph-plan": "ipu_passes.planner:GraphPlanPass",
}
PLUGIN_PASSES: dict[str, type[ModulePass]] = {}


def _built_in() -> dict[str, str]:
    tables = [PASSES, *(importlib.import_module(f"ipu_passes.{name}").PASSES for name in PACKAGES)]
    return {name: home for table in tables for name, home in table.items()}


def pass_names() -> list[str]:
    return [*_built_in(), *PLUGIN_PASSES]


def canonical(name: str) -> str:
    """The name under which a pass is listed. Both spellings of canonicalise are known."""
    spellings = (name, name.replace("canonicalize", "canonicalise"), name.replace("canonicalise", "canonicalize"))
    known = pass_names()
    return next((spelling for spelling in spellings if spelling in known), name)


def pass_type(name: str) -> type[ModulePass]:
    return PLUGIN_PASSES.get(name) or pkgutil.resolve_name(_built_in()[name])


def summary(thing: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((thing.__doc__ or "").strip().split("\n\n")[0].split())
