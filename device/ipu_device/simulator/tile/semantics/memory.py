"""Loads and stores, plain, stepping and through packed addresses."""

from functools import reduce
from itertools import combinations
from operator import or_
from typing import NamedTuple

from ipu_device.simulator.tile.native import I8, I16, I32, I64, Value, load, patched, rarely, store
from ipu_device.simulator.tile.semantics.access import check, checked, share_bank, suspicion
from ipu_device.simulator.tile.semantics.step import WRITABLE, Step, defines, fail_if
from ipu_device.simulator.tile.state import Status

_KINDS = {1: I8, 2: I16, 4: I32, 8: I64}
_ADDRESS = (1 << 21) - 1


class _Access(NamedTuple):
    """Which of the packed addresses it uses, and the operand that is loaded or stored."""

    which: int
    size: int
    operand: str


_PACED = {
    "ld2x64": [(0, 8, "dst0"), (1, 8, "dst1")],
    "ld64a32": [(0, 8, "dst0"), (1, 4, "dst1")],
    "ld64b16": [(0, 8, "dst0"), (1, 2, "dst1")],
    "ldst64": [(0, 8, "dst"), (2, 8, "src")],
    "ld2xst64": [(0, 8, "dst"), (1, 8, "dst"), (2, 8, "src")],
    "st64": [(2, 8, "src")],
}


def _place(step: Step, size: int, stepping: str, writes: bool) -> Value:
    """The host's address of the access. A stepping form also advances its register."""
    names = {operand.name for operand in step.form.operands}
    address = step["base"] + step["delta"] if "delta" in names else step["base"]
    if not stepping:
        return checked(step, address + size * step["offset"], size, writes)
    place, moving = checked(step, address, size, writes), "delta" if "delta" in names else "base"
    step[moving] = step[moving] + size * step["stride"]
    return place


def _broadcast(place: Value, size: int) -> Value:
    value = load(place, _KINDS[size])
    return value.repeated(4 // size).bits() if size < 4 else value


@defines(r"ld([zsb]?)(8|16|32|64|128)(step)?")
def _load(step: Step, extension: str, bits: str, stepping: str) -> None:
    size = int(bits) // 8
    place = _place(step, size, stepping, writes=False)
    if size == 16:
        step["dst"] = [load(place, I64), load(place + 8, I64)]
    elif extension in ("z", "s"):
        step["dst"] = load(place, _KINDS[size]).to(I32, signed=extension == "s")
    else:
        step["dst"] = _broadcast(place, size)


@defines(r"stm?(32|64)(step)?")
def _store(step: Step, bits: str, stepping: str) -> None:
    value = step["src"]
    store(_place(step, int(bits) // 8, stepping, writes=True), value)


def _third(address: Value) -> Value:
    """The bits of a pair that hold the third packed address."""
    return (address & 0x7FF).to(I64) << 21 | (address >> 11 & 0x3FF).to(I64) << 53


@defines("tapack")
def _pack(step: Step) -> None:
    first, second, third = step.sources()
    step["dst"] = _third(third) | first & _ADDRESS | (second & _ADDRESS).to(I64) << 32


def _check_all(step: Step, accesses: list[_Access], addresses: list[Value]) -> None:
    """This is the inner loop of a GEMM, so all that can go wrong shares one branch."""
    each, pairs = list(zip(accesses, addresses, strict=True)), list(combinations(addresses, 2))
    suspect = reduce(or_, (suspicion(step, address, access.size) for access, address in each)) != 0
    with rarely(reduce(or_, (share_bank(*pair) for pair in pairs), suspect)):
        for access, address in each:
            check(step, address, access.size, access.operand == "src")
        for first, second in pairs:
            step.tile["address", 0], step.tile["address", 1] = first, second
            fail_if(share_bank(first, second), Status.BANK_CONFLICT)


def _stepped(pair: Value, accesses: list[_Access], addresses: list[Value], strides: list[Value]) -> Value:
    """The addresses are legal, so a step cannot carry out of its field."""
    for (which, size, _), address, stride in zip(accesses, addresses, strides, strict=True):
        if which < 2:
            pair += stride.to(I64, signed=True) * size << 32 * which
        else:
            pair = pair & ~_third(address.like(-1)) | _third(address + stride * size)
    return pair


def _selected_strides(step: Step, count: int) -> list[Value]:
    fields = step["strides"].to(I64) << 10 | 1
    return [((fields >> (step["select"] >> 2 * at & 3) * 10).to(I32) << 22).shift_signed(22) for at in range(count)]


@defines(f"({'|'.join(_PACED)})pace")
def _paced(step: Step, name: str) -> None:
    accesses, pair, loaded = [_Access(*each) for each in _PACED[name]], step["addr"], dict[str, list[Value]]()
    low, high = pair.to(I32), (pair >> 32).to(I32)
    unpacked = low & _ADDRESS, high & _ADDRESS, low >> 21 | (high >> 21 & 0x3FF) << 11
    addresses = [unpacked[access.which] for access in accesses]
    if accesses[0].operand == "dst0":
        first = step.field("dst0")
        fail_if((first == step.field("dst1") & -2) & (first < WRITABLE["a"]), Status.BAD_OPERAND)
    _check_all(step, accesses, addresses)
    for (_, size, operand), address in zip(accesses, addresses, strict=True):
        if operand == "src":
            store(step.memory + address, step["src"])
        else:
            loaded.setdefault(operand, []).append(_broadcast(step.memory + address, size))
    for operand, values in loaded.items():
        step[operand] = values if len(values) > 1 else values[0]
    step["addr"] = patched(
        _stepped(pair, accesses, addresses, [low.like(1)] * len(accesses)),
        step["select"] != 0,
        lambda: _stepped(pair, accesses, addresses, _selected_strides(step, len(accesses))),
    )
