import ml_dtypes
import numpy as np
import pytest

from ipu.checking.staging import run_staged
from ipu_device.kernels import KernelFault, Specialisation, execute
from ipu_device.kernels.amp import panel_product
from ipu_dialects.layout import Layout
from ipu_passes.cost.calls import KernelCall
from ipu_target.block import Block, left_order, output_order, panel_depth, right_order
from ipu_target.memory import SRAM_BYTES
from ipu_target.numbers import choose_scale, decode_f8, encode_f8, round_f16

ALL_F16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("scale", [-7, 0, 3])
def test_f143_agrees_with_an_independent_implementation(scale):
    codes = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(
        decode_f8(codes, scale), codes.view(ml_dtypes.float8_e4m3fnuz).astype(np.float32) * 2.0**scale
    )
    with np.errstate(invalid="ignore"):
        expected = np.clip(ALL_F16.astype(np.float32) * 2.0**-scale, -240, 240).astype(ml_dtypes.float8_e4m3fnuz)
    np.testing.assert_array_equal(encode_f8(ALL_F16, scale), expected.view(np.uint8))


def test_the_chosen_scale_is_the_smallest_that_does_not_clip():
    assert [choose_scale(x) for x in (240, 241, 15, 311, 0, 1e30)] == [0, 1, -4, 1, 0, 31]


def test_rounding_to_f16_matches_a_cast():
    rng = np.random.default_rng(0)
    finite = ALL_F16[np.abs(ALL_F16) < 30000].astype(np.float32)
    ties = (finite[1:] + finite[:-1]) / 2
    scattered = (rng.normal(size=50000) * 10.0 ** rng.uniform(-9, 3, 50000)).astype(np.float32)
    for values in (ties, scattered, np.float32([65519, 65520, -1e9, 1])):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(round_f16(values.copy()), values.astype(np.float16))


@pytest.mark.parametrize(
    ("order", "index"),
    [
        (left_order(2, 16), lambda r, c: c // 16 * 32 * 16 + r * 16 + c % 16),
        (right_order(2, 16), lambda r, c: (c // 16 * 2 + r // 16) * 256 + c % 16 * 16 + r % 16),
        (output_order(2), lambda r, c: c // 16 * 512 + 16 * r + 2 * (2 * (c % 16 // 2 % 4) + c % 16 // 8) + c % 2),
    ],
)
def test_amp_orders(order, index):
    block = Block("i32", (32, 48), order, (16, 16))
    places = block.unpack(np.arange(32 * 48, dtype=np.int32).view(np.uint8)[None])[0]
    np.testing.assert_array_equal(places, index(*np.indices((32, 48))))


def gemm_call(k, dtype="f16"):
    depth = panel_depth(dtype)
    left, right = (
        Layout.of(dtype, (1, k), order=left_order(2, depth)),
        Layout.of(dtype, (k, 16), order=right_order(2, depth)),
    )
    return KernelCall("gemm", (), (Layout.of("f16", (1, 16), order=left_order(2, 16)),), (left, right))


def multiplied(call, left, right, poison=False):
    shards = [
        np.zeros((1, 32), np.uint8),
        *(x.for_host().scatter(v) for x, v in zip(call.inputs, (left, right), strict=True)),
    ]
    shards[1][:, -2:] |= 0xFF * poison
    run_staged(call.largest, shards, np.zeros((1, 1), int))
    return call.results[0].for_host().gather(shards[0])


def test_gemm_stores_its_running_sum_as_f16_after_every_panel():
    left, right = np.zeros((1, 64), np.float32), np.ones((64, 16), np.float32)
    left[0, ::16] = [2048, 1, 1, 1]
    assert (multiplied(gemm_call(64), left, right) == 2048).all()
    left[0] = 0
    left[0, :5] = [2048, 1, 1, 1, 1]
    assert (multiplied(gemm_call(64), left, right) == 2052).all()


@pytest.mark.parametrize("depth", [16, 32])
def test_the_panel_loop_matches_casts(depth):
    """Eighths of small integers, so that the order of the f32 sums inside a panel cannot matter."""
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-200, 200, shape).astype(np.float32) / 8 for shape in [(2, 3, 37, 96), (2, 3, 96, 16)])
    left[0, 0, 0], left[0, 0, 1] = left[0, 0, 0] * 64, left[0, 0, 1] * 2.0**-26
    expected = np.zeros((2, 3, 37, 16), np.float16)
    with np.errstate(over="ignore"):
        for k in range(0, 96, depth):
            expected = (expected + left[..., k : k + depth] @ right[..., k : k + depth, :]).astype(np.float16)
    assert np.isinf(expected).any()
    np.testing.assert_array_equal(panel_product(left, right, depth), expected)


def test_gemm_reads_its_padding():
    left, right = np.ones((1, 15), np.float32), np.ones((15, 16), np.float32)
    assert (multiplied(gemm_call(15), left, right) == 15).all()
    assert np.isnan(multiplied(gemm_call(15), left, right, poison=True)).all()


@pytest.mark.parametrize(
    ("registers", "reason"),
    [
        ([0x60000, 0x64000, 0x90000, 0], "not in interleaved memory"),
        ([0x80000, 0x64008, 0x90000, 0], "not 32-byte aligned"),
        ([0x80000, 0x84000, 0x90000, 0], "share a memory element"),
        ([0x80000, 0x64000, 0x80000, 0], "overlaps operand 2"),
        ([0xE8000, 0x64000, 0x90000, 0], "not inside tile memory"),
        ([0x80000, 0x64000, 0x90000, 1], "no variant 1"),
    ],
)
def test_gemm_faults_where_a_card_would(registers, reason):
    with pytest.raises(KernelFault, match=reason):
        execute(
            gemm_call(16).largest,
            np.zeros((1, SRAM_BYTES), np.uint8),
            np.zeros(1, int),
            np.array([registers + [0] * 4]),
        )


def test_a_specialisation_round_trips():
    spec = gemm_call(48, "f8").largest
    assert Specialisation.from_json(spec.to_json()) == spec
