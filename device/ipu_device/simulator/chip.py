"""The tiles of a package, loaded. Memory lasts from run to run, and the contexts do not."""

from collections.abc import Iterable, Sequence

import numpy as np

from ipu_device.simulator.tile import Machine
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.isa import AmpFlags
from ipu_target.memory import SRAM_START
from ipu_target.package import EXECUTE, Package, TileImage


def _logical_order(given: Sequence[TileImage]) -> list[TileImage]:
    images = {int(topology.logical(image.physical_tile)): image for image in given}
    if max(images) >= len(images):
        raise IpuError(f"the package's {len(images)} images are not those of logical tiles 0 to {len(images) - 1}")
    return [images[tile] for tile in range(len(images))]


def _amp_flags(package: Package) -> AmpFlags:
    if len(package.amp_flags) not in (0, len(AmpFlags._fields)) or not AmpFlags(*package.amp_flags).valid:
        raise IpuError(f"the package's positions of the AMP's flags, {package.amp_flags}, are not possible")
    return AmpFlags(*package.amp_flags)


class Chip:
    """Every array has a row, or an entry, for each logical tile of the program. `machine` also has the `padding`.

    Supervisors stop at the `callees`. A version 1 package is `untimed`: its laws cover its supervisors' instructions.
    """

    def __init__(self, package: Package, callees: Iterable[int], padding: Sequence[TileImage] = ()):
        self._images = _logical_order(package.tiles)
        self.entry_points = np.array([image.entry_point for image in _logical_order([*self._images, *padding])])
        self.machine = machine = Machine(len(self.entry_points), _amp_flags(package))
        for image in *self._images, *padding:
            for segment in image.segments:
                space = machine.memory[topology.logical(image.physical_tile), segment.address - SRAM_START :]
                space[: len(segment.data)] = np.frombuffer(segment.data, np.uint8)
                space[len(segment.data) : segment.memory_size] = 0
        own = slice(len(self._images))
        self.tiles, self.words, self.memory = machine.tiles[own], machine.words[own], machine.memory[own]
        self.state, self.status = machine.state[own], machine.status[own]
        self.pc, self.clock, self.registers = machine.pc[own], machine.clock[own], machine.registers[own]
        self.agreed, self.untimed = self.state["agreed"], package.format_version < 2
        self._first_words = self._loaded_words(list(callees))
        machine.callees[[(address - SRAM_START) // 4 for address in self._first_words]] = True
        machine.run["timed"] = not self.untimed

    def _loaded_words(self, addresses: list[int]) -> dict[int, np.ndarray]:
        """For each address, the word there on each tile, or -1 on a tile that has no code there."""
        code = [
            (tile, segment.address, segment.address + segment.memory_size)
            for tile, image in enumerate(self._images)
            for segment in image.segments
            if segment.flags & EXECUTE
        ]
        tiles, starts, ends = np.array(code, np.int64).reshape(-1, 3).T
        words = {address: np.full(len(self.tiles), -1) for address in addresses}
        for address, column in words.items():
            holders = tiles[(starts <= address) & (address < ends)]
            column[holders] = self.load(holders, address)
        return words

    def load(self, tiles: np.ndarray, addresses: np.ndarray | int) -> np.ndarray:
        """The word at an address of each tile. The addresses must be inside tile memory."""
        return self.machine.words[tiles, (addresses - SRAM_START) >> 2].astype(np.int64)

    def arguments(self, tiles: np.ndarray) -> np.ndarray:
        """m2 to m9 of each tile."""
        return self.registers[tiles, 2:10].astype(np.int64)

    def lacks_code(self, tiles: np.ndarray, address: int) -> np.ndarray:
        """Which tiles were never given the callee at `address`, or have since written over its entry."""
        return self.load(tiles, address) != self._first_words[address][tiles]
