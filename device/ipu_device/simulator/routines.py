"""What the runtime routines do to memory, for version 1 packages, which hold no code for them."""

import numpy as np

from ipu_device import runtime
from ipu_device.kernels import KernelFault
from ipu_device.simulator.chip import Chip
from ipu_target.memory import SRAM_BYTES, SRAM_END, SRAM_START
from ipu_target.runs import spread


def _checked(tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    addresses = addresses & 0xFFFFFFFF
    if (bad := (addresses < SRAM_START) | (addresses >= SRAM_END) | (addresses % 4 > 0)).any():
        raise KernelFault(int(tiles[bad][0]), f"bad address: {addresses[bad][0]:#x} is not a word of tile memory")
    return addresses


def _load(chip: Chip, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    return chip.load(tiles, _checked(tiles, addresses))


def _store(chip: Chip, tiles: np.ndarray, addresses: np.ndarray, words: np.ndarray | int) -> None:
    chip.words[tiles, (_checked(tiles, addresses) - SRAM_START) >> 2] = words


def _patch_row(chip: Chip, tiles: np.ndarray) -> None:
    row, offsets, words, counts = chip.arguments(tiles)[:, :4].T
    if (bad := counts > SRAM_BYTES // 16).any():
        raise KernelFault(int(tiles[bad][0]), f"bad operand: no row has {counts[bad][0]:,} words to patch")
    call, index = spread(counts)
    each, place = tiles[call], 4 * index
    _store(chip, each, row[call] + _load(chip, each, offsets[call] + place), _load(chip, each, words[call] + place))


def _fill_zero(chip: Chip, tiles: np.ndarray, starts: np.ndarray, items: np.ndarray) -> None:
    if (bad := (starts < SRAM_START) | (starts + 8 * items > SRAM_END) | (starts % 8 > 0)).any():
        span = f"{8 * items[bad][0]:,} bytes at {starts[bad][0]:#x}"
        raise KernelFault(int(tiles[bad][0]), f"bad address: {span} are not aligned items of tile memory")
    for tile, start, size in zip(tiles.tolist(), (starts - SRAM_START).tolist(), (8 * items).tolist(), strict=True):
        chip.memory[tile, start : start + size] = 0


def run_routine(routine: runtime.Routine, chip: Chip, tiles: np.ndarray) -> np.ndarray:
    """Runs one call on each tile, and returns the cycles of each."""
    m2, m3, m4, m5 = chip.arguments(tiles)[:, :4].T
    if routine is runtime.FILL_ZERO:
        _fill_zero(chip, tiles, m2, 6 * m3 + m4)
        return routine.cycles(6 * m3 + m4)
    if routine is runtime.PATCH_WORD:
        _store(chip, tiles, m2, _load(chip, tiles, m3 + 4 * (m5 - m4)))
    elif routine in (runtime.PATCH_ROW, runtime.PATCH_ROW_WORKERS):
        _patch_row(chip, tiles)
    elif routine is runtime.SAMPLE_CYCLE:
        _store(chip, tiles, m2, chip.clock[tiles] & 0xFFFFFFFF)
    elif routine is runtime.COMPLETE:
        _store(chip, tiles, np.full(len(tiles), runtime.COMPLETION_WORD), 1)
    return routine.cycles(m5)
