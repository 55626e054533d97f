"""Loading plug-ins: Python modules that register what they add, through `ipu.plugin`, as they are imported."""

import argparse
import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

from ipu import console
from ipu_target.errors import IpuError
from ipu_target.files import PathLike

ENTRY_POINT_GROUP = "ipu.plugins"
_installed_loaded = False


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load-plugin", action="append", default=[], metavar="MODULE_OR_FILE", help="load a plug-in (repeatable)"
    )


def _import_file(path: str) -> ModuleType:
    path = os.path.realpath(path)
    name = f"ipu_plugin_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not os.path.isfile(path) or spec is None or spec.loader is None:
            raise IpuError("there is no such Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _cause(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{error}{where}" if isinstance(error, IpuError) else f"{type(error).__name__}: {error}{where}"


def load_plugin(module_or_file: PathLike) -> ModuleType:
    """Loads a plug-in, once. If it fails, nothing that it registered stays."""
    from ipu.extension.registration import all_or_nothing

    name = os.fspath(module_or_file)
    try:
        with all_or_nothing():
            return _import_file(name) if name.endswith(".py") or os.sep in name else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise IpuError(f"plug-in '{name}' did not load: {_cause(error)}") from error


def load_installed() -> None:
    """Loads the plug-ins of installed packages. A broken one is reported, and other work goes on without it."""
    global _installed_loaded
    if _installed_loaded:
        return
    _installed_loaded = True
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            load_plugin(entry.module)
        except IpuError as error:
            console.show(IpuError(f"{error}; going on without the installed plug-in '{entry.name}'"))


def load_all(requested: Sequence[str]) -> None:
    load_installed()
    for name in requested:
        load_plugin(name)
