"""The pass manager, and what a pass or analysis is written with."""

from ipu_passes.manager.context import PassContext
from ipu_passes.manager.contracts import Bounds, Census, Contract, linear
from ipu_passes.manager.conversion import Conversion, bridge, converted, replace_converted
from ipu_passes.manager.manager import PassManager
from ipu_passes.manager.observer import Observer
from ipu_passes.manager.passes import ALL, Analysis, Pass, analysis

__all__ = [
    "ALL",
    "Analysis",
    "Bounds",
    "Census",
    "Contract",
    "Conversion",
    "Observer",
    "Pass",
    "PassContext",
    "PassManager",
    "analysis",
    "bridge",
    "converted",
    "linear",
    "replace_converted",
]
