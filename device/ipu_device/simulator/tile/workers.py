"""Runs workers. A launch runs each to its exit at once, and its clock then says how long it held its slot."""

from typing import Any

from ipu_device.simulator.tile import dispatch
from ipu_device.simulator.tile.native import (
    I32,
    I64,
    Record,
    Value,
    Variable,
    constant,
    load,
    loop,
    rarely,
    repeat,
    routine,
    scratch,
    select,
    stop_with,
    store,
    when,
)
from ipu_device.simulator.tile.semantics.access import WORKER_FETCH_BYTES, always_watched, fetched_banks
from ipu_device.simulator.tile.semantics.control import CONTROL_BITS, FORMAT_BITS, SCALE_BITS
from ipu_device.simulator.tile.semantics.step import Step, defines, fail_if, merge_pair, pass_on, run_of
from ipu_device.simulator.tile.state import CONTEXT, ENTRY, POISON, TILE, TURN, Status
from ipu_target.isa.forms import BUNDLED
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.memory import INTERLEAVED_START, SRAM_START
from ipu_target.topology import WORKERS

LAUNCH_CYCLES = 6
"""The least time from a launch to a worker's first issue."""
_LONGEST_BODY = 256


def cannot_run(pc: Value) -> Value:
    return (pc - SRAM_START >= INTERLEAVED_START - SRAM_START) | (pc & 3 != 0)


def check_time(tile: Record, worker: Record, more: Any = 0) -> None:
    fail_if(worker["clock"] + more > run_of(tile)["limit"], Status.OUT_OF_TIME)


def commit(worker: Record) -> None:
    merge_pair(worker, worker["result_pair"], worker["result"], worker["result_mask"])


def end_repeat(worker: Record, bundles: Value) -> None:
    worker["groups"] += bundles
    worker["bundles"] += bundles
    worker["repeats"], worker["next"] = 0, worker["repeat_end"]


def after_jump(tile: Record, worker: Record, memory: Value) -> None:
    """A bundle that straddles 8 bytes takes a turn more to fetch."""
    check_time(tile, worker)
    with when((worker["next"] & 7 == 4) & ~cannot_run(worker["next"])):
        worker["clock"] += (load(memory + worker["next"], I32) >> 31) * TURN


@routine(I32, TILE, CONTEXT, I64)
def _run_repeat(tile: Record, worker: Record, memory: Value) -> None:
    """A body cannot store into its own bank, so its routines are looked up once."""
    first, end, count = worker["repeat_first"], worker["repeat_end"], worker["repeats"]
    fail_if(first & 7 != 0, Status.MISALIGNED_REPEAT)
    fail_if(end > INTERLEAVED_START, Status.BAD_PC)
    routines, size = scratch(16 * _LONGEST_BODY), end - first >> 3
    check_time(tile, worker, count * size * TURN)
    with repeat(select(count != 0, size, 0)) as index:
        worker["pc"] = first + 8 * index
        for half, table in enumerate((dispatch.main_routine, dispatch.aux_routine)):
            word, number = dispatch.fetch(memory, first + 8 * index + 4 * half)
            fail_if((word & BUNDLED == 0) | (dispatch.entry_of(number)["repeatable"] == 0), Status.BAD_REPEAT_BODY)
            store(routines + 16 * index + 8 * half, table(number))
    watched, observed = always_watched(tile) | fetched_banks(first, end), run_of(tile)["counts"] != 0
    with repeat(count), repeat(size) as index:
        pc, cycle, entry = first + 8 * index, worker["clock"], routines + 16 * index
        worker["pc"] = pc
        pass_on(dispatch.call(load(entry + 8, I64), tile, worker, memory, load(memory + pc + 4, I32), watched))
        pass_on(dispatch.call(load(entry, I64), tile, worker, memory, load(memory + pc, I32), watched))
        commit(worker)
        worker["clock"] += TURN
        with rarely(observed):
            dispatch.observe(tile, worker, cycle)
    end_repeat(worker, count * size)


def _issue_group(tile: Record, worker: Record, memory: Value, pc: Value, watched: Value) -> Value:
    """The aux half goes first and holds back its result, so that both halves read the state from before."""
    word, number = dispatch.fetch(memory, pc)
    is_aux, bundled = dispatch.entry_of(number)["is_aux"] != 0, word & BUNDLED != 0
    status, aux_word, aux_number = Variable(constant(I32, Status.RUNNING)), Variable(word), Variable(number)
    worker["next"] = pc + 4
    with when(bundled):
        fail_if(number == 0, Status.BAD_INSTRUCTION)
        aux_word.value, aux_number.value = dispatch.fetch(memory, pc + 4)
        paired = (aux_word.value & BUNDLED != 0) & (dispatch.entry_of(aux_number.value)["is_aux"] != 0)
        fail_if(is_aux | ~paired, Status.BAD_BUNDLE)
        worker["next"] = pc + 8
        worker["bundles"] += 1
    with when(bundled | is_aux):
        pass_on(dispatch.call(dispatch.aux_routine(aux_number.value), tile, worker, memory, aux_word.value, watched))
    with when(~is_aux):
        watched |= fetched_banks(pc + 4, pc + WORKER_FETCH_BYTES)
        status.value = dispatch.call(dispatch.main_routine(number), tile, worker, memory, word, watched)
        fail_if(status.value > Status.EXITING, status.value)
    with when(bundled | is_aux):
        commit(worker)
    return status.value


@routine(I32, TILE, CONTEXT, I64)
def _run_to_exit(tile: Record, worker: Record, memory: Value) -> None:
    watched, observed = always_watched(tile), run_of(tile)["counts"] != 0
    with loop():
        pc, cycle = worker["next"], worker["clock"]
        worker["pc"] = pc
        fail_if(cannot_run(pc), Status.BAD_PC)
        status = _issue_group(tile, worker, memory, pc, watched)
        worker["groups"] += 1
        with rarely(observed):
            dispatch.observe(tile, worker, cycle)
        with when(status == Status.EXITING):
            stop_with(Status.RUNNING)
        worker["clock"] += TURN
        with when(status == Status.REPEATING):
            pass_on(_run_repeat(tile, worker, memory))
        with when(status == Status.JUMPING):
            after_jump(tile, worker, memory)


def _run_from(tile: Record, worker: Record, memory: Value, entry: Value) -> Value:
    """Runs the entry's translation as far as that goes. Without one, it counts towards having one made."""
    run, status, before = run_of(tile), Variable(constant(I32, Status.JUMPING)), worker["groups"]
    known = Record(run["entries"] + select(cannot_run(entry), 0, entry - SRAM_START >> 2) * ENTRY.itemsize, ENTRY)
    with when((known["translation"] != 0) & (run["counts"] == 0) & ~cannot_run(entry)):
        status.value = _run_to_exit.call_at(known["translation"], tile, worker, memory)
    with when(status.value == Status.JUMPING):
        status.value = _run_to_exit(tile, worker, memory)
        with when((worker["number"] == 0) & (known["groups"] < run["hot_groups"])):
            known["groups"], known["memory"] = known["groups"] + worker["groups"] - before, memory
            with rarely(known["groups"] >= run["hot_groups"]):
                run["heated"] = 1
    return status.value


@routine(I32, TILE, I64, I32, I32, I32, I64)
def _launch(tile: Record, memory: Value, number: Value, entry: Value, vertex: Value, now: Value) -> None:
    worker, earliest = tile.part("contexts", number), now + LAUNCH_CYCLES
    fail_if(vertex & 3 != 0, Status.BAD_OPERAND)
    worker["clock"] = earliest + (number.to(I64) + TURN - earliest % TURN) % TURN
    worker["next"], worker["m", 13] = entry, vertex
    worker["m", 12] = tile["csr", number + SUPERVISOR_CSRS["WORKER0_BASE"]]
    worker["control"] = tile["csr", SUPERVISOR_CSRS["FP_ICTL"]] & CONTROL_BITS
    worker["formats"] = tile["csr", SUPERVISOR_CSRS["FP_INFMT"]] & FORMAT_BITS
    worker["scale"] = tile["csr", SUPERVISOR_CSRS["FP_ISCL"]] & SCALE_BITS
    worker["sticky"] = worker["conditions"] = worker["trapped"] = worker["repeats"] = 0
    worker["tas"] = POISON
    status = _run_from(tile, worker, memory, entry)
    tile["conditions"] |= worker["conditions"]
    tile["last_exit"] = select(tile["last_exit"].below_signed(worker["clock"]), worker["clock"], tile["last_exit"])
    with rarely(status != Status.RUNNING):
        tile["culprit"] = number
        stop_with(status)


def _begin_launch(step: Step) -> None:
    """For the race check, all that is launched before the next wait runs at the same time."""
    run = run_of(step.tile)
    with when((run["accesses"] != 0) & (step.tile["unjoined"] == 0)):
        run["launches"] += 1
    step.tile["unjoined"] = 1


@defines("runall")
def _run_all(step: Step) -> None:
    tile, now = step.tile, step.context["clock"]
    fail_if(now.below_signed(tile["last_exit"] + 1), Status.WORKERS_RUNNING)
    tile["unjoined"] = 0
    _begin_launch(step)
    with repeat(WORKERS) as index:
        number = select(run_of(tile)["backwards"] != 0, WORKERS - 1 - index, index)
        pass_on(_launch(tile, step.memory, number, step["entry"], step["base"] + 4 * step["stride"] * number, now))


@defines("run")
def _run_one(step: Step) -> None:
    now = step.context["clock"]
    _begin_launch(step)
    vertex = step["base"] + 4 * step["offset"] + SRAM_START
    pass_on(_launch(step.tile, step.memory, now % TURN, step["entry"], vertex, now))
