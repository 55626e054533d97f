"""The element types of tile memory, and conversion between them and the f32 or i32 values kernels work on."""

import math
from functools import cache
from typing import Any

import numpy as np

# An i1 takes a whole word, as the exchange moves nothing smaller. A u8 is only ever an input from the host.
STORAGE = {
    "u8": np.dtype("u1"),
    "f8": np.dtype("u1"),
    "f16": np.dtype("<f2"),
    "f32": np.dtype("<f4"),
    "i32": np.dtype("<i4"),
    "i1": np.dtype("<i4"),
}
F16_MAX = 65504.0
MASK_BELOW = -65000.0
"""A value at or below this is a mask: it stands for minus infinity."""
F8_MAX = 240.0
F8_SCALES = range(-32, 32)
F8_NAN = 0x80
_CHUNK = 1 << 16


def itemsize(dtype: str) -> int:
    """The bytes of one element on a tile."""
    return STORAGE[dtype].itemsize


def is_float(dtype: str) -> bool:
    """Whether a type is f8, f16 or f32."""
    return dtype.startswith("f")


def round_up(value: int, multiple: int) -> int:
    """The first multiple that is not below `value`."""
    return -(-value // multiple) * multiple


def ceil_div(value: Any, divisor: Any) -> Any:
    """For integers, or arrays of them."""
    return -(-value // divisor)


def choose_scale(largest: float) -> int:
    """The smallest F143 scale that holds `largest` without clipping."""
    if largest == 0:
        return 0
    if not math.isfinite(largest):
        return F8_SCALES[-1]
    return min(max(math.ceil(math.log2(abs(largest) / F8_MAX)), F8_SCALES[0]), F8_SCALES[-1])


@cache
def _f8_values(scale: int) -> np.ndarray:
    codes = np.arange(256)
    exponent, mantissa = codes >> 3 & 15, codes & 7
    magnitude = np.where(exponent > 0, (8 + mantissa) * 2.0 ** (exponent - 11), mantissa * 2.0**-10)
    values = np.where(codes & 0x80, -magnitude, magnitude) * 2.0**scale
    values[F8_NAN] = np.nan
    return values.astype(np.float32)


@cache
def _f16_values() -> np.ndarray:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@cache
def _f8_codes_of_f16(scale: int) -> np.ndarray:
    return encode_f8(_f16_values(), scale)


def _looked_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`. numpy widens all codes to 64 bits first, so it is given as many as stay in the cache."""
    if codes.size <= _CHUNK:
        return table.take(codes, mode="wrap")
    flat, values = codes.reshape(-1), np.empty(codes.size, table.dtype)
    for at in range(0, codes.size, _CHUNK):
        table.take(flat[at : at + _CHUNK], out=values[at : at + _CHUNK], mode="wrap")
    return values.reshape(codes.shape)


def decode_f8(codes: np.ndarray, scale: int = 0) -> np.ndarray:
    return _looked_up(_f8_values(scale), codes)


def encode_f8(values: np.ndarray, scale: int = 0) -> np.ndarray:
    """F143 codes of `values / 2**scale`: nearest even, saturating, with one zero and one NaN."""
    if values.dtype == np.float16:
        return _looked_up(_f8_codes_of_f16(scale), values.view(np.uint16))
    with np.errstate(all="ignore"):
        magnitude = np.minimum(np.abs(values) * np.float32(2.0**-scale), F8_MAX)
        exponent = np.frexp(np.maximum(magnitude, 2.0**-7))[1]
        # A mantissa that rounds up to 16 carries into the exponent field by itself.
        codes = (np.rint(np.ldexp(magnitude, 4 - exponent)) + 8 * (exponent + 6)).astype(np.uint8)
    signed = np.where((values < 0) & (codes > 0), codes | 0x80, codes)
    return np.where(np.isnan(values), F8_NAN, signed).astype(np.uint8)


def saturate_f16(values: np.ndarray) -> np.ndarray:
    """Clamps finite values into the range of f16, and leaves infinities and NaNs."""
    return np.where(np.isinf(values), values, np.clip(values, -F16_MAX, F16_MAX))


def round_f16(values: np.ndarray) -> np.ndarray:
    """Rounds an f32 array, in place, to the values f16 holds. Several times faster than casting there and back."""
    binade = (values.view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    if values.ndim == 0 or binade.max(initial=0) >= 2.0**15:
        with np.errstate(all="ignore"):
            values[...] = values.astype(np.float16)
        return values
    # Adding a number 2^13 times larger makes the adder drop the low 13 bits, to nearest even.
    np.maximum(binade, np.float32(2.0**-14), out=binade)
    binade *= np.float32(1.5 * 2**13)
    values += binade
    values -= binade
    return values


def decode(stored: np.ndarray, dtype: str, scale: int = 0) -> np.ndarray:
    """Stored elements as f32, or as i32 for the integer types."""
    if dtype == "f8":
        return decode_f8(stored, scale)
    if dtype == "f16":
        return _looked_up(_f16_values(), stored.view(np.uint16))
    return stored


def encode(values: np.ndarray, dtype: str, scale: int = 0) -> np.ndarray:
    """Values as stored elements. An f16 overflows to infinity, as it does on a tile."""
    if dtype == "f8":
        return encode_f8(values, scale)
    with np.errstate(all="ignore"):
        return np.asarray(values != 0 if dtype == "i1" else values).astype(STORAGE[dtype], copy=False)
