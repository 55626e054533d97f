"""The supervisor's part of a generated kernel: it hands the call's arguments to the workers, and waits for them."""

from collections.abc import Sequence

from ipu_device.kernels import Specialisation, declaration
from ipu_dialects.tile.machine import SCRATCH_START
from ipu_target.topology import WORKERS

DEPENDENCE = 7
"""Cycles until the supervisor can read a register that it wrote, or runs on after a taken branch."""
LAUNCH = 8
"""From `runall` to a worker's first turn, on average over the slots."""
JOIN = 14
"""From the last exit to the issue of `sync 2`."""
RELAUNCH = 30
"""What a barrier adds to the turns of its own instructions."""


def _arguments(spec: Specialisation) -> list[int]:
    """Those that the workers read: all but the variant."""
    count = len(spec.operands)
    return [*range(count), *range(count + 1, count + 1 + len(declaration(spec).origins(spec)))]


def stub(spec: Specialisation, entry: str, records: Sequence[Sequence[int]], scratch: int, barriers: bool) -> str:
    """`records` has the words of each variant. With `barriers`, the last is how many of them the workers meet."""
    name, variant = spec.symbol, f"$m{2 + len(spec.operands)}"
    frame, words = SCRATCH_START + scratch, len(records[0])
    # One record serves all variants if they agree. The instructions stay, so that the law need not know.
    records = records if len(set(map(tuple, records))) > 1 else records[:1]
    step = 4 * words if len(records) > 1 else 0
    stores = [f"st32 $m{2 + index}, $m11, {1 + index}" for index in _arguments(spec)]
    code = [f"mul {variant}, {variant}, {step}", "setzi $m1, .Lrecords", f"add $m11, $m11, -{frame}"]
    code += [f"setzi $m0, {entry}", f"add $m1, $m1, {variant}", *stores, "st32 $m1, $m11, 0"]
    if barriers:
        code += [f"ld32 $m2, $m1, {words - 1}", "1: runall $m0, $m11, 0", f"setzi $m0, {entry}_resume"]
        code += ["sync 2", "brnzdec $m2, 1b"]
    else:
        code += ["runall $m0, $m11, 0", "sync 2"]
    code += [f"add $m11, $m11, {frame}", "br $m10"]
    data = [f".word {', '.join(hex(word & 0xFFFFFFFF) for word in record)}" for record in records if record]
    text = [f'.section .text.{name}, "ax"', ".supervisor", f".globl {name}", f"{name}:", *(f"  {x}" for x in code)]
    return "\n".join([*text, f'.section .rodata.{name}, "a"', ".align 4", ".Lrecords:", *data, ""])


def call_cycles(spec: Specialisation, turns: int, barriers: int) -> int:
    """From the `call` to the instruction after it, where the busiest worker takes `turns` in all."""
    before = DEPENDENCE + 1 + DEPENDENCE + max(DEPENDENCE, 1 + len(_arguments(spec))) + 1
    workers = LAUNCH + WORKERS * (turns - 1) + RELAUNCH * barriers + JOIN
    return before + workers + 2 + DEPENDENCE
