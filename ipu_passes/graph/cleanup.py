"""`cse` and `dce` under the names by which the graph pipeline runs them."""

from dataclasses import dataclass

from ipu_passes import cleanup
from ipu_passes.cleanup import erase_dead, structure

__all__ = ["CsePass", "DcePass", "erase_dead", "structure"]


@dataclass(frozen=True)
class DcePass(cleanup.DcePass):
    """Runs `dce` on a graph."""

    name = "graph-dce"
    stage = "graph"


@dataclass(frozen=True)
class CsePass(cleanup.CsePass):
    """Runs `cse` on a graph."""

    name = "graph-cse"
    stage = "graph"
