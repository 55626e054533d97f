"""Runs a phase's rows on their own, and checks every word of memory against a plain copy of its transfers."""

import mmap
from typing import NamedTuple

import numpy as np

from ipu_device.simulator.fabric.faults import fault_if
from ipu_device.simulator.fabric.phase import Phase, decode
from ipu_target.errors import IpuError
from ipu_target.exchange.columns import element_mask
from ipu_target.exchange.instructions import RETURN_WORD
from ipu_target.exchange.snapshot import EncodedPhase
from ipu_target.exchange.transfers import Transfers
from ipu_target.memory import (
    FETCH_AHEAD_BYTES,
    INTERLEAVED_START,
    SRAM_BYTES,
    SRAM_START,
    STANDARD_ELEMENT_BYTES,
)
from ipu_target.runs import spread
from ipu_target.topology import TILES

_TILE_WORDS = SRAM_BYTES // 4
_EXAMPLES = 5


class Mismatch(NamedTuple):
    """A word that ends up wrong. `expected` and `found` are the (tile, address) that its value started at."""

    iteration: int
    tile: int
    address: int
    expected: tuple[int, int]
    found: tuple[int, int]
    write: tuple[int, int] | None  # The event and sender of the last write to it.

    def __str__(self) -> str:
        def origin(place: tuple[int, int]) -> str:
            return "its old value" if place == (self.tile, self.address) else f"tile {place[0]}'s word {place[1]:#x}"

        cause = f"written at event {self.write[0]} by sender {self.write[1]}" if self.write else "written at no event"
        sender = "" if self.write else f", though sender {self.expected[0]} should"
        place = f"iteration {self.iteration}: tile {self.tile}, address {self.address:#x}"
        return f"{place}: expected {origin(self.expected)}, found {origin(self.found)} ({cause}{sender})"


class Replay(NamedTuple):
    horizon: int
    words: int  # Written in each iteration.
    wrong_words: int
    mismatches: list[Mismatch]  # The first few.


def replay(encoded: EncodedPhase) -> Replay:
    """Stops after the first iteration that goes wrong. Raises `FabricFault` for rows that would fault."""
    transfers, rows = encoded.transfers, encoded.rows
    tiles = np.flatnonzero(rows.row_bytes)
    fault_if(rows.words[rows.first[tiles + 1] - 1] != RETURN_WORD, tiles, "the row does not end with br m10")
    addresses = _place_rows(transfers, tiles, rows.row_bytes[tiles])
    row, position = spread(rows.row_bytes[tiles] // 4)
    code = _index(tiles, addresses)[row] + position
    # Pages that are never touched take no room, so only the words in play are ever set.
    memory = np.frombuffer(mmap.mmap(-1, TILES * SRAM_BYTES, access=mmap.ACCESS_COPY), np.uint32)
    result = Replay(0, 0, 0, [])
    for iteration in range(transfers.iterations):
        memory[code] = rows.words
        memory[code[encoded.patches[:, 0]]] = encoded.patches[:, 1 + iteration]
        phase = decode(_by_tile(memory), tiles, addresses, encoded.incoming_base[tiles], 0)
        result = _compare(memory, transfers, iteration, phase)
        if result.wrong_words:
            break
    return result


def _compare(memory: np.ndarray, transfers: Transfers, iteration: int, phase: Phase) -> Replay:
    extents = _extents(transfers, iteration, phase)
    _number_words(memory, extents)
    _copy_in_order(memory, transfers, iteration)
    expectations = [memory[start:end].copy() for start, end in extents]
    _number_words(memory, extents)
    phase.deliver(_by_tile(memory))

    count, mismatches = 0, []
    for (start, end), expected in zip(extents, expectations, strict=True):
        wrong = np.flatnonzero(memory[start:end] != expected)
        count += len(wrong)
        for at in wrong[: _EXAMPLES - len(mismatches)].tolist():
            mismatches.append(_mismatch(phase, iteration, start + at, int(expected[at]), int(memory[start + at])))
    words = int((phase.writes.items * phase.writes.item_bytes).sum()) // 4
    return Replay(int(phase.horizons.max(initial=0)), words, count, mismatches)


def _number_words(memory: np.ndarray, extents: list[tuple[int, int]]) -> None:
    """Each word holds its own index, so that a wrong one tells where it came from."""
    for start, end in extents:
        memory[start:end] = np.arange(start, end, dtype=np.uint32)


def _by_tile(memory: np.ndarray) -> np.ndarray:
    return memory.view(np.uint8).reshape(TILES, SRAM_BYTES)


def _index(tile: np.ndarray, address: np.ndarray) -> np.ndarray:
    return tile * _TILE_WORDS + (address - SRAM_START) // 4


def _place(index: int) -> tuple[int, int]:
    return index // _TILE_WORDS, SRAM_START + 4 * (index % _TILE_WORDS)


def _place_rows(transfers: Transfers, tiles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """An address for each row, in elements that the tile's transfers leave alone."""
    used = np.bitwise_or(*transfers.tile_elements)
    choices = np.arange(SRAM_START, INTERLEAVED_START, STANDARD_ELEMENT_BYTES)
    free = element_mask(choices, sizes[:, None] + FETCH_AHEAD_BYTES) & used[tiles, None] == 0
    free &= choices + sizes[:, None] <= INTERLEAVED_START
    if not free.any(axis=1).all():
        row = free.any(axis=1).argmin()
        room = f"the memory elements below {INTERLEAVED_START:#x} that its transfers leave alone"
        raise IpuError(f"tile {tiles[row]}: its row of {sizes[row]:,} bytes does not fit in {room}")
    return choices[free.argmax(axis=1)]


def _extents(transfers: Transfers, iteration: int, phase: Phase) -> list[tuple[int, int]]:
    """Disjoint ranges of word indices that cover all that the transfers or the rows touch."""
    spans = [(s.tile, s.address, s.items * s.item_bytes // 4) for s in (phase.reads, phase.writes)]
    spans.append((transfers.source, transfers.source_addresses[:, iteration], transfers.words))
    spans.append((transfers.tile, transfers.address, transfers.words[transfers.owner]))
    tile, address, words = (np.concatenate(column) for column in zip(*spans, strict=True))
    starts, ends = np.sort(_index(tile, address)), np.sort(_index(tile, address) + words)
    # Joining across small gaps saves time.
    apart = np.flatnonzero(starts[1:] > ends[:-1] + 1024)
    return list(
        zip(
            [*starts[:1].tolist(), *starts[apart + 1].tolist()],
            [*ends[apart].tolist(), *ends[-1:].tolist()],
            strict=True,
        )
    )


def _copy_in_order(memory: np.ndarray, transfers: Transfers, iteration: int) -> None:
    sources = _index(transfers.source, transfers.source_addresses[:, iteration]).tolist()
    targets, first = _index(transfers.tile, transfers.address).tolist(), transfers.first.tolist()
    for number, (source, words) in enumerate(zip(sources, transfers.words.tolist(), strict=True)):
        data = memory[source : source + words].copy()
        for target in targets[first[number] : first[number + 1]]:
            memory[target : target + words] = data


def _mismatch(phase: Phase, iteration: int, index: int, expected: int, found: int) -> Mismatch:
    (tile, address), writes, write = _place(index), phase.writes, None
    for span in np.flatnonzero((writes.tile == tile) & (writes.address <= address) & (address < writes.end_address)):
        event = writes.start[span] + (address - writes.address[span]) // writes.item_bytes[span]
        write = int(event), int(phase.senders[span])
    return Mismatch(iteration, tile, address, _place(expected), _place(found), write)
