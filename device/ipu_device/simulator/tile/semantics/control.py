"""Branches, repeats, barriers, and the control and status registers. Launches are in `workers`."""

from typing import Any

from ipu_device.simulator.tile.native import (
    F32,
    I32,
    I64,
    Value,
    Variable,
    constant,
    select,
    stop_with,
    store,
    vector,
    when,
)
from ipu_device.simulator.tile.semantics.amp import change_weights
from ipu_device.simulator.tile.semantics.step import Step, defines, fail_if, run_of
from ipu_device.simulator.tile.state import SUPERVISOR, Status
from ipu_target.isa.registers import SUPERVISOR_CSRS, UPPER_CSRS, WORKER_CSRS
from ipu_target.topology import WORKERS

JOIN_CYCLES = 14
"""From the last exit to the issue of a `sync` that waits for it."""
PIPELINE_CYCLES = 7
"""From a supervisor's instruction to one that needs its result, and from a `put` or a taken branch to the next."""
CONTROL_BITS, FORMAT_BITS, SCALE_BITS = 0x180007, 3, 63
_HOST_DATA, _SKIPPED_BARRIERS, _WORKERS, _BARRIERS = 0, 1, 2, (3, 7, 15)
_CONDITIONS = {
    "z": lambda x: x == 0,
    "nz": lambda x: x != 0,
    "neg": lambda x: x.below_signed(0),
    "pos": lambda x: ~x.below_signed(0),
    "nzdec": lambda x: x != 0,
}


def _jump(step: Step, target: Value) -> Status:
    step.context["next"] = target
    return Status.JUMPING


@defines("bri?")
def _always(step: Step) -> Status:
    return _jump(step, *step.sources())


@defines(f"br({'|'.join(_CONDITIONS)})")
def _branch(step: Step, name: str) -> None:
    with when(_CONDITIONS[name](step["src0"])):
        if name == "nzdec":
            step["src0"] -= 1
        stop_with(_jump(step, step["target"]))


@defines("call")
def _call(step: Step) -> Status:
    step["dst"] = step.context["next"]
    with when(step.context["number"] == SUPERVISOR):
        step.tile["link"] = step.context["next"]
    return _jump(step, step["target"])


@defines("rpt")
def _repeat(step: Step) -> Status:
    context = step.context
    context["repeats"], context["repeat_first"] = step["count"] & 0xFFFF, context["next"]
    context["repeat_end"] = context["next"] + 8 * (step["size"] + 1)
    return Status.REPEATING


defines("exit(?:z|nz|pos|neg)")(lambda step: Status.EXITING)
defines("trap")(lambda step: Status.AT_TRAP)


@defines("delay")
def _delay(step: Step) -> None:
    step.context["clock"] += step["imm"] + 1 - run_of(step.tile)["timed"]


def _agree(step: Step, barriers: Any) -> None:
    step.tile["agreed"] += barriers
    step.tile["arrival"] = step.context["clock"]


defines("sans")(lambda step: _agree(step, step["imm"] + 1))


@defines("sync")
def _synchronise(step: Step) -> Value:
    tile, context, zone = step.tile, step.context, step["zone"]
    with when(zone == _WORKERS):
        with when(tile["unjoined"] != 0):
            context["clock"], tile["unjoined"] = context["clock"].at_least(tile["last_exit"] + JOIN_CYCLES), 0
        stop_with(Status.RUNNING)
    with when(zone == _SKIPPED_BARRIERS):
        stop_with(select(tile["agreed"] > run_of(tile)["fired"], Status.WAITING, Status.RUNNING))
    for barrier in _BARRIERS:
        with when(zone == barrier):
            fail_if(context["clock"].below_signed(tile["last_exit"] + 1), Status.WORKERS_RUNNING)
            _agree(step, 1)
            stop_with(Status.AT_BARRIER)
    return select(zone == _HOST_DATA, Status.AWAITING_HOST, Status.BAD_OPERAND)


def _read(step: Step, numbers: dict[str, int], values: dict[str, Any]) -> None:
    """Returns from the instruction if it names one of these registers."""
    result, known = Variable(constant(I32, 0)), Variable(constant(I32, 0))
    for name, value in values.items():
        with when(step["csr"] == numbers[name]):
            result.value, known.value = value, 1
    with when(known.value != 0):
        step["dst"] = result.value
        stop_with(Status.RUNNING)


def _is_running(step: Step, worker: int) -> Value:
    return step.context["clock"].below_signed(step.tile.part("contexts", worker)["clock"] + 1)


@defines("get")
def _get(step: Step) -> Status:
    context = step.context
    with when(context["number"] == SUPERVISOR):
        active = sum((_is_running(step, worker).to(I32) << 2 * worker + 2 for worker in range(WORKERS)), 1)
        _read(step, SUPERVISOR_CSRS, {"PC": context["pc"], "CTXT_STS": active})
        step["dst"] = step.tile["csr", step["csr"]]
        stop_with(Status.RUNNING)
    fields = {"PC": "pc", "WSR": "number", "REPEAT_COUNT": "repeats", "REPEAT_FIRST": "repeat_first"}
    fields |= {"REPEAT_END": "repeat_end", "COUNT_L": "clock", "DBG_DATA": "debug_data", "DBG_BRK_ID": "debug_id"}
    others = {"WORKER_BASE": context["m", 12], "VERTEX_BASE": context["m", 13], "COUNT_U": context["clock"] >> 32}
    _read(step, WORKER_CSRS, {name: context[field] for name, field in fields.items()} | others)
    return Status.BAD_OPERAND


def _put_as_supervisor(step: Step, number: Value, value: Value) -> None:
    tile, context = step.tile, step.context
    for worker in range(WORKERS):
        fail_if((number == SUPERVISOR_CSRS[f"WORKER{worker}_BASE"]) & _is_running(step, worker), Status.WORKERS_RUNNING)
    with when((number == SUPERVISOR_CSRS["CR"]) & (value & 4 != 0)):
        change_weights(step)
        store(tile.at("weights"), constant(vector(I64, 64), 0))
    with when((number >> 3 == SUPERVISOR_CSRS["INCOMING_MUX"] >> 3) & tile["step_began"].below_signed(0)):
        tile["step_began"] = context["clock"]
    with when(number > SUPERVISOR_CSRS["TILE_ID"]):
        tile["csr", number] = value
    context["clock"] += run_of(tile)["timed"] * (PIPELINE_CYCLES - 1)


@defines("put")
def _put(step: Step) -> Status:
    with when(step.context["number"] == SUPERVISOR):
        _put_as_supervisor(step, step["csr"], step["src0"])
        stop_with(Status.RUNNING)
    for name, field in ("DBG_DATA", "debug_data"), ("DBG_BRK_ID", "debug_id"):
        with when(step["csr"] == WORKER_CSRS[name]):
            step.context[field] = step["src0"]
            stop_with(Status.RUNNING)
    return Status.BAD_OPERAND


_STATE_WORDS = ("PRNG_0_0", "PRNG_0_1", "PRNG_1_0", "PRNG_1_1")


@defines("uget")
def _get_upper(step: Step) -> None:
    context = step.context
    fields = {"FP_STS": "sticky", "FP_CTL": "control", "TAS": "tas", "FP_NFMT": "formats", "FP_SCL": "scale"}
    state = {name: context["random", index // 2] >> 32 * (index % 2) for index, name in enumerate(_STATE_WORDS)}
    values = {name: context[field] for name, field in fields.items()} | state | {"FP_CLR": 0, "PRNG_SEED": 0}
    _read(step, UPPER_CSRS, values)
    fail_if(step["csr"] > max(UPPER_CSRS.values()), Status.BAD_OPERAND)


@defines("uput")
def _put_upper(step: Step) -> None:
    context, value = step.context, step["src0"]
    named = {name: step["csr"] == number for name, number in UPPER_CSRS.items()}
    fail_if(step["csr"] > max(UPPER_CSRS.values()), Status.BAD_OPERAND)
    with when(named["FP_CLR"] & (value & 8 != 0)):
        store(context.at("working"), constant(vector(F32, 32), 0))
    for name, field, new in (
        ("FP_CLR", "sticky", context["sticky"] & ~value),
        ("FP_CTL", "control", value & CONTROL_BITS),
        ("TAS", "tas", value),
        ("FP_NFMT", "formats", context["formats"] & 1 | value & 2),
        ("FP_SCL", "scale", value & SCALE_BITS),
    ):
        with when(named[name]):
            context[field] = new
    seeded = value, ~value, value << 13 | ~value >> 19, ~value << 13 | value >> 19
    for index, name in enumerate(_STATE_WORDS):
        with when(named[name] | named["PRNG_SEED"]):
            store(context.at("random") + 4 * index, select(named[name], value, seeded[index]))
