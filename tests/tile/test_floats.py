"""Floating point, against numpy in f64 and the f8 formats of ml_dtypes."""

import re

import ml_dtypes
import numpy as np
import pytest
from tile.rig import ESR, FP_CTL, FP_NFMT, FP_SCL, INTERLEAVED, NANOO, Worker, forms, name_of, text

from ipu_device.simulator.tile import TileFault

RANDOM = np.random.default_rng(0)
INF, NAN = np.inf, np.nan
F8 = (ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz)
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "absadd": lambda x, y: abs(x) + abs(y),
    "absmax": lambda x, y: np.maximum(abs(x), abs(y)),
    "min": np.minimum,
    "max": np.maximum,
    "clamp": lambda x, y: np.where(x > y[1], y[1], np.maximum(x, y[0])),
    "cmpeq": np.equal,
    "cmpne": np.not_equal,
    "cmplt": np.less,
    "cmple": np.less_equal,
    "cmpgt": np.greater,
    "cmpge": np.greater_equal,
}
UNARY = {
    "oox": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "oorx": lambda x: x**-0.5,
    "exp": np.exp,
    "exp2": np.exp2,
    "ln": np.log,
    "log2": np.log2,
    "tanh": np.tanh,
    "sigm": lambda x: 1 / (1 + np.exp(-x)),
}


def f16(*values):
    return np.array(values, "f2")


def f32(*values):
    return np.array(values, "f4")


def parts(form):
    bits, lanes, name = re.fullmatch(r"f(16|32)(?:v(\d))?(.*)", form.mnemonic).groups()
    return np.dtype(f"f{int(bits) // 8}"), int(lanes or 1), name


def mapped(code, data, width, count, csrs=()):
    """The low `width` bytes of a6:7 after `code`, for each of `count` equal pieces of `data` in a0 and on."""
    load = {4: "ld32step $a0", 8: "ld64step $a0:1", 16: "ld128step $a0:3"}[data.nbytes // count]
    store = {4: "st32step $a6", 8: "st64step $a6:7"}[width]
    loop = f"1: {load}, $m15, $m0+=, 1\n{code}\n{store}, $m15, $m1+=, 1\nbrnzdec $m2, 1b"
    worker = Worker(loop, {INTERLEAVED: data}, csrs, m0=INTERLEAVED, m1=0xB8000, m2=count - 1)
    return worker.tile.read(0xB8000, "u1", count * width)


@pytest.mark.parametrize("form", forms(rf"f(16|32)(v\d)?({'|'.join(BINARY)})"), ids=name_of)
def test_elementwise(form):
    dtype, lanes, name = parts(form)
    x, y = (RANDOM.standard_normal((2, 40, 8 // dtype.itemsize)) * 10).astype(dtype)
    y[::3] = x[::3]
    found = mapped(text(form, 6, 0, 2), np.hstack([x, y]), 8, 40).reshape(40, 8)[:, : lanes * dtype.itemsize]
    broadcast = {":B": [0] * lanes, ":BL": [0] * lanes, ":BU": [1] * lanes}.get(form.operands[1].suffix, range(lanes))
    for row, left, right in zip(found, x.astype("f8"), y.astype("f8"), strict=True):
        expected = BINARY[name](left[broadcast], right[: max(lanes, 2 * (name == "clamp"))])
        expected = -expected.astype(f"i{dtype.itemsize}") if "cmp" in name else expected.astype(dtype)
        assert row.tobytes() == expected.tobytes()


@pytest.mark.parametrize("form", forms(f"f(16v2|32)({'|'.join(UNARY)})"), ids=name_of)
def test_functions_are_correctly_rounded(form):
    dtype, _, name = parts(form)
    x = np.arange(1 << 16, dtype="u2").view("f2") if dtype == "f2" else RANDOM.uniform(-20, 20, 500).astype("f4")
    with np.errstate(all="ignore"):
        expected = np.where(np.isfinite(x), UNARY[name](x.astype("f8")), NAN)
    expected = np.clip(expected, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    np.testing.assert_array_equal(mapped(text(form, 6, 0), x, 4, x.nbytes // 4).view(dtype), expected)


SNAN16, SNAN32 = np.array([0x7D00, 0], "u2").view("f2"), np.array([0x7F800001], "u4")
INVALID, OVERFLOW, POLE = ["invalid"], ["overflow"], ["divide by zero"]


@pytest.mark.parametrize(
    ("code", "x", "y", "expected", "flags"),
    [
        ("f16v2add $a6, $a0, $a2", f16(65504, -65504), f16(16, -16), f16(65504, -65504), OVERFLOW),
        ("f16v2add $a6, $a0, $a2", f16(65504, 6e-8), f16(15, 6e-8), f16(65504, 1.2e-7), []),
        ("f16v2mul $a6, $a0, $a2", f16(INF, 2), f16(1, 3), f16(NAN, 6), INVALID),
        ("f16v2mul $a6, $a0, $a2", -1, f16(1, 3), np.array([0x7ECE] * 2, "u2"), []),
        ("f16v2sub $a6, $a0, $a2", SNAN16, f16(1, 3), f16(NAN, -3), INVALID),
        ("f16v2max $a6, $a0, $a2", f16(NAN, -0.0), f16(-INF, 0), np.array([0xFC00, 0], "u2"), []),
        ("f16v2min $a6, $a0, $a2", f16(1, 0), f16(NAN, -0.0), np.array([0x3C00, 0x8000], "u2"), []),
        ("f16v2min $a6, $a0, $a2", SNAN16, f16(1, 1), f16(NAN, 0), INVALID),
        ("f16v2clamp $a6, $a0, $a2", f16(INF, NAN), f16(-2, 2), f16(2, NAN), []),
        ("f16v2cmpne $a6, $a0, $a2", f16(NAN, INF), f16(1, INF), np.array([-1, 0], "i2"), INVALID),
        ("f16v2cmple $a6, $a0, $a2", f16(NAN, -INF), f16(1, 0), np.array([0, -1], "i2"), INVALID),
        ("f16v2exp $a6, $a0", f16(12, -20), 0, f16(65504, 0), OVERFLOW),
        ("f16v2ln $a6, $a0", f16(0, 1), 0, f16(-65504, 0), POLE),
        ("f16v2log2 $a6, $a0", f16(-1, 4), 0, f16(NAN, 2), INVALID),
        ("f32mul $a6, $a0, $a2", f32(1e30), f32(-1e30), f32(-INF), OVERFLOW),
        ("f32mul $a6, $a0, $a2", f32(1e-30), f32(1e-10), f32(0), []),
        ("f32mul $a6, $a0, $a2", f32(1e-40), f32(1e30), f32(0), []),
        ("f32add $a6, $a0, $a2", f32(INF), f32(1), f32(INF), []),
        ("f32add $a6, $a0, $a2", f32(INF), f32(-INF), f32(NAN), INVALID),
        ("f32add $a6, $a0, $a2", -1, f32(1), f32(NAN), []),
        ("f32max $a6, $a0, $a2", SNAN32, f32(1), f32(NAN), INVALID),
        ("f32div $a6, $a0, $a2", f32(-1), f32(0), f32(-INF), POLE),
        ("f32oorx $a6, $a0", f32(0), 0, f32(INF), POLE),
        ("f32sqrt $a6, $a0", f32(-1), 0, f32(NAN), INVALID),
        ("f32exp $a6, $a0", f32(89), 0, f32(INF), OVERFLOW),
        ("f16tof32 $a6, $a0", f16(-INF, NAN), 0, f32(-INF), []),
        ("f16v2tof32 $a6:7, $a0", f16(6e-8, 3), 0, f32(2**-24, 3), []),
        ("f32tof16 $a6, $a0", f32(2049), 0, f16(2048, 2048), []),
        ("f32v2tof16 $a6, $a0:1", f32(-INF, 2051), 0, f16(NAN, 2052), INVALID),
        ("f32v4tof16 $a6:7, $a0:3", f32(1, 2), f32(-1e9, 4), f16(1, 2, -65504, 4), OVERFLOW),
        ("f32fromi32 $a6, $a0", -(2**24) - 1, 0, f32(-(2**24)), []),
        ("f32fromui32 $a6, $a0", -1, 0, f32(2**32), []),
        ("f32toi32 $a6, $a0", f32(-2.5), 0, np.array([-2], "i4"), []),
        ("f32toi32 $a6, $a0", f32(2**31), 0, np.array([-(2**31)], "i4"), INVALID),
        ("f32toui32 $a6, $a0", f32(2**31), 0, np.array([2**31], "u4"), []),
        ("f32toui32 $a6, $a0", f32(-1), 0, np.array([0], "u4"), INVALID),
        *(
            (f"f32int $a6, $a0, {mode}", f32(-2.5), 0, f32(whole), [])
            for mode, whole in enumerate([-2, -2, -3, -2, -3])
        ),
        *((f"f32int $a6, $a0, {mode}", f32(3.5), 0, f32(whole), []) for mode, whole in enumerate([4, 4, 3, 3, 4])),
        ("f16v2maxc $a6, $a0", f16(1, 2), 0, f16(2, 2), []),
        ("f16v4maxc $a6, $a0:1", f16(1, 2, 4, 3), 0, f16(2, 4), []),
        ("f16v2sum $a6, $a0", f16(2048, 1), 0, f32(2049), []),
        ("f16v4sum $a6:7, $a0:1", f16(1, 2, 65504, 65504), 0, f32(3, 131008), []),
        ("f32class $a6, $a0", SNAN32, 0, np.array([1], "u4"), []),
        ("f32v2class $a6, $a0:1", f32(NAN, 1), 0, np.array([2, 3, 0, 0], "u1"), []),
        ("f16v2class $a6, $a0", SNAN16, 0, np.array([1, 3, 0, 0], "u1"), []),
        ("f16v4class $a6, $a0:1", f16(1, NAN, INF, NAN), 0, np.array([3, 2, 3, 2], "u1"), []),
        ("f8v4class $a6, $a0", 0x7F800001, 0, np.array([3, 3, 1, 3], "u1"), []),
        ("f16v2tof8 $a6, $a0", f16(1, -60000), 0, np.array([0x40, 0xFF] * 2, "u1"), []),
        ("f16v2tof8 $a6, $a0", f16(INF, 65504), 0, np.array([0x80, 0x7F] * 2, "u1"), INVALID + OVERFLOW),
        ("f8v2tof16 $a6, $a0", 0x8080C480, 0, f16(NAN, -2), INVALID),
        ("f32sufromui $a6, $a0", 3 << 30, 0, f32(0.25), []),
        ("f32v2sufromui $a6:7, $a0:1", np.array([1 << 31, 0], "u4"), 0, f32(2**-33, -0.5), []),
        ("f16v2sufromui $a6, $a0", 0x4000C000, 0, f16(0.25, -0.25), []),
        ("f16v4sufromui $a6:7, $a0:1", np.array([1 << 15, 0, 0, 65535], "u2"), 0, f16(2**-17, -0.5, -0.5, 0.5), []),
    ],
)
def test_edges_and_conversions(code, x, y, expected, flags):
    worker = Worker(code, a0=x, a2=y)
    np.testing.assert_array_equal(worker.lanes(6, expected.dtype, len(expected)), expected)
    assert worker.flags == flags


@pytest.mark.parametrize("scale", [0, -5, 3])
@pytest.mark.parametrize("layout", [0, 1])
def test_every_f8_conversion(layout, scale):
    csrs, kind = {FP_NFMT: 2 * layout, FP_SCL: scale & 63}, F8[layout]
    x, largest = np.arange(1 << 16, dtype="u2").view("f2"), float(ml_dtypes.finfo(kind).max)
    with np.errstate(all="ignore"):
        expected = np.where(np.isfinite(x), np.clip(x.astype("f4") * 2.0**scale, -largest, largest), NAN).astype(kind)
    np.testing.assert_array_equal(mapped("f16v8tof8 $a6:7, $a0:3", x, 8, 1 << 13, csrs), expected.view("u1"))
    codes = np.arange(256, dtype="u1")
    expected = np.clip(codes.view(kind).astype("f8") * 2.0**scale, -65504, 65504).astype("f2")
    np.testing.assert_array_equal(mapped("f8v4tof16 $a6:7, $a0", codes, 8, 64, csrs).view("f2"), expected)


def test_overflow_can_give_a_nan_or_a_fault():
    code, large = "f16v2add $a6, $a0, $a0", f16(60000, 1)
    worker = Worker(code, csrs={FP_CTL: NANOO}, a0=large)
    np.testing.assert_array_equal(worker.lanes(6, "f2", 2), f16(NAN, 2))
    assert worker.flags == INVALID + OVERFLOW
    assert Worker(code, csrs={FP_CTL: 3}, a0=large).flags == OVERFLOW
    with pytest.raises(TileFault, match=r"worker 0 .* floating-point exception in `f16v2add.*: overflow"):
        Worker(code, csrs={FP_CTL: 4}, a0=large)


def test_flags_stick_until_they_are_cleared():
    code = "f32oox $a1, $a15\nf32sqrt $a1, $a0\nf32add $a1, $a15, $a15\nuget $a4, $FP_STS\n"
    worker = Worker(code + "uput $FP_CLR, $a2\nuget $a5, $FP_STS", a0=f32(-1), a2=1)
    assert worker.a[4:6].tolist() == [3, 2]


def test_a_worker_sets_its_own_format_but_not_that_of_the_weights():
    code = "".join(f"uput ${name}, $a0\nuget $a{4 + at}, ${name}\n" for at, name in enumerate(["FP_NFMT", "FP_SCL"]))
    assert Worker(code, a0=0xFF).a[4:6].tolist() == [2, 63]


def xoroshiro(seed):
    word, whole = 0xFFFFFFFF, (1 << 64) - 1
    rotate = lambda x, n: (x << n | x >> 64 - n) & whole  # noqa: E731
    other = seed ^ word
    s0, s1 = seed | other << 32, (seed << 13 | other >> 19) & word | ((other << 13 | seed >> 19) & word) << 32
    while True:
        t = s0 ^ s1
        yield t ^ (rotate(s0 & s1, 1) | rotate(s0 & s1, 2))
        s0, s1 = rotate(s0, 55) ^ t ^ t << 14 & whole, rotate(t, 36)


def test_random_numbers():
    code = "uput $PRNG_SEED, $a0\nurand64 $a2:3\nurand32 $a4\nf16v4rmask $a6:7, $a6:7, $a1"
    worker, outputs = Worker(code, a0=0x12345678, a1=0x8000, a6=f16(1, 2, 3, 4)), xoroshiro(0x12345678)
    first, _, second, _, third = (next(outputs) for _ in range(5))
    assert (worker.lanes(2, "u8", 1)[0], worker.a[4]) == (first, second & 0xFFFFFFFF)
    assert worker.lanes(6, "f2", 4).tolist() == [(lane + 1) * (third >> 16 * lane & 0x8000 == 0) for lane in range(4)]


def test_stochastic_rounding_is_right_on_average():
    found = mapped("f32v4tof16 $a6:7, $a0:3", np.full(8000, -2048.5, "f4"), 8, 2000, {FP_CTL: ESR}).view("f2")
    assert set(found.tolist()) == {-2048, -2050}
    assert found.astype("f8").mean() == pytest.approx(-2048.5, abs=0.04)
    found = mapped("f16v8tof8 $a6:7, $a0:3", np.full(8000, 4.25, "f2"), 8, 1000, {FP_CTL: ESR}).view(F8[0])
    assert found.astype("f8").mean() == pytest.approx(4.25, abs=0.03)
