"""Passes by name. Each stage's package lists its own, and a pass is imported when it is first asked for."""

import importlib
import importlib.util
import pkgutil
from types import ModuleType

from xdsl.passes import ModulePass

PACKAGES = ("graph", "legalise", "planning", "mid", "low", "target")
PLUGIN_PASSES: dict[str, type[ModulePass]] = {}


def package(name: str) -> ModuleType | None:
    return importlib.import_module(f"ipu_passes.{name}") if importlib.util.find_spec(f"ipu_passes.{name}") else None


def _built_in() -> dict[str, str]:
    table = {"configure": "ipu_passes.configure:ConfigurePass"}
    for name in PACKAGES:
        table |= getattr(package(name), "PASSES", {})
    return table


def pass_names() -> list[str]:
    return [*_built_in(), *PLUGIN_PASSES]


def pass_type(name: str) -> type[ModulePass]:
    return PLUGIN_PASSES.get(name) or pkgutil.resolve_name(_built_in()[name])


def summary(thing: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((thing.__doc__ or "").strip().split("\n\n")[0].split())
