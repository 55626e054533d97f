"""Any number of tiles, and the interpreter that advances them."""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ipu_device.simulator.tile import supervisor, translation
from ipu_device.simulator.tile.state import CACHE_LINE, CODE_WORDS, ENTRY, POISON, RUN, SUPERVISOR, TILE, Status
from ipu_target import jit, topology
from ipu_target.isa import AmpFlags
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.topology import WORKERS

GROUPS_ALONE = 100_000
"""Less work than this is not worth starting threads for."""
HOT_GROUPS = 2_000_000
"""Code is translated once the first workers have issued this many groups from its entry, which takes about as long."""
_ZERO_AFTER_RESET = [SUPERVISOR_CSRS[name] for name in ("SSR", "CR", "FP_ICTL", "FP_INFMT", "FP_ISCL")]


@functools.cache
def _interpreter() -> tuple[Callable[..., int], object]:
    """The entry, which lets other threads run, and the engine that must outlive it."""
    engine, pointer = jit.native(supervisor.generate), ctypes.c_uint64
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, pointer, pointer, pointer, pointer, ctypes.c_uint32, ctypes.c_uint64)
    return signature(engine.get_function_address("advance")), engine


@functools.cache
def _translated(groups: tuple[translation.Group, ...]) -> tuple[int, object]:
    engine = jit.native(translation.generate, groups)
    return engine.get_function_address("run"), engine


@functools.cache
def _amp_table(layout: AmpFlags) -> list[int]:
    fields = (layout.unpack(flags, f32=f32) for f32 in (False, True) for flags in range(64))
    return [phase + 8 * engines for phase, engines in fields]


@functools.cache
def _after_reset() -> np.ndarray:
    tile = np.zeros(1, TILE)
    contexts = tile["contexts"][0]
    contexts["m"][:, :15] = contexts["a"][:, :14] = POISON
    contexts["m"][SUPERVISOR, 12:14] = 0
    contexts["number"], contexts["clock"][:WORKERS] = np.arange(WORKERS + 1), -1
    contexts["random"] = POISON, POISON << 32
    tile["csr"], tile["weights"], tile["last_exit"], tile["step_began"] = POISON, POISON << 32 | POISON, -1, -1
    tile["csr"][0, _ZERO_AFTER_RESET] = 0
    return tile.view(np.uint8)


def _share(work: Callable[[int], int], threads: int) -> None:
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads - 1):
            pool.submit(work, -1)
        work(-1)


class Machine:
    """Every array has a row, or an entry, for each logical tile. `pc`, `clock` and `registers` are the supervisors'.

    Memory starts as poison and outlasts a reset. `run` holds the settings, as `state.RUN` describes them.
    """

    def __init__(self, count: int, amp_flags: AmpFlags):
        self.tiles = np.arange(count)
        self.words = np.full((count, SRAM_BYTES // 4), POISON, np.uint32)
        self.memory = self.words.view(np.uint8)
        space = np.empty(count * TILE.itemsize + CACHE_LINE, np.uint8)
        self.state = space[-space.ctypes.data % CACHE_LINE :][: count * TILE.itemsize].view(TILE)
        self._run = np.zeros(1, RUN)
        self.run, self.callees = self._run[0], np.zeros(CODE_WORDS, bool)
        self.run["amp_flags"], self.run["timed"] = _amp_table(amp_flags), True
        self.run["callees"] = self.callees.ctypes.data
        self._entries, self._tried = np.zeros(CODE_WORDS, ENTRY), set[int]()
        self.run["entries"], self.run["hot_groups"] = self._entries.ctypes.data, HOT_GROUPS
        supervisors = self.state["contexts"][:, SUPERVISOR]
        self.pc, self.clock, self.registers = supervisors["pc"], supervisors["clock"], supervisors["m"]
        self.status, self.csr = self.state["status"], self.state["csr"]
        self.threads = os.cpu_count() or 1
        self._accesses: np.ndarray | None = None
        self._addresses = self._run.ctypes.data, self.state.ctypes.data, self.words.ctypes.data
        self.reset()

    def reset(self) -> None:
        self.state.view(np.uint8).reshape(len(self.tiles), -1)[:] = _after_reset()
        self.csr[:, SUPERVISOR_CSRS["TILE_ID"]] = topology.physical(self.tiles)
        self.run["fired"] = 0

    def check_races(self) -> None:
        """From now on two workers may not write one word, nor the supervisor touch what its workers are using."""
        self._accesses, self.threads = np.zeros(SRAM_BYTES // 4, np.uint64), 1
        self.run["accesses"] = self._accesses.ctypes.data

    def issued(self, tiles: np.ndarray) -> tuple[int, int]:
        """The groups that these tiles have issued, and the instructions in them."""
        groups, bundles = (int(self.state["contexts"][name][tiles].sum()) for name in ("groups", "bundles"))
        return groups, groups + bundles

    def word_at(self, tile: int, address: int) -> int:
        return int(self.words[tile, (address - SRAM_START) // 4])

    def stopped_by_supervisor(self, tiles: np.ndarray) -> np.ndarray:
        return self.state["culprit"][tiles] == SUPERVISOR

    def restart_clocks(self, tiles: np.ndarray) -> None:
        """Makes this moment cycle 0 for tiles whose workers have exited, and clears their counts."""
        state, contexts = self.state, self.state["contexts"]
        contexts["clock"][tiles] = state["last_exit"][tiles] = state["step_began"][tiles] = -1
        self.clock[tiles] = state["ready"][tiles] = state["arrival"][tiles] = state["unjoined"][tiles] = 0
        contexts["groups"][tiles] = contexts["bundles"][tiles] = contexts["used_weights"][tiles] = 0

    def fire_barrier(self, tiles: np.ndarray) -> np.ndarray:
        """Counts the next barrier, and returns those of the tiles that were waiting for just that."""
        self.run["fired"] += 1
        self.state["step_began"] = -1
        return self.released(tiles)

    def released(self, tiles: np.ndarray) -> np.ndarray:
        status = self.status[tiles]
        waiting = (status == Status.AT_BARRIER) | (status == Status.WAITING)
        return tiles[waiting & (self.state["agreed"][tiles] <= self.run["fired"])]

    def resume(self, tiles: np.ndarray) -> None:
        """Steps over the instruction at which these supervisors stopped."""
        self.pc[tiles] += 4
        self.status[tiles] = Status.RUNNING

    def _translate(self) -> None:
        for index in set(np.flatnonzero(self._entries["groups"] >= self.run["hot_groups"]).tolist()) - self._tried:
            tile = (int(self._entries["memory"][index]) + SRAM_START - self.words.ctypes.data) // SRAM_BYTES
            if len(groups := translation.reachable(self.words[tile], SRAM_START + 4 * index)) > 1:
                self._entries["translation"][index] = _translated(groups)[0]
            self._tried.add(index)
        self.run["heated"] = 0

    def advance(self, tiles: np.ndarray) -> None:
        """Runs these tiles until each stops. Those after the first that faults may not run."""
        chosen, (advance, _) = np.ascontiguousarray(tiles, np.int64), _interpreter()
        work = functools.partial(advance, *self._addresses, chosen.ctypes.data, len(chosen))
        self.run["ticket"] = self.run["failed"] = 0
        work(GROUPS_ALONE)
        while (left := len(chosen) - int(self.run["ticket"])) > 0 and not self.run["failed"]:
            if self.run["heated"]:
                self._translate()
            _share(work, min(self.threads, left))
