"""Runs a few lines of assembly on one tile."""

import re

import numpy as np

from ipu_device.simulator.tile import Tile
from ipu_target import isa

CODE, DATA, STANDARD, INTERLEAVED = 0x4C100, 0x58000, 0x60000, 0x90000
FP_CTL, FP_NFMT, FP_SCL = 0x20, 0x31, 0x33
ESR, NANOO = 1 << 19, 1 << 20


def load(supervisor, worker="", **options):
    """A tile on which `main` runs the supervisor's lines and returns. `worker` labels the worker's lines."""
    text = f".allow_optimizations\n.supervisor\nmain:\n{supervisor}\nbr $m10\n"
    text += f".worker\n.align 8\nworker:\n{worker}\nexitz $m15\n"
    source = isa.assemble(text, "test", options.get("amp_flags"))
    return Tile(isa.link([source], ["main"], CODE, DATA), **options)


LAUNCH = "setzi $m0, worker\nrunall $m0, $m2, 0\nsync 2"
ONLY_WORKER_0 = "get $m11, $WSR\nbrz $m11, 9f\nexitz $m15\n9:\n"


class Worker:
    """Worker 0 after it has run `code`. Registers go in by name, and an array fills several from that one on."""

    def __init__(self, code, memory=(), csrs=(), before="", accumulators=None, amp_flags=None, **registers):
        self.tile = tile = load(f"{before}\n{LAUNCH}", ONLY_WORKER_0 + code, amp_flags=amp_flags or isa.AmpFlags())
        self.state = state = tile.workers[0]
        self.m, self.a = state["m"], state["a"]
        for name, value in registers.items():
            words = np.array([value & 0xFFFFFFFF], "u4") if isinstance(value, int) else np.asarray(value).view("u4")
            state[name[0]][int(name[1:]) :][: words.size] = words
        for address, data in dict(memory).items():
            tile.write(address, data)
        for number, value in dict(csrs).items():
            tile.machine.csr[0, number] = value
        if accumulators is not None:
            state["working"], state["transit"] = accumulators[0::2], accumulators[1::2]
        self.call = tile.call("main", m2=STANDARD)
        self.flags = self.call.flags

    def lanes(self, first, dtype, count):
        return self.a[first:8].copy().view(dtype)[:count]

    @property
    def accumulators(self):
        return np.stack([self.state["working"], self.state["transit"]], 1).ravel()


def forms(pattern):

    found = [form for form in isa.FORMS.values() if re.fullmatch(pattern, form.mnemonic)]
    assert found
    return found


def text(form, *values):
    return f".long {isa.encode(form, *values):#x}"


def name_of(form):
    return form.id
