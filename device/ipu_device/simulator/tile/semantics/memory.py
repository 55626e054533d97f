"""Loads and stores, plain, stepping and through packed addresses."""

from itertools import combinations

from ipu_device.simulator.tile.native import I8, I16, I32, I64, Value, load, rarely, stop_with, store
from ipu_device.simulator.tile.semantics.access import bank, checked
from ipu_device.simulator.tile.semantics.step import WRITABLE, Step, defines, fail_if
from ipu_device.simulator.tile.state import Status

_KINDS = {1: I8, 2: I16, 4: I32, 8: I64}
_ADDRESS = (1 << 21) - 1
# The accesses of each instruction: which packed address, the size, and the operand that is loaded or stored.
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


def _packed(addresses: list[Value]) -> Value:
    first, second, third = ((address & _ADDRESS).to(I64) for address in addresses)
    return first | second << 32 | (third & 0x7FF) << 21 | third >> 11 << 53


def _unpacked(pair: Value) -> list[Value]:
    low, high = pair.to(I32), (pair >> 32).to(I32)
    return [low & _ADDRESS, high & _ADDRESS, low >> 21 | (high >> 21 & 0x3FF) << 11]


@defines("tapack")
def _pack(step: Step) -> None:
    step["dst"] = _packed(step.sources())


def _check_banks(step: Step, addresses: list[Value]) -> None:
    for first, second in combinations(addresses, 2):
        with rarely(bank(first) == bank(second)):
            step.tile["address", 0], step.tile["address", 1] = first, second
            stop_with(Status.BANK_CONFLICT)


@defines(f"({'|'.join(_PACED)})pace")
def _paced(step: Step, name: str) -> None:
    accesses, addresses = _PACED[name], _unpacked(step["addr"])
    if accesses[0][2] == "dst0":
        first = step.field("dst0")
        fail_if((first == step.field("dst1") & -2) & (first < WRITABLE["a"]), Status.BAD_OPERAND)
    places = [checked(step, addresses[which], size, operand == "src") for which, size, operand in accesses]
    _check_banks(step, [addresses[which] for which, _, _ in accesses])
    strides, loaded = step["strides"].to(I64) << 10 | 1, dict[str, list[Value]]()
    for position, ((which, size, operand), place) in enumerate(zip(accesses, places, strict=True)):
        stride = (strides >> (step["select"] >> 2 * position & 3) * 10).to(I32)
        addresses[which] += (stride << 22).shift_signed(22) * size
        if operand == "src":
            store(place, step["src"])
        else:
            loaded.setdefault(operand, []).append(_broadcast(place, size))
    for operand, values in loaded.items():
        step[operand] = values if len(values) > 1 else values[0]
    step["addr"] = _packed(addresses)
