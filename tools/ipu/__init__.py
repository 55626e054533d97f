"""An open compiler and cycle simulator for the Graphcore IPU21.

The names in `__all__`, with `ipu.plugin` and `ipu.testing`, are the public API. Everything else is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipu.api import Executable, compile, load
    from ipu.extension.loading import load_plugin
    from ipu.generation import Generation, Generator, generate, generator
    from ipu.graph import Graph, Tensor
    from ipu_device.simulator import Run
    from ipu_target.errors import IpuError, UsageError

__version__ = "0.1.0"
__all__ = [
    "Executable",
    "Generation",
    "Generator",
    "Graph",
    "IpuError",
    "Run",
    "Tensor",
    "UsageError",
    "compile",
    "generate",
    "generator",
    "load",
    "load_plugin",
]

_HOMES = {
    "ipu.api": ("Executable", "compile", "load"),
    "ipu.generation": ("Generation", "Generator", "generate", "generator"),
    "ipu.graph": ("Graph", "Tensor"),
    "ipu.extension.loading": ("load_plugin",),
    "ipu_device.simulator": ("Run",),
    "ipu_target.errors": ("IpuError", "UsageError"),
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the commands start quickly."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'ipu' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
