"""What a package says about the addresses of its code: which step, and which kernel or routine."""

from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from ipu_device import kernels, runtime
from ipu_device.kernels import Specialisation, released
from ipu_target import supervisor, topology
from ipu_target.errors import IpuError, UsageError
from ipu_target.memory import INTERLEAVED_START, SRAM_START
from ipu_target.options import suggest
from ipu_target.package import Package

NO_STEP = -1
ENGINES = ("code", "models")


class Place(NamedTuple):
    """A step, and how often it has run before."""

    step: int
    iteration: int


class Callee(NamedTuple):
    """A kernel or a runtime routine. Unless it is `modelled`, its declaration only labels profiles and warnings."""

    address: int
    symbol: str
    name: str
    link: int
    declared: Specialisation | runtime.Routine
    modelled: bool
    has_code: bool


def _check_models(specs: list[Specialisation]) -> None:
    if missing := sorted({name for spec in specs for name in kernels.missing(spec)}):
        names = ", ".join(map(repr, missing))
        raise IpuError(f"the package needs kernels that are not loaded: {names}; load their plug-in with --load-plugin")
    for spec in specs:
        try:
            kernels.declaration(spec).check(spec)
        except (ValueError, LookupError) as error:
            raise IpuError(f"the package's kernel {spec.symbol} is invalid: {error}") from None


def _kernels(package: Package, engine: str) -> list[Callee]:
    specs = [Specialisation.from_json(entry.specialisation) for entry in package.kernels]
    modelled = [engine == "models" or not entry.has_code for entry in package.kernels]
    _check_models(list(compress(specs, modelled)))
    declared = [released.as_released(spec) for spec in specs] if package.format_version == 1 else specs
    return [
        Callee(entry.address, spec.symbol, spec.kernel, supervisor.LINK, run, model, entry.has_code)
        for entry, spec, run, model in zip(package.kernels, specs, declared, modelled, strict=True)
    ]


def _routines(package: Package) -> list[Callee]:
    """Only version 1 has no code for them. Later, those that a profile does not show need no stop at all."""
    modelled, unseen = package.format_version < 2, (runtime.WORKER_BARRIER, runtime.COMPLETE)
    known = {routine.symbol: routine for routine in runtime.ROUTINES if modelled or routine not in unseen}
    return [
        Callee(symbol.address, symbol.name, symbol.name, routine.link, routine, modelled, not modelled)
        for symbol in package.debug_symbols
        if (routine := known.get(symbol.name))
    ]


class CodeMap:
    """A version 1 package holds no kernel code, so its `engine` is `models` whichever is asked for."""

    def __init__(self, package: Package, engine: str):
        if engine not in ENGINES:
            raise UsageError(f"unknown engine {engine!r}; {suggest(str(engine), ENGINES)}")
        self.package, self.engine = package, engine if package.format_version > 1 else "models"
        self.callees = {callee.address: callee for callee in _routines(package) + _kernels(package, self.engine)}
        for address, callee in self.callees.items():
            if address % 4 or not SRAM_START <= address < INTERLEAVED_START:
                raise IpuError(f"the package puts {callee.symbol} at {address:#x}, where code cannot run")
        # One sorted list of ranges for all tiles, keyed by tile and address. It starts with an empty range.
        shape = (len(package.steps), len(package.tiles))
        starts = np.array([step.starts for step in package.steps], np.int64).reshape(shape)
        ends = np.array([step.ends for step in package.steps], np.int64).reshape(shape)
        steps, tiles = np.nonzero(starts < ends)
        first, last = tiles << 32 | starts[steps, tiles], tiles << 32 | ends[steps, tiles]
        order = np.argsort(first)
        self._starts, self._ends, self._steps = (np.r_[-1, column[order]] for column in (first, last, steps))
        self._remembered = lru_cache(maxsize=512)(self._look_up)
        """The iterations of a loop, and later runs, stop at the same places."""

    def steps_at(self, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """The index of the step whose code holds each address, or NO_STEP."""
        return self._remembered((tiles << 32 | addresses.astype(np.int64) & 0xFFFFFFFF).tobytes())

    def _look_up(self, places: bytes) -> np.ndarray:
        keys = np.frombuffer(places, np.int64)
        found = np.searchsorted(self._starts, keys, "right") - 1
        return np.where(keys < self._ends[found], self._steps[found], NO_STEP)

    def predicted(self, step: int, tiles: np.ndarray, entering: np.ndarray) -> np.ndarray | None:
        """The package's cycles for a call, if it has any. It has only a step's total, which goes to the first call."""
        if step == NO_STEP or not len(cycles := self.package.steps[step].cycles):
            return None
        return cycles[tiles].astype(np.int64) * entering

    def op_at(self, tile: int, address: int) -> str:
        step = self.steps_at(np.array([tile]), np.array([address]))[0]
        return "" if step == NO_STEP else self.package.steps[step].op

    def symbol_at(self, tile: int, address: int) -> str:
        if address in self.callees:
            return self.callees[address].symbol
        return self.package.name_address(int(topology.physical(tile)), address)
