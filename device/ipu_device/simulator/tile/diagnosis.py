"""Says in words why a tile stopped."""

from typing import NamedTuple

import numpy as np

from ipu_device.simulator.tile.machine import Machine
from ipu_device.simulator.tile.state import POISON, SUPERVISOR, Condition, Status
from ipu_target import isa
from ipu_target.memory import INTERLEAVED_START, SRAM_END, SRAM_START
from ipu_target.topology import WORKERS

INDEX_TRAP = 1
"""A worker's trap with this number reports the index in m0, for an axis whose size is in m1."""

_CAUSES = {
    Status.BAD_PC: "bad PC: no code can run there",
    Status.BAD_BUNDLE: "bad instruction: a bundle is a main word and then an aux word, both with bit 31 set",
    Status.BAD_REPEAT_BODY: "bad instruction: a repeat body holds only bundles, with no branch or system instruction",
    Status.MISALIGNED_REPEAT: "bad operand: the body of `{text}` does not start on an 8-byte boundary",
    Status.NOT_SIMULATED: "`{text}` is not simulated: what it does is not public",
    Status.BAD_OPERAND: "bad operand in `{text}`",
    Status.BANK_CONFLICT: "memory conflict: `{text}` accesses {address:#x} and {other:#x}, which are in one bank",
    Status.FETCH_CONFLICT: "memory conflict: `{text}` accesses {address:#x}, in a bank that it is fetching code from",
    Status.FLOATING_POINT: "floating-point exception in `{text}`: {conditions}",
    Status.WORKERS_RUNNING: "`{text}` needs the workers to have exited; wait for them with `sync 2`",
    Status.WEIGHTS_IN_USE: "`{text}` changes the weights while a worker uses them; wait for it with `sync 2`",
    Status.RACE: "race: `{text}` accesses {address:#x}, and so does {rival}",
    Status.OUT_OF_TIME: "it ran past the limit of {limit:,} cycles, so it may never stop",
    Status.AT_TRAP: "it stopped at `{text}`",
    Status.HALTED: "it branched to address 0, which halts the tile",
} | dict.fromkeys((Status.AT_BARRIER, Status.WAITING, Status.AWAITING_HOST), "`{text}` waits for what never comes")


class Stop(NamedTuple):
    """`worker` is None for the supervisor."""

    worker: int | None
    pc: int
    cause: str


def describe_conditions(conditions: int) -> list[str]:
    raised = (each for each in Condition if each & conditions and each != Condition.NAN)
    return [str(each.name).lower().replace("_", " ") for each in raised]


def group_text(words: np.ndarray, pc: int) -> str:
    """The issue group at `pc`, given a tile's memory in words."""
    first, second = words[(pc - SRAM_START) // 4 :][:2].tolist()
    texts = [isa.disassemble(word) or f".word {word:#010x}" for word in (first, second)]
    return f"{{ {texts[0]}; {texts[1]} }}" if first & second & isa.BUNDLED else texts[0]


def _bad_instruction(word: int, worker: int | None) -> str:
    if word == POISON:
        return f"bad instruction {word:#010x}: nothing was written there"
    if text := isa.disassemble(word):
        context = "a worker" if worker is not None else "the supervisor"
        place = " in a bundle" if word & isa.BUNDLED else ""
        return f"bad instruction: {context} cannot run `{text}`{place}"
    return f"bad instruction {word:#010x}"


def _bad_address(address: int, size: int) -> str:
    if not SRAM_START <= address < SRAM_END:
        return "which is outside tile memory"
    return "which is misaligned" if address % size else "which is not in interleaved memory"


def diagnose(machine: Machine, tile: int) -> Stop:
    state = machine.state[tile]
    status, culprit = Status(state["status"]), int(state["culprit"])
    context, worker = state["contexts"][culprit], None if culprit == SUPERVISOR else culprit
    pc, (address, other), size = int(context["pc"]), state["address"].tolist(), int(state["size"])
    runnable = SRAM_START <= pc < INTERLEAVED_START and pc % 4 == 0
    word = machine.word_at(tile, pc) if runnable else 0
    text = group_text(machine.words[tile], pc) if runnable else ""
    if status in (Status.BAD_INSTRUCTION, Status.SENDING):
        return Stop(worker, pc, _bad_instruction(word, worker))
    if status == Status.BAD_ADDRESS:
        cause = f"bad address: `{text}` accesses {size} bytes at {address:#x}, {_bad_address(address, size)}"
        return Stop(worker, pc, cause)
    if status == Status.AT_TRAP and worker is not None and word & ~isa.BUNDLED == isa.encode("trap", INDEX_TRAP):
        index, count = context["m"][:2].view(np.int32).tolist()
        return Stop(worker, pc, f"index {index} is out of range for an axis of size {count}")
    details = {
        "conditions": " and ".join(describe_conditions(int(context["sticky"] & context["control"]))),
        "rival": f"worker {next((each for each in range(WORKERS) if state['rival'] >> each & 1), 0)}",
        "limit": int(machine.run["limit"]),
    }
    return Stop(worker, pc, _CAUSES[status].format(text=text, address=address, other=other, **details))
