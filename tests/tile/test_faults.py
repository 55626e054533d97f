"""What would fault a card faults here, and the race check finds workers that share words."""

import numpy as np
import pytest
from tile.rig import INTERLEAVED, LAUNCH, STANDARD, Worker, forms, load, name_of, text

from ipu_device.simulator.tile import TileFault
from ipu_target import isa

PACK = "tapack $m4:5, $m0, $m1, $m2\n"
NOP, FNOP = (f".long {word | isa.BUNDLED}\n" for word in (isa.NOP, isa.FNOP))
REPEAT = f".long {isa.encode('rpt.imm', 2, 0)}\n"


@pytest.mark.parametrize(
    ("code", "address", "cause"),
    [
        ("ld32 $m3, $m0, $m15, 0", -1, "accesses 4 bytes at 0xffffffff, which is outside"),
        ("st32 $m3, $m0, $m15, 0", 0xE8000, "outside tile memory"),
        ("ldz8 $m3, $m0, $m15, 0", 0x4BFFF, "outside tile memory"),
        ("ld64 $a0:1, $m0, $m15, 0", STANDARD + 4, "misaligned"),
        ("ld128 $a0:3, $m0, $m15, 0", STANDARD, "not in interleaved memory"),
        ("ld32 $m3, $m0, $m15, 0", 0x4FFFC, "in a bank that it is fetching"),
        ("rpt 1, 0\n{ st32 $m3, $m0, $m15, 0; fnop }", 0x4F000, "in a bank that it is fetching"),
        (PACK + "ld2x64pace $a0:1, $a2:3, $m4:5+=, $m15, 0", INTERLEAVED + 16, "0x90010 and 0x90000, which are in one"),
        (PACK + "ldst64pace $a0:1, $a2:3, $m4:5+=, $m15, 0", STANDARD + 8, "in one bank"),
        (PACK + "ld2xst64pace $a0:3, $a4:5, $m4:5+=, $m15, 0", STANDARD + 0x3FF8, "in one bank"),
        (PACK + text("ld2x64pace", 0, 0, 4, 15, 0), STANDARD, "bad operand"),
        ("br $m0", INTERLEAVED, "bad PC"),
        ("br $m0", 0x50002, "bad PC"),
        ("br $m0", 0x50000, "nothing was written there"),
        (text("sync", 2), 0, "a worker cannot run `sync 2`"),
        (NOP + NOP, 0, "a bundle is a main word and then an aux word"),
        (FNOP + FNOP, 0, "a bundle is"),
        (NOP + "fnop", 0, "a bundle is"),
        (REPEAT + "nop\nnop", 0, "a repeat body holds only bundles"),
        (REPEAT + f".long {isa.encode('br', 0, bundled=True)}\n{FNOP}", 0, "a repeat body holds only"),
        ("nop\n" + REPEAT + NOP + FNOP, 0, "8-byte boundary"),
        ("get $m0, 0x44", 0, "bad operand"),
        ("trap 0", 0, "stopped at `trap 0`"),
        ("setzi $m1, 12\ntrap 1", -13, "index -13 is out of range for an axis of size 12"),
    ],
)
def test_faults_of_a_worker(code, address, cause):
    with pytest.raises(TileFault, match=f"worker 0 faulted at .*{cause}"):
        Worker(code, m0=address, m1=INTERLEAVED, m2=STANDARD)


def test_neighbouring_words_of_interleaved_memory_are_in_different_banks():
    code = PACK + "ldst64pace $a0:1, $a2:3, $m4:5+=, $m15, 0"
    worker = Worker(code, m0=INTERLEAVED, m1=0, m2=INTERLEAVED + 72, a2=np.array([1, 2], "u4"))
    assert worker.tile.read(INTERLEAVED + 72, "u4", 2).tolist() == [1, 2]


UNPUBLISHED = forms(r".*slic|f16v4sihoamp|.*grand|f32v2rmask|ldd16.*|ld64a32|ldb16b16")


@pytest.mark.parametrize("form", UNPUBLISHED, ids=name_of)
def test_what_is_not_public_faults_by_name(form):
    with pytest.raises(TileFault, match=f"`{form.mnemonic} .* is not simulated"):
        Worker(text(form, *[0] * len(form.operands)))


AMP = "get $m0, $WSR\nbrnz $m0, 1f\nnop\nnop\nnop\nf16v4sisoamp $a0:1, $a0:1, $a0:1, 0\n1:"
START = "setzi $m0, worker\nrunall $m0, $m15, 0\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (f".long {isa.FNOP}", "the supervisor cannot run `setzi .a13"),
        (NOP + FNOP, "in a bundle"),
        ("ld32 $m0, $m2, $m15, 0", "fetching"),
        (START + "runall $m0, $m15, 0", "needs the workers to have exited"),
        (START + "put 0x21, $m15", "needs the workers to have exited"),
        (START + "sync 3", "needs the workers to have exited"),
        (f"setzi $m1, {STANDARD}\nput $CCCSLOAD, $m1\n{START}ld64putcs 0", "while a worker uses them"),
        (text("ld128putcs", 1), "bad operand"),
        ("sync 3", "waits for what never comes"),
        ("br $m15", "halts the tile"),
        ("1: bri 1b", "limit of 5,000 cycles"),
    ],
)
def test_faults_of_the_supervisor(code, cause):
    with pytest.raises(TileFault, match=f"the supervisor faulted at .*{cause}"):
        load(code, AMP).call("main", m2=0x4F000, limit=5000)


@pytest.mark.parametrize("code", ["1: bri 1b", "rpt 4000, 0\n{ nop; fnop }"])
def test_a_worker_that_takes_too_long_is_stopped(code):
    with pytest.raises(TileFault, match=r"worker 0 faulted at worker.*limit of 5,000 cycles"):
        load(LAUNCH, code).call("main", m2=0, limit=5000)


@pytest.mark.parametrize("name", ["exitz", "exitnz", "exitpos", "exitneg"])
def test_every_exit_always_exits(name):
    assert [Worker(f"{name} $m0\nsetzi $m0, 9", m0=value).m[0] for value in (0, 1)] == [0, 1]


STRIDED = "setzi $m0, worker\nrunall $m0, $m2, 1\n"
OWN, NEXT = "$m13, $m15, 0\n", "$m13, $m15, 1\n"


def raced(supervisor, worker):
    tile = load(supervisor, worker, races=True)
    tile.write(STANDARD, np.arange(8, dtype="u4"))
    tile.call("main", m2=STANDARD)
    return tile.read(STANDARD, "u4", 6).tolist()


@pytest.mark.parametrize(
    ("supervisor", "worker", "cause"),
    [
        (LAUNCH, f"st32 $m0, {OWN}", "worker 1 .* accesses 0x60000, and so does worker 0"),
        (STRIDED + "sync 2", f"ld32 $m0, {NEXT}st32 $m0, {OWN}", "first at 0x60004, and 0x60000 depends on"),
        (STRIDED + "ld32 $m0, $m2, $m15, 2\nsync 2", f"st32 $m0, {OWN}", "the supervisor .* so does worker 2"),
    ],
)
def test_races(supervisor, worker, cause):
    with pytest.raises(TileFault, match=cause):
        raced(supervisor, worker)


def test_reading_ahead_and_sharing_between_launches_are_no_races():
    worker = f"ld32 $m0, {OWN}ld32 $m1, {NEXT}add $m0, $m0, 10\nst32 $m0, {OWN}"
    assert raced(f"{STRIDED}sync 2\nadd $m2, $m2, 4\n{STRIDED}sync 2", worker) == [10, 21, 22, 23, 24, 25]


@pytest.mark.parametrize("context", ["worker", "supervisor"])
def test_random_programs_either_return_or_fault(context):
    random, tile = np.random.default_rng(0), load("" if context == "supervisor" else LAUNCH, races=True)
    own = [form for form in isa.FORMS.values() if form.context in (context, "both")]
    entry, endings = dict(map(reversed, tile.image.labels))["main" if context == "supervisor" else "worker"], set()
    for _ in range(600):
        chosen = [own[index] for index in random.integers(len(own), size=3)]
        words = [form.value | int(random.integers(1 << 31)) & ~form.mask for form in chosen]
        tile.write(entry, np.array([*words, isa.encode("br" if context == "supervisor" else "exitz", 10)], "u4"))
        tile.workers["m"][:, :12] = tile.registers[:12] = random.choice([0, 8, INTERLEAVED, 0xE7FF8, 0xFFFFFFF8], 12)
        try:
            tile.call("main", m2=0, limit=10_000)
            endings.add("returned")
        except TileFault as fault:
            endings.add(fault.cause.partition(":")[0])
    assert {"returned", "bad address", "bad PC"} <= endings
