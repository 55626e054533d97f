"""The state of the tiles: memory, which lasts from run to run, and the supervisors, which do not."""

import numpy as np

from ipu_device.simulator import interpreter
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.package import EXECUTE, Package, TileImage
from ipu_target.supervisor import ZERO

# Memory and registers that nothing wrote. Bytes of 0xff are a NaN in f16 and f32, and no valid address.
POISON = 0xFFFFFFFF
MAX_INSTRUCTIONS = 20_000_000


def _logical_order(package: Package) -> list[TileImage]:
    images = {int(topology.logical(image.physical_tile)): image for image in package.tiles}
    if max(images) >= len(images):
        raise IpuError(f"the package's {len(images)} images are not those of logical tiles 0 to {len(images) - 1}")
    return [images[tile] for tile in range(len(images))]


class Chip:
    """Every array has a row, or an entry, for each logical tile."""

    def __init__(self, package: Package, built_ins: list[int]):
        self._images = _logical_order(package)
        self.tiles = np.arange(len(self._images))
        self.words = np.full((len(self.tiles), SRAM_BYTES // 4), POISON, np.uint32)
        self.memory = self.words.view(np.uint8)
        for row, image in zip(self.memory, self._images, strict=True):
            for segment in image.segments:
                space = row[segment.address - SRAM_START :][: segment.memory_size]
                space[: len(segment.data)] = np.frombuffer(segment.data, np.uint8)
                space[len(segment.data) :] = 0
        self._first_words = self._loaded_words(built_ins)
        self.state = np.zeros((6, len(self.tiles)), np.int64)
        self.status, self.pc = self.state[interpreter.STATUS], self.state[interpreter.PC]
        self.clock, self.agreed = self.state[interpreter.CLOCK], self.state[interpreter.AGREED]
        self.arrival = self.state[interpreter.ARRIVAL]
        self.registers = np.zeros((len(self.tiles), 16), np.int64)
        self.special = np.zeros((len(self.tiles), 256), np.int64)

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

    def reset(self) -> None:
        self.state[:] = 0
        self.pc[:] = [image.entry_point for image in self._images]
        self.state[interpreter.FUEL] = MAX_INSTRUCTIONS
        self.registers[:], self.special[:] = POISON, POISON
        self.registers[:, ZERO] = 0

    def load(self, tiles: np.ndarray, addresses: np.ndarray | int) -> np.ndarray:
        """The word at an address of each tile. The addresses must be inside tile memory."""
        return self.words[tiles, (addresses - SRAM_START) >> 2].astype(np.int64)

    def lacks_code(self, tiles: np.ndarray, address: int) -> np.ndarray:
        """Which tiles were never given the built-in at `address`, or have since written over its entry."""
        return self.load(tiles, address) != self._first_words[address][tiles]
