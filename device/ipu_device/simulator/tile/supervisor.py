"""Runs supervisors, each until it needs something from outside its tile."""

from ipu_device.simulator.tile import dispatch
from ipu_device.simulator.tile.native import (
    I8,
    I32,
    I64,
    Record,
    Value,
    Variable,
    constant,
    emit_module,
    load,
    loop,
    rarely,
    repeat,
    routine,
    select,
    stop_with,
    take_ticket,
    when,
)
from ipu_device.simulator.tile.semantics.access import always_watched, fetched_banks
from ipu_device.simulator.tile.semantics.control import PIPELINE_CYCLES
from ipu_device.simulator.tile.semantics.step import WRITABLE, fail_if, run_of
from ipu_device.simulator.tile.state import RUN, SUPERVISOR, TILE, TURN, Status
from ipu_device.simulator.tile.workers import cannot_run
from ipu_target.isa.forms import BUNDLED
from ipu_target.memory import FETCH_AHEAD_BYTES, SRAM_BYTES, SRAM_START

_COLD_GROUP = 8
"""A supervisor's group misses the host's caches, and takes as long as this many of a worker's."""
_SEND_PREFIX = 7
"""The top four bits of the exchange instructions that send."""


@routine(I64, TILE, I64)
def _free_slot(tile: Record, earliest: Value) -> Value:
    """The first cycle from `earliest` on that no worker holds. A worker holds its slot from launch to exit."""
    best = Variable(constant(I64, -1))
    with repeat(TURN) as wait:
        cycle = earliest + wait
        worker = tile.part("contexts", cycle % TURN)
        held = cycle.below_signed(worker["clock"] + 1)
        best.value = best.value.at_most(select(held, worker["clock"] + TURN, cycle))
    return best.value


def _issue_time(tile: Record, supervisor: Record, entry: Record, word: Value) -> Value:
    cycle = Variable(supervisor["clock"])
    for operand in range(4):
        cycle.value = cycle.value.at_least(tile["ready", dispatch.register_in(word, entry["reads", operand])])
    with when(cycle.value.below_signed(tile["last_exit"] + 1)):
        cycle.value = _free_slot(tile, cycle.value)
    return cycle.value


def _note_results(tile: Record, entry: Record, word: Value, cycle: Value) -> None:
    for operand in range(2):
        with when((register := dispatch.register_in(word, entry["writes", operand])) < WRITABLE["m"]):
            tile["ready", register] = cycle + PIPELINE_CYCLES


@routine(I32, TILE, I64)
def _run_supervisor(tile: Record, memory: Value) -> None:
    supervisor, run = tile.part("contexts", SUPERVISOR), run_of(tile)
    watched, timed = always_watched(tile), run["timed"] != 0
    tile["culprit"] = SUPERVISOR
    with loop():
        pc = supervisor["pc"]
        fail_if(pc == 0, Status.HALTED)
        fail_if(pc == tile["until"], Status.RETURNED)
        fail_if(cannot_run(pc), Status.BAD_PC)
        fail_if((tile["until"] == 0) & (load(run["callees"] + (pc - SRAM_START >> 2), I8) != 0), Status.AT_CALLEE)
        # Untimed code has no clock to run out, so its instructions are counted too.
        fail_if(supervisor["clock"].at_least(supervisor["groups"] >> 2) > run["limit"], Status.OUT_OF_TIME)
        word = load(memory + pc, I32)
        fail_if(word >> 28 == _SEND_PREFIX, Status.SENDING)
        fail_if(word & BUNDLED != 0, Status.BAD_INSTRUCTION)
        entry = dispatch.entry_of(number := dispatch.decode(word))
        with when(timed):
            supervisor["clock"] = _issue_time(tile, supervisor, entry, word)
        cycle, supervisor["next"] = supervisor["clock"], pc + 4
        fetched = fetched_banks(pc + 4, pc + FETCH_AHEAD_BYTES)
        status = dispatch.call(dispatch.supervisor_routine(number), tile, supervisor, memory, word, watched | fetched)
        supervisor["groups"] += 1
        with rarely(run["counts"] != 0):
            dispatch.observe(tile, supervisor, cycle)
        fail_if(status > Status.JUMPING, status)
        with when(timed):
            _note_results(tile, entry, word, cycle)
            supervisor["clock"] += select(status == Status.JUMPING, PIPELINE_CYCLES, 1)
        supervisor["pc"] = supervisor["next"]


def _progress(tile: Record) -> Value:
    """It grows about as the groups that a tile has issued, and is quicker to read than their seven counts."""
    return tile.part("contexts", SUPERVISOR)["groups"] * _COLD_GROUP + tile["last_exit"]


@routine(I32, RUN, I64, I64, I64, I32, I64)
def _advance(run: Record, tiles: Value, memory: Value, chosen: Value, count: Value, budget: Value) -> None:
    """Threads take the `count` tiles listed at `chosen` in order, so the first to fault is the same however many do.

    It takes no more once it has issued about `budget` groups, or when there is code to translate.
    """
    issued = Variable(constant(I64, 0))
    with loop(lambda: (issued.value < budget) & (run["failed"] | run["heated"] == 0)):
        with when((ticket := take_ticket(run.at("ticket"))) >= count):
            stop_with(0)
        number = load(chosen + ticket * 8, I64)
        tile = Record(tiles + number * TILE.itemsize, TILE)
        tile["run"], before = run.address, _progress(tile)
        tile["status"] = _run_supervisor(tile, memory + number * SRAM_BYTES - SRAM_START)
        issued.value += _progress(tile) - before
        with rarely(tile["status"] >= Status.BAD_PC):
            run["failed"] = 1


def generate() -> str:
    """The whole interpreter, as LLVM IR."""
    return emit_module(advance=_advance)
