"""The one way that this project compiles its hot loops to the host's machine code, and keeps what it made. Internal.

Code is kept in the user's cache folder, under a digest of the source of its module and of every module of ours
that this imports. So an edit anywhere makes it stale, and copies of one release share it. With no folder to write in,
each process compiles again.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ipu_target.errors import IpuError
from ipu_target.files import atomic_write

_IMPORT = re.compile(r"^from (ipu[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path | None:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ipu-compiler")
    with contextlib.suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


@functools.cache
def source_digest(module: str) -> str:
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and (path := getattr(sys.modules.get(name), "__file__", None)):
            sources[name] = Path(path).read_text("utf-8")
            for parent, names in _IMPORT.findall(sources[name]):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:24]


def kept(module: str, key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend only on `key` and on the source of `module`."""
    name = hashlib.sha256(repr((source_digest(module), key)).encode()).hexdigest()[:32]
    path = (folder := cache_folder()) and folder / f"{module}-{name}"
    if path and path.exists():
        return path.read_bytes()
    data = make()
    with contextlib.suppress(IpuError):
        if path:
            with atomic_write(path) as file:
                file.write(data)
    return data


def _numba_cache(function: Callable[..., Any], folder: Path) -> Any:
    """numba's own cache is found by the file's path, and looks at that one file only."""
    import numba
    from numba.core import caching

    digest = source_digest(function.__module__)

    class Locator(caching._CacheLocator):
        def get_cache_path(self) -> Any:
            return str(folder / f"numba-{numba.__version__}")

        def get_source_stamp(self) -> Any:
            return digest

        get_disambiguator = get_source_stamp

        @classmethod
        def from_function(cls, py_func: Any, py_file: str) -> Any:
            return cls()

    class Files(caching.CompileResultCacheImpl):
        _locator_classes = [Locator]  # noqa: RUF012

    class Cache(caching.FunctionCache):
        _impl_class = Files

        def _guard_against_spurious_io_errors(self) -> Any:
            return contextlib.suppress(OSError)

    return Cache(function)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit(**options)`."""
    import numba

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        if folder := cache_folder():
            dispatcher._cache = _numba_cache(function, folder)
        return dispatcher

    return decorate


def _object_code(text: str, machine: Any) -> bytes:
    from llvmlite import binding

    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def native(generate: Callable[..., str], *arguments: object) -> Any:
    """Compiles the LLVM IR that `generate(*arguments)` returns, and gives the engine that holds the code.

    This is for vector code, which numba has no types for, and it uses numba's own LLVM.
    """
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = binding.Target.from_default_triple()
    machine = target.create_target_machine(cpu, features, reloc="pic", codemodel="small", jit=True)
    host = binding.llvm_version_info, machine.triple, cpu, features
    code = kept(generate.__module__, (host, arguments), lambda: _object_code(generate(*arguments), machine))
    # LLVM's own memory manager maps code and constants apart, in a large process beyond the reach of 32-bit offsets.
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
