"""What a package says about the addresses of its code: which step, and which kernel or routine."""

import numpy as np

from ipu_device import kernels, runtime
from ipu_device.kernels import Specialisation
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.memory import INTERLEAVED_START, SRAM_START
from ipu_target.package import Package

NO_STEP = -1
BuiltIn = Specialisation | runtime.Routine


def _specialisations(package: Package) -> dict[int, Specialisation]:
    specs = {entry.address: Specialisation.from_json(entry.specialisation) for entry in package.kernels}
    if missing := sorted({name for spec in specs.values() for name in kernels.missing(spec)}):
        names = ", ".join(map(repr, missing))
        raise IpuError(f"the package needs kernels that are not loaded: {names}; load their plug-in with --load-plugin")
    for spec in specs.values():
        try:
            kernels.declaration(spec).check(spec)
        except (ValueError, LookupError) as error:
            raise IpuError(f"the package's kernel {spec.symbol} is invalid: {error}") from None
    return specs


class CodeMap:
    def __init__(self, package: Package):
        self.package = package
        routines = {routine.symbol: routine for routine in runtime.ROUTINES}
        self.built_ins: dict[int, BuiltIn] = {
            symbol.address: routines[symbol.name] for symbol in package.debug_symbols if symbol.name in routines
        }
        self.built_ins.update(_specialisations(package))
        self.is_built_in = np.zeros((INTERLEAVED_START - SRAM_START) // 4, bool)
        for address, built_in in self.built_ins.items():
            if address % 4 or not SRAM_START <= address < INTERLEAVED_START:
                raise IpuError(f"the package puts {built_in.symbol} at {address:#x}, where code cannot run")
            self.is_built_in[(address - SRAM_START) // 4] = True
        # One sorted list of ranges for all tiles, keyed by tile and address. It starts with an empty range.
        shape = (len(package.steps), len(package.tiles))
        starts = np.array([step.starts for step in package.steps], np.int64).reshape(shape)
        ends = np.array([step.ends for step in package.steps], np.int64).reshape(shape)
        steps, tiles = np.nonzero(starts < ends)
        first, last = tiles << 32 | starts[steps, tiles], tiles << 32 | ends[steps, tiles]
        order = np.argsort(first)
        self._starts, self._ends, self._steps = (np.r_[-1, column[order]] for column in (first, last, steps))

    def steps_at(self, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """The index of the step whose code holds each address, or NO_STEP."""
        keys = tiles << 32 | addresses & 0xFFFFFFFF
        found = np.searchsorted(self._starts, keys, "right") - 1
        return np.where(keys < self._ends[found], self._steps[found], NO_STEP)

    def op_at(self, tile: int, address: int) -> str:
        step = self.steps_at(np.array([tile]), np.array([address]))[0]
        return "" if step == NO_STEP else self.package.steps[step].op

    def symbol_at(self, tile: int, address: int) -> str:
        if address in self.built_ins:
            return self.built_ins[address].symbol
        return self.package.name_address(int(topology.physical(tile)), address)
