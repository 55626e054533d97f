from pathlib import Path

import numpy as np
import pytest

MAIN = """
.globl square
.supervisor
square: setzi $m0, worker
    runall $m0, $m2, 1
    sync 2
    br $m10
"""
WORKER = """
.globl worker
.worker
worker: ld32 $a0, $mvertex_base, $m15, 0
    f16v2mul $a0, $a0, $a0
    st32 $a0, $mvertex_base, $m15, SLOT
    exitz $m15
"""
EXEC = "ipu exec main.S worker.o --entry square"


@pytest.fixture
def sources(sh):
    Path("main.S").write_text(MAIN)
    Path("worker.S").write_text(WORKER)
    sh("ipu asm worker.S -o worker.o -D SLOT=0")
    np.save("x.npy", np.arange(12, dtype=">f2") * 30)


def test_sources_and_objects_are_linked_and_called(sh, sources):
    done = sh(f"{EXEC} --set m2=0x90000 --load 0x90000=x.npy --save 0x90000:24=y.npy --json --trace")
    np.testing.assert_array_equal(np.load("y.npy").view("f2"), np.minimum(np.arange(12) ** 2 * 900, 65504).astype("f2"))
    # The launch is at 14, so the last worker starts at 25 and exits at 43. The join takes 14 and the return 8.
    assert (done.json["cycles"], done.json["instructions"], done.json["flags"]) == (65, 28, ["overflow"])
    assert len(done.err.splitlines()) == 28


def test_a_fault_ends_the_trace_and_saves_nothing(sh, sources):
    done = sh(f"{EXEC} --set m2=16 --save 0x90000:24=y.npy --trace", status=1)
    assert "worker 0 faulted at worker (pc 0x4c020): bad address" in done.err
    assert "runall" in done.out
    assert not Path("y.npy").exists()


def test_the_race_check(sh, sources):
    racing = "ipu exec main.S worker.S -D SLOT=1 --entry square --set m2=0x90000 --load 0x90000=x.npy"
    sh(racing)
    assert "race" in sh(f"{racing} --check-races", status=1).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--set m2=0x90000 --max-cycles 20", 1, "limit of 20 cycles"),
        ("--entry absent", 1, "absent"),
        ("--load 0xe7ffc=x.npy", 1, "x.npy: 24 bytes at 0xe7ffc are not inside tile memory"),
        ("--load 0x90000=main.S", 1, "main.S: not a usable"),
        ("--save 0:4=y.npy", 1, "y.npy: 4 bytes at 0x0"),
        ("--set m12=1", 2, "one of m0 to m11"),
        ("--set m2=9999999999", 2, "does not fit"),
        ("--save 0x90000=y.npy", 2, "0x90000:256=y.npy"),
    ],
)
def test_refusals(sh, sources, arguments, status, message):
    assert message in sh(f"{EXEC} {arguments}", status=status).err
