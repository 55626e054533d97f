"""The files that a module names. In memory their paths are absolute, and in text relative to the text's own folder.

So a folder that holds IR and its weights can be moved or copied.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ipu_dialects.settings import PREFIX, SETTINGS, store_settings, stored_settings
from ipu_target.files import PathLike

FILE_SETTINGS = tuple(name for name, option in SETTINGS.items() if option.metavar in ("FILE", "IN.npz"))


def _in_full(path: str) -> str:
    """Links among the folders are followed, so that `..` means one thing. The file may be a link into a cache."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _stated(module: Operation) -> dict[str, str]:
    return {name: path for name, path in stored_settings(module).items() if name in FILE_SETTINGS and path}


def find_files(module: Operation, path: PathLike) -> None:
    """Makes the module, read from `path`, name its files in full. Its weights default to the file named like it."""
    folder = os.path.dirname(path)
    for name, stated in _stated(module).items():
        # Piped text is relative to the working folder, and older text may hold a path from before a move.
        places = (os.path.join(folder, stated), stated, os.path.join(folder, os.path.basename(stated)))
        store_settings(module, **{name: _in_full(next(filter(os.path.isfile, places), places[0]))})
    if "weights" not in _stated(module) and os.path.isfile(beside := os.path.splitext(path)[0] + ".safetensors"):
        store_settings(module, weights=os.path.abspath(beside))


@contextmanager
def relative_paths(module: Operation, destination: PathLike) -> Iterator[None]:
    """Makes the module's paths relative while it is printed to `destination`, which may be /dev/stdout."""
    real = os.path.realpath(destination)
    is_file = os.path.isfile(real) or not os.path.exists(destination)
    folder, stated = os.path.dirname(real) if is_file else os.getcwd(), _stated(module)
    original = module.attributes
    module.attributes = dict(original)
    for name, path in stated.items():
        module.attributes[PREFIX + name] = StringAttr(os.path.relpath(_in_full(path), folder))
    try:
        yield
    finally:
        module.attributes = original
