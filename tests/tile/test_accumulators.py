"""The accumulators and the AMP, against sums and matrix products in numpy."""

import ml_dtypes
import numpy as np
import pytest
from tile.rig import FP_NFMT, FP_SCL, INTERLEAVED, STANDARD, Worker

from ipu_target.isa import AmpFlags

RANDOM = np.random.default_rng(0)
OLD = np.arange(100, 132, dtype="f4")
H, S = np.array([1, -2, 3, -4, 5, -6, 7, -8], "f2"), np.array([1.5, -2, 3, -4], "f4")
UNITS = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]


@pytest.mark.parametrize(
    ("code", "source", "added"),
    [
        ("f16v4acc $a0:1", H, H[:4]),
        ("f16v8acc $a0:3", H, H),
        ("f32v4acc $a0:3", S, S),
        ("f16v4absacc $a0:1", H, abs(H[:4])),
        ("f16v8absacc $a0:3", H, abs(H)),
        ("f32v4absacc $a0:3", S, abs(S)),
        ("f16v8sqacc $a0:3", H, H * H),
        ("f32v4sqacc $a0:3", S, S * S),
        ("f32mac $a0, $a1", S, [-3]),
        ("f32v2mac $a0:1, $a2:3", S, [4.5, 8]),
        ("f16v2cmac $a0, $a1", H, [11]),
        ("f16v4cmac $a0:1, $a2:3", H, [17, 53]),
        ("f32v2aop $a0:1, $a2:3, 0", S, [4.5, -6, -6, 8]),
    ],
)
def test_sums_go_to_the_even_accumulators(code, source, added):
    expected = OLD.copy()
    expected[: 2 * len(added) : 2] += added
    np.testing.assert_array_equal(Worker(code, accumulators=OLD, a0=source).accumulators, expected)


@pytest.mark.parametrize(
    ("code", "source", "tas", "new"),
    [
        ("f32v2axpy $a6:7, $a0:1, $a2:3", S, np.array([2], "f4"), [6, -8]),
        ("f16v4mix $a6:7, $a0:1, $a2:3", H, np.array([2, 0.5], "f2"), [4.5, -7, 9.5, -12]),
        ("f16v4gacc $a6:7", H, 0, [100, 102, 104, 106]),
    ],
)
def test_results_come_one_instruction_late(code, source, tas, new):
    worker, expected = Worker(f"uput $TAS, $a4\n{code}", accumulators=OLD, a0=source, a4=tas), OLD.copy()
    expected[: 2 * len(new) : 2] = new
    np.testing.assert_array_equal(worker.lanes(6, source.dtype, len(new)), OLD[: 2 * len(new) : 2])
    np.testing.assert_array_equal(worker.accumulators, expected)


@pytest.mark.parametrize(("flags", "first"), list(enumerate([0, 1, 16, 17])))
@pytest.mark.parametrize(("code", "source"), [("f32v2gina $a6:7, $a0:1", S), ("f16v2gina $a6, $a0", H)])
def test_gina_shifts_a_bank_through(code, source, flags, first):
    worker, expected = Worker(f"{code}, {flags}", accumulators=OLD, a0=source), OLD.copy()
    expected[first : first + 16 : 2] = [*OLD[first + 4 : first + 16 : 2], *source[:2]]
    np.testing.assert_array_equal(worker.lanes(6, source.dtype, 2), OLD[[first, first + 2]])
    np.testing.assert_array_equal(worker.accumulators, expected)


def test_an_overflow_inside_is_raised_when_it_is_read():
    huge, add = np.full(4, 3e38, "f4"), "f32v4acc $a0:3\nf32v4acc $a0:3\n"
    assert Worker(add, a0=huge).flags == []
    assert Worker(add + "f32v2gina $a14:15, $a14:15, 0", a0=huge).flags == ["overflow"]
    assert not Worker(add + "uput $FP_CLR, $a4", accumulators=OLD, a0=huge, a4=8).accumulators.any()


def test_transposing_a_block():
    block = RANDOM.integers(0, 1 << 16, (4, 4)).astype("u2")
    code = "f16v4istacc $a14:15, $a0:1, $a2:3, 0\nf16v4istacc $a14:15, $a4:5, $a6:7, 1\n"
    code += "f16v4stacc $a0:1, 0\nf16v4stacc $a2:3, 1\n"
    code += "f16v4istacc $a4:5, $a14:15, $a14:15, 0\nf16v4istacc $a6:7, $a14:15, $a14:15, 1"
    np.testing.assert_array_equal(Worker(code, a0=block.ravel()).lanes(0, "u2", 16), block.T.ravel())


def stream(mnemonic, x, y, weights, units, engines=4, csrs=(), amp_flags=None):
    """Feeds rows to the AMP, with sums a row ahead and results a row behind, and returns the results."""
    f32, rows = mnemonic.startswith("f32"), len(x)
    phases = 8 if f32 else 4
    inputs = np.zeros((rows + 2, phases, 8), "u1")
    sums, pieces = inputs.copy(), y.view("u1").reshape(rows, len(units) // (2 if "hihov4" not in mnemonic else 4), -1)
    slots = range(0, 2 * engines, 2) if mnemonic == "f32sisoamp" else range(pieces.shape[1])
    # With fewer engines the shift register is shorter, so sums enter that many phases later.
    inputs[1:-1, :, : x[0].nbytes // phases] = x.view("u1").reshape(rows, phases, -1)
    sums[:rows, [slot + phases // 4 * (4 - engines) for slot in slots], : pieces.shape[2]] = pieces
    registers = "$a6, $a0:1, $a2" if "hihoamp" in mnemonic else f"$a6:7, {'$a0' if f32 else '$a0:1'}, $a2:3"
    code = "1:\n"
    for phase in range(phases):
        code += f"ld128step $a0:3, $m15, $m0+=, 1\n{mnemonic} {registers}, "
        code += f"TAMP_{'F32' if f32 else 'F16V4'}_E{engines}_P{phase}\nst64step $a6:7, $m15, $m1+=, 1\n"
    held = np.zeros((16, 32), "u1")
    held[units] = weights.T.copy().view("u1")
    load = f"setzi $m1, {STANDARD}\nput $CCCSLOAD, $m1\n" + "".join(f"ld64putcs {index}\n" for index in range(64))
    memory = {STANDARD: held, INTERLEAVED: np.concatenate([inputs, sums], 2)}
    pointers = {"m0": INTERLEAVED, "m1": 0xA0000, "m2": rows + 1}
    worker = Worker(code + "brnzdec $m2, 1b", memory, csrs, load, amp_flags=amp_flags, **pointers)
    results = worker.tile.read(0xA0000, "u1", inputs.size).reshape(inputs.shape)[2:, slots, : pieces.shape[2]]
    return results.copy().view(y.dtype).reshape(y.shape)


def product(x, y, weights, run, scale=1.0):
    """Each run of products is rounded to f32 and added in f32."""
    total = y.astype("f4")
    for start in range(0, x.shape[1], run):
        total += (x[:, start : start + run].astype("f8") @ weights[start : start + run].astype("f8") * scale).astype(
            "f4"
        )
    return total.astype(y.dtype)


@pytest.mark.parametrize(
    ("mnemonic", "operands", "sums", "units", "engines"),
    [
        ("f16v4hihov4amp", "f2", "f2", UNITS, 4),
        ("f16v4hihov4amp", "f2", "f2", UNITS[:8], 2),
        ("f16v4hihoamp", "f2", "f2", range(8), 4),
        ("f16v4sisoamp", "f2", "f4", range(8), 4),
        ("f16v4sisoamp", "f2", "f4", range(2), 1),
        ("f32sisov2amp", "f4", "f4", UNITS, 4),
        ("f32sisoamp", "f4", "f4", range(8), 4),
    ],
)
@pytest.mark.parametrize("layout", [AmpFlags(), AmpFlags(4, 0, 3, 1)])
def test_a_stream_of_rows(mnemonic, operands, sums, units, engines, layout):
    depth = 32 // np.dtype(operands).itemsize
    x, weights = (RANDOM.standard_normal(shape).astype(operands) for shape in ((5, depth), (depth, len(units))))
    y = RANDOM.standard_normal((5, len(units))).astype(sums)
    found = stream(mnemonic, x, y, weights, list(units), engines, amp_flags=layout)
    np.testing.assert_array_equal(found, product(x, y, weights, 4 if operands == "f2" else 1))


@pytest.mark.parametrize("formats", range(4))
def test_f8_products_take_two_formats_and_a_scale(formats):
    kinds = ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz
    x = RANDOM.standard_normal((5, 32)).astype(kinds[formats >> 1])
    weights, y = RANDOM.standard_normal((32, 16)).astype(kinds[formats & 1]), RANDOM.random((5, 16)).astype("f2")
    found = stream("f8v8hihov4amp", x, y, weights, UNITS, csrs={FP_NFMT: formats, FP_SCL: -3 & 63})
    np.testing.assert_array_equal(found, product(x, y, weights, 8, 1 / 8))


def test_wide_weight_loads_and_clearing():
    weights, amp = np.arange(16, dtype="f2"), "f16v4sisoamp $a6:7, $a0:1, $a14:15, TAMP_F16V4_E4_P"
    load = f"setzi $m1, 4\nput $CR, $m1\nsetzi $m1, {INTERLEAVED}\nput $CCCSLOAD, $m1\nld128putcs 2\nld128putcs 4"
    worker = Worker(f"{amp}1\n{amp}3\n{amp}0", {INTERLEAVED: weights}, before=load, a0=np.ones(4, "f2"))
    assert worker.lanes(6, "f4", 2).tolist() == [weights[4:8].sum(), weights[12:].sum()]
