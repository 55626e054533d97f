"""Integer, bit and memory instructions, against Python's own arithmetic."""

import numpy as np
import pytest
from tile.rig import INTERLEAVED, STANDARD, Worker, forms, name_of, text

WORD = 0xFFFFFFFF
PAIRS = [(0x80F1_0203, 0x0405_06E7), (37, 0xFFFF_FFDB), (0, 5), (5, 5), (0xFFFF_FFF0, 0x7FFF_FFFF)]


def signed(x):
    return x - (x >> 31 << 32)


def bits(x):
    return f"{x:032b}"


def shuffled(size, order):
    def permute(*sources):
        data = b"".join(x.to_bytes(8 if size == 4 else 4, "little") for x in sources)
        return int.from_bytes(b"".join(data[size * lane :][:size] for lane in order), "little")

    return permute


REFERENCES = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "min": lambda x, y: min(signed(x), signed(y)),
    "max": lambda x, y: max(signed(x), signed(y)),
    "abs": lambda x: abs(signed(x)),
    "cmpeq": lambda x, y: x == y,
    "cmpne": lambda x, y: x != y,
    "cmpslt": lambda x, y: signed(x) < signed(y),
    "cmpult": lambda x, y: x < y,
    "shl": lambda x, y: x * 2 ** (y % 32),
    "shr": lambda x, y: x // 2 ** (y % 32),
    "shrs": lambda x, y: signed(x) // 2 ** (y % 32),
    "and": lambda x, y: x & y,
    "andc": lambda x, y: x - (x & y),
    "or": lambda x, y: x | y,
    "xor": lambda x, y: x ^ y,
    "xnor": lambda x, y: -1 - (x ^ y),
    "not": lambda x: -1 - x,
    "setzi": lambda x: x,
    "atom": lambda x: x,
    "clz": lambda x: 32 - x.bit_length(),
    "cms": lambda x: 31 - len(bits(x).lstrip(bits(x)[0])),
    "popc": lambda x: bits(x).count("1"),
    "bitrev8": lambda x: int("".join(bits(x)[at : at + 8][::-1] for at in range(0, 32, 8)), 2),
    "sort4x32lo": shuffled(4, [0, 2]),
    "sort4x32hi": shuffled(4, [1, 3]),
    "roll32": shuffled(4, [1, 2]),
    "sort4x16lo": lambda x, y: x & 0xFFFF | y << 16,
    "sort4x16hi": lambda x, y: x >> 16 | y & 0xFFFF0000,
    "roll16": lambda x, y: x >> 16 | y << 16,
    "sort8x8lo": shuffled(1, [0, 2, 4, 6]),
    "sort8x8hi": shuffled(1, [1, 3, 5, 7]),
    "shuf8x8lo": shuffled(1, [0, 4, 1, 5]),
    "shuf8x8hi": shuffled(1, [2, 6, 3, 7]),
    "roll8l": lambda x, y: x >> 24 | y << 8,
    "roll8r": lambda x, y: x >> 8 | y << 24,
    "sort8": shuffled(1, [0, 2, 1, 3]),
    "swap8": shuffled(1, [1, 0, 3, 2]),
}


@pytest.mark.parametrize("form", forms(f"({'|'.join(REFERENCES)})(64)?"), ids=name_of)
def test_integer_operations(form):
    result, *sources = form.operands
    for pair in PAIRS:
        fields, values, registers = [], [], {}
        for number, operand, value in zip((2, 4), sources, pair, strict=False):
            if not operand.file:
                field = operand.lowest + value % (operand.highest - operand.lowest + 1) // operand.scale * operand.scale
                fields.append(field), values.append(field & WORD)
                continue
            registers |= {f"{operand.file}{number}": value, f"{operand.file}{number + 1}": value ^ 0x1234}
            halves = {":BL": value % 0x10000 * 0x10001, ":BU": value // 0x10000 * 0x10001}
            whole = value + (value ^ 0x1234) * 2**32 * (operand.count - 1)
            fields.append(number), values.append(halves.get(operand.suffix, whole))
        worker = Worker(text(form, 6, *fields), **registers)
        found = int.from_bytes(worker.state[result.file][6 : 6 + result.count].tobytes(), "little")
        assert found == REFERENCES[form.mnemonic.removesuffix("64")](*values) % 2 ** (32 * result.count)


@pytest.mark.parametrize(("condition", "kept"), [(0, 7), (2, 9)])
def test_movz_moves_when_its_condition_is_not_zero(condition, kept):
    assert Worker("movz $m0, $m1, $m2", m0=7, m1=condition, m2=9).m[0] == kept


def test_writes_to_read_only_registers_are_dropped():
    code = "setzi $m15, 1\nsetzi $m13, 1\nsetzi $a15, 1\nnot64 $a14:15, $a14:15\nmov $m0, $m15\nmov $m1, $m13\n"
    worker = Worker(code + "mov $a0:1, $a14:15")
    assert [*worker.m[:2], *worker.a[:2]] == [0, STANDARD, 0, 0]


MEMORY = np.random.default_rng(0).integers(0, 256, 4096, np.uint8) | 0x80


def size_of(form):
    return int("".join(filter(str.isdigit, form.mnemonic))) // 8


def addressing(form, size):
    """Fields after the first, the address relative to the middle of MEMORY, and the registers that it leaves."""
    stepping, plain = "step" in form.mnemonic, "stm" in form.mnemonic
    amount, registers = -3 if stepping else 19, {"m1": INTERLEAVED + 2048, "m2": 32}
    fields = [1] if plain else [1, 2]
    fields.append(3 if form.operands[-1].file else amount)
    after = dict(registers)
    if stepping:
        after["m1" if plain else "m2"] += size * amount
    offset = 2048 + (0 if plain else 32) + (0 if stepping else size * amount)
    return fields, offset, registers | {"m3": amount}, [after["m1"], after["m2"] & WORD]


@pytest.mark.parametrize("form", forms(r"ld[zsb]?(8|16|32|64|128)(step)?"), ids=name_of)
def test_loads(form):
    fields, offset, registers, after = addressing(form, size := size_of(form))
    worker, data = Worker(text(form, 4, *fields), {INTERLEAVED: MEMORY}, **registers), MEMORY[offset:][:size].tobytes()
    expected = {"z": data.ljust(4, b"\0"), "s": data.ljust(4, b"\xff"), "b": data * (4 // size)}.get(form.id[2], data)
    assert worker.state[form.operands[0].file][4:].tobytes()[: len(expected)] == expected
    assert worker.m[1:3].tolist() == after


@pytest.mark.parametrize("form", forms(r"stm?(32|64)(step)?"), ids=name_of)
def test_stores(form):
    fields, offset, registers, after = addressing(form, size := size_of(form))
    value, expected = np.arange(8, dtype=np.uint8), MEMORY.copy()
    worker = Worker(text(form, 4, *fields), {INTERLEAVED: MEMORY}, **registers, **{f"{form.operands[0].file}4": value})
    expected[offset:][:size] = value[:size]
    np.testing.assert_array_equal(worker.tile.read(INTERLEAVED, "u1", 4096), expected)
    assert worker.m[1:3].tolist() == after


def packed(first, second, third):
    return [first | (third & 0x7FF) << 21, second | third >> 11 << 21]


@pytest.mark.parametrize(
    ("code", "loaded", "stores", "moves"),
    [
        ("ld2x64pace $a0:1, $a2:3, $m0:1+=, $m5, 0b0100", [(0, 8), (1, 8)], False, (8, 40, 0)),
        ("ld64a32pace $a0:1, $a2, $m0:1+=, $m5, 0b1011", [(0, 8), (1, 4)], False, (4088, -8, 0)),
        ("ld64b16pace $a0:1, $a2, $m0:1+=, $m5, 0b0110", [(0, 8), (1, 2), (1, 2)], False, (-16, 10, 0)),
        ("ldst64pace $a0:1, $a4:5, $m0:1+=, $m5, 0b1000", [(0, 8)], True, (8, 0, -16)),
        ("ld2xst64pace $a0:3, $a4:5, $m0:1+=, $m5, 0b011011", [(0, 8), (1, 8)], True, (4088, -16, 40)),
        ("st64pace $a4:5, $m0:1+=, $m5, 0b10", [], True, (0, 0, -16)),
    ],
)
def test_packed_addresses(code, loaded, stores, moves):
    addresses, value = [STANDARD + 16, INTERLEAVED + 32, INTERLEAVED + 0x4FF8], np.arange(8, dtype=np.uint8)
    registers = {f"m{2 + index}": address for index, address in enumerate(addresses)}
    memory, strides = {STANDARD: MEMORY, INTERLEAVED: MEMORY}, 5 | 0x3FE << 10 | 511 << 20
    worker = Worker(f"tapack $m0:1, $m2, $m3, $m4\n{code}", memory, m5=strides, a4=value, **registers)
    expected = b"".join(MEMORY[16 + 16 * which :][:size].tobytes() for which, size in loaded)
    assert worker.a.tobytes()[: len(expected)] == expected
    assert (worker.tile.read(addresses[2], "u1", 8) == value).all() == stores
    assert worker.m[:2].tolist() == packed(*(address + move for address, move in zip(addresses, moves, strict=True)))


@pytest.mark.parametrize(
    ("name", "taken"), [("brz", [0]), ("brnz", [3, -3]), ("brneg", [-3]), ("brpos", [0, 3]), ("brnzdec", [3, -3])]
)
def test_conditional_branches(name, taken):
    for value in 0, 3, -3:
        worker = Worker(f"{name} $m0, 1f\nsetzi $m1, 0\n1:", m0=value, m1=1)
        assert worker.m[1] == (value in taken)
        assert signed(int(worker.m[0])) == value - (name == "brnzdec" and value != 0)


def test_a_bundled_call_links_to_the_end_of_its_group():
    worker = Worker("{ call $m0, 1f; setzi $a0, 1 }\nsetzi $m1, 5\nbri 2f\n1: br $m0\nsetzi $m1, 6\n2:")
    assert (worker.m[1], worker.a[0]) == (5, 1)


def test_both_halves_of_a_bundle_read_the_state_from_before():
    code = "{ ld32 $a0, $m0, $m15, 0; or $a1, $a0, 0 }\n{ st32 $a2, $m0, $m15, 1; setzi $a2, 9 }"
    worker = Worker(code, {STANDARD: np.array([5], "u4")}, m0=STANDARD, a0=7, a2=8)
    assert [*worker.a[:3], *worker.tile.read(STANDARD + 4, "u4", 1)] == [5, 7, 9, 8]


@pytest.mark.parametrize(("count", "runs"), [("0", 0), ("7", 7), ("$m2", 5000)])
def test_repeats(count, runs):
    body = "{ add $m0, $m0, 1; fnop }\n{ add $m1, $m1, $m0; fnop }"
    worker = Worker(f"rpt {count}, 1\n{body}\nadd $m1, $m1, 1", m0=0, m1=0, m2=5000)
    assert worker.m[:2].tolist() == [runs, runs * (runs + 1) // 2 + 1]


def test_control_registers():
    code = "get $m0, $VERTEX_BASE\nget $m1, $WORKER_BASE\n1: get $m2, $PC\nsetzi $m3, 1b\nput $DBG_DATA, $m0\n"
    worker = Worker(code + "get $m4, $DBG_DATA\nget $m5, $COUNT_L\nnop\nget $m6, $COUNT_L\nget $m7, $COUNT_U")
    m = worker.m.tolist()
    assert [m[0], m[1], m[2], m[4], m[6] - m[5], m[7]] == [STANDARD, 0xE0000, m[3], STANDARD, 12, 0]
