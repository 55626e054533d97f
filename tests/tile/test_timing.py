"""Cycles: three loops that osmarks/ipu-stack timed on a card, rebuilt from their instruction counts, and each rule."""

from functools import partial

import pytest
from tile.rig import INTERLEAVED, LAUNCH, STANDARD, load

SAMPLES = STANDARD + 0x100
ROUTINES = f"""
sample: setzi $m5, {STANDARD}
    st32 $m2, $m5, $m15, 0
    setzi $m0, sampler
    runall $m0, $m5, 0
    sync 2
    br $m10
.worker
sampler: get $m1, $WSR
    and $m1, $m1, 7
    brnz $m1, 1f
    get $m0, $COUNT_L
    ld32 $m2, $m13, $m15, 0
    st32 $m0, $m2, $m15, 0
1:  exitz $m15
.supervisor
"""


def as_on_the_card(arguments=(), kernel="", worker=""):
    """The cycles between two samples of the counter, with the arguments and the call between them."""
    call = "".join(f"setzi $m{2 + at}, {value}\n" for at, value in enumerate(arguments))
    call += "call $m10, kernel\n" if kernel else ""
    first, second = (f"setzi $m2, {address}\ncall $m10, sample\n" for address in (SAMPLES, SAMPLES + 4))
    tile = load(f"mov $m9, $m10\n{first}{call}{second}br $m9\n{ROUTINES}kernel:\n{kernel}", worker)
    tile.call("main")
    start, end = tile.read(SAMPLES, "u4", 2).tolist()
    return end - start


def launching(arguments):
    stores = "".join(f"st32 $m{2 + at}, $m11, $m15, {at}\n" for at in range(arguments))
    return f"add $m11, $m11, -24\n{stores}setzi $m0, worker\nrunall $m0, $m11, 0\nsync 2\nadd $m11, $m11, 24"


def looping(fixed, turns, body):
    """A worker with `fixed` groups beside its loop, the exit among them. The body ends with a branch."""
    return "nop\n" * (fixed - 2) + f"setzi $m0, {turns - 1}\n1:\n{body}brnzdec $m0, 1b"


def test_an_empty_bracket():
    assert as_on_the_card() == 90


def gelu_loop():
    memory = "ld32 $a0, $m12, $m15, 0\nst32 $a1, $m12, $m15, 1\n"
    body = (memory + "f16v2mul $a1, $a0, $a0\n" * 8 + "f16v2tanh $a1, $a1\n") * 8 + "add $m1, $m1, 1\n" * 4
    return as_on_the_card([0, 0, 2208], launching(3), looping(26, 2208 // 16 // 6, body))


def reduction_loop(elements, partials):
    each = "ld64 $a0:1, $m12, $m15, 0\nf16v4add $a2:3, $a2:3, $a0:1\n" * 2 + "add $m1, $m1, 1\n" * 2
    body = each * partials + "add $m1, $m1, 1\n" * 2
    return as_on_the_card([0] * 5, launching(5), looping(22, elements // 8 // 6, body))


def supervisor_loop(words):
    kernel = """brz $m5, 2f
    1:  ld32 $m0, $m3, $m15, 0
        ld32 $m1, $m4, $m15, 0
        add $m0, $m2, $m0
        st32 $m1, $m0, $m15, 0
        add $m3, $m3, 0
        add $m4, $m4, 4
        add $m5, $m5, -1
        brnz $m5, 1b
    2:"""
    return as_on_the_card([INTERLEAVED - STANDARD - 0x100, STANDARD, 0xA0000, words], kernel)


CARD_LOOPS = {
    "GELU, 2208 elements": (gelu_loop, 13_134),
    "reduction, 2208 elements, 4 partials": (partial(reduction_loop, 2208, 4), 7_734),
    "reduction, 576 elements, 15 partials": (partial(reduction_loop, 576, 15), 6_978),
    "supervisor, 24 words": (partial(supervisor_loop, 24), 846),
    "supervisor, 78 words": (partial(supervisor_loop, 78), 2_520),
    "supervisor, 1024 words": (partial(supervisor_loop, 1024), 31_848),
}


@pytest.mark.parametrize("name", CARD_LOOPS)
def test_a_loop_that_the_card_timed(name):
    simulate, card = CARD_LOOPS[name]
    assert simulate() == card


def worker_turns(code):
    return (load(LAUNCH, code).call("main", m2=0).cycles - load(LAUNCH).call("main", m2=0).cycles) / 6


@pytest.mark.parametrize(
    ("code", "turns"),
    [
        ("f32div $a0, $a0, $a0", 3),
        ("{ nop; f32ln $a0, $a0 }", 6),
        ("f32sqrt $a0, $a0\nf32oorx $a0, $a0\nf32tanh $a0, $a0\nf32sigm $a0, $a0\nf32exp $a0, $a0", 22),
        ("f16v2exp $a0, $a0\nf16v2tanh $a0, $a0", 3),
        ("bri 1f\n1: { nop; fnop }", 3),
        ("nop\nbri 1f\n1: { nop; fnop }", 3),
        ("bri 1f\n1: nop", 2),
        ("{ rpt 10, 1; fnop }\n{ nop; fnop }\n{ nop; f16v2exp $a0, $a0 }", 31),
    ],
)
def test_turns_of_a_worker(code, turns):
    assert worker_turns(code) == turns


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("setzi $m0, 1\nsetzi $m1, 1", 2),
        ("setzi $m0, 1\nadd $m1, $m0, 1", 8),
        ("put $DBG_DATA, $m15", 7),
        ("brnz $m15, 1f\n1:", 1),
        ("brz $m15, 1f\n1:", 7),
        ("delay 99", 100),
        ("sync 2", 1),
    ],
)
def test_cycles_of_the_supervisor(code, cycles):
    assert load(code).call("main").cycles == 14 + cycles


def test_the_supervisor_runs_only_in_the_slots_that_workers_have_left():
    one_busy = "get $m0, $WSR\nbrnz $m0, 1f\n" + "nop\n" * 30 + "1:"
    code = "setzi $m0, worker\nrunall $m0, $m15, 0\n" + "nop\n" * 100 + "sync 2"
    plain, padded = (load(each, one_busy).call("main").cycles for each in (LAUNCH.replace("m2", "m15"), code))
    assert padded == plain
    plain, padded = (load(each, "nop\n" * 30).call("main").cycles for each in (LAUNCH.replace("m2", "m15"), code))
    assert padded - plain == 100 + 1 - 14


def test_run_starts_one_worker_in_the_slot_that_issued_it():
    tile = load("setzi $m0, worker\nrun $m0, $m2, 3\nsync 2", "get $m0, $WSR\nst32 $m0, $m13, $m15, 0")
    for phase in range(6):
        tile.call("main", m2=STANDARD - 0x4C000, phase=phase)
        assert tile.read(STANDARD + 12, "u4", 1) == (phase + 14) % 6


def test_counts_and_the_trace():
    tile = load(LAUNCH, "{ rpt 3, 0; fnop }\n{ setzi $m4, 5; fnop }", trace=100)
    call, worker = tile.call("main", m2=0), tile.image.labels[-1][0]
    assert (call.counts[worker], call.counts[worker + 8], call.instructions) == (6, 18, 4 + 6 * 9)
    lines = [line.split() for line in tile.trace()]
    assert lines[0] == ["7", "s", "main", "setzi", "$m0,", f"{worker:#x}", f"m0={worker:#x}"]
    assert sum(line[-1] == "m4=0x5" for line in lines) == 6
