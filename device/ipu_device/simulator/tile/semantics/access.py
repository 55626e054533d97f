"""What an access to tile memory may not do: miss it, clash with a fetch, or race with another context."""

from ipu_device.simulator.tile.native import I32, I64, Record, Value, load, rarely, repeat, routine, select, store, when
from ipu_device.simulator.tile.semantics.step import Step, fail_if, pass_on, run_of
from ipu_device.simulator.tile.state import CONTEXT, SUPERVISOR, TILE, Status
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_END, SRAM_START

WORKER_FETCH_BYTES = 16
_BANK_SHIFT = 14


def _banks(first: int, end: int) -> int:
    return (1 << (end >> _BANK_SHIFT)) - (1 << (first >> _BANK_SHIFT))


def fetched_banks(first: Value, last: Value) -> Value:
    """A bit for each 16 KiB of a span of code, which is shorter than a bank."""
    one = first.to(I64).like(1)
    return one << (first >> _BANK_SHIFT) | one << (last >> _BANK_SHIFT)


def always_watched(tile: Record) -> Value:
    """The bits of `Step.watched` that do not depend on the PC."""
    accesses = run_of(tile)["accesses"]
    return select(accesses != 0, -1, accesses.like(~_banks(SRAM_START, SRAM_END)))


def share_bank(first: Value, second: Value) -> Value:
    """Region 1 is in pairs of banks, which take its even and its odd 8-byte words."""
    return (first ^ second) & select(first < INTERLEAVED_START, -(1 << _BANK_SHIFT), -(2 << _BANK_SHIFT) | 8) == 0


def _note_access(tile: Record, context: Record, address: Value, writes: Value) -> None:
    """A word's entry has the workers that read it in byte 0, those that wrote it in byte 1, and the launch above.

    A worker may read ahead into another's words, so that alone is only noted. The supervisor never has reason to.
    """
    run, own = run_of(tile), address.like(1) << context["number"]
    place, launch = run["accesses"] + (address - SRAM_START).to(I64) * 2, run["launches"].to(I64) << 32
    entry = select(load(place, I64) >> 32 << 32 == launch, load(place, I64), launch)
    readers, writers = entry.to(I32) & ~own & 0xFF, entry.to(I32) >> 8 & ~own & 0xFF
    rivals, supervisor = select(writes, readers | writers, writers), context["number"] == SUPERVISOR
    with when(rivals != 0):
        tile["rival"] = select(writers != 0, writers, readers)
        fail_if(supervisor | writes & (writers != 0), Status.RACE)
        tile["overlap"] = select(tile["overlap"] == 0, address, tile["overlap"])
    with when(~supervisor):
        store(place, entry | select(writes, own << 8, own))


@routine(I32, TILE, CONTEXT, I32, I32, I32)
def _look_closely(tile: Record, context: Record, address: Value, size: Value, writes: Value) -> None:
    tile["address", 0], tile["size"] = address, size
    lowest, run, pc = select(size > 8, INTERLEAVED_START, SRAM_START), run_of(tile), context["pc"]
    fail_if((address < lowest) | (address >= SRAM_END) | (address & size - 1 != 0), Status.BAD_ADDRESS)
    ahead = select(context["number"] == SUPERVISOR, FETCH_AHEAD_BYTES, WORKER_FETCH_BYTES)
    repeating = context["repeats"] != 0
    first = select(repeating, context["repeat_first"], pc + 4)
    fetched = fetched_banks(first, select(repeating, context["repeat_end"], pc + ahead))
    clashes = (fetched >> (address >> _BANK_SHIFT) & 1 != 0) & (address < INTERLEAVED_START)
    fail_if(clashes & (run["timed"] != 0), Status.FETCH_CONFLICT)
    with when((run["accesses"] != 0) & (tile["unjoined"] != 0)), repeat(size + 3 >> 2) as word:
        _note_access(tile, context, (address & -4) + 4 * word, writes != 0)


def suspicion(step: Step, address: Value, size: int) -> Value:
    """Not zero if the access needs a closer look."""
    watched = step.watched | _banks(0, INTERLEAVED_START) if size > 8 else step.watched
    return address & (0xFFF00000 | size - 1) | watched >> (address >> _BANK_SHIFT & 63) & 1


def check(step: Step, address: Value, size: int, writes: bool) -> None:
    pass_on(_look_closely(step.tile, step.context, address, size, writes))


def checked(step: Step, address: Value, size: int, writes: bool = False) -> Value:
    """The host's address for an access, once it is known to be legal."""
    with rarely(suspicion(step, address, size) != 0):
        check(step, address, size, writes)
    return step.memory + address
