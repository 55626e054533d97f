"""The entry points of the two commands. Internal: a program calls `ipu.cli.main` or `ipu.opt.main`."""

import gc
from importlib import import_module


def _run(module: str) -> int:
    """Imports make many objects and no garbage, and a fifth of a short run would go in searching them for some."""
    gc.set_threshold(20_000)
    status = import_module(module).main()
    gc.freeze()  # Spares the last collection too.
    return status


def ipu() -> int:
    return _run("ipu.cli")


def ipu_opt() -> int:
    return _run("ipu.opt")
