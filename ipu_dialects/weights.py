"""Weights stay outside the IR: in a safetensors file, in memory, or implied by a seed."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipu_target.errors import IpuError
from ipu_target.files import PathLike, atomic_write, read_text

MAX_SEEDED_ELEMENTS = 1 << 30
"""More than a chip holds."""
DRAWN_AT_ONCE = 4
"""The elements that one 64-bit draw gives."""

_RESERVED = re.compile(r"__metadata__'*")
"""The format keeps `__metadata__` for itself, so a weight of that name is stored with one more prime."""
_LEVELS = 1 << 16
_CHUNK = 1 << 16
_NARROW_KINDS = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


@cache
def _normal_quantiles() -> NDArray[np.float64]:
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / _LEVELS) for level in range(_LEVELS)])


def quantiles(mean: float, std: float) -> NDArray[np.float32]:
    return (mean + std * _normal_quantiles()).astype(np.float32)


def seeded(seed: int, shape: Sequence[int], mean: float = 0.0, std: float = 1.0) -> NDArray[np.float32]:
    """Normal f32 values. A smaller shape gives a prefix of a larger one's elements."""
    return drawn(seed, shape, quantiles(mean, std))


def check_seeded(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_SEEDED_ELEMENTS:
        raise IpuError(f"a seeded weight of shape {list(shape)} is above the limit of {MAX_SEEDED_ELEMENTS:,} elements")


def drawn(seed: int, shape: Sequence[int], table: NDArray[Any], skip: int = 0) -> NDArray[Any]:
    """Raw random bits index a table of `quantiles`, which may have been converted to another type.

    That is several times faster than numpy's sampler and, unlike it, is promised not to change between releases.
    The first `skip` elements are passed over, and there must be a multiple of `DRAWN_AT_ONCE` of them.
    """
    check_seeded(shape)
    bits = np.random.PCG64(seed).advance(skip // DRAWN_AT_ONCE)
    result = np.empty(math.prod(shape), table.dtype)
    for start in range(0, result.size, _CHUNK):
        chunk = result[start : start + _CHUNK]
        levels = np.asarray(bits.random_raw(-(-chunk.size // DRAWN_AT_ONCE))).view(np.uint16)
        table.take(levels[: chunk.size], out=chunk, mode="wrap")
    return result.reshape(shape)


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(str(path), framework="numpy") as file:
            yield file
    except (SafetensorError, OSError, TypeError, AttributeError) as error:
        raise IpuError(f"{path}: cannot read safetensors weights: {error}") from None


def _read_narrow(path: PathLike, name: str, kind: str) -> NDArray[Any]:
    """Floats that numpy lacks are read at the place that the header names. Their types take a second to import."""
    import ml_dtypes

    with open(path, "rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        start, end = entry["data_offsets"]
        return (
            np.fromfile(file, np.uint8, end - start, offset=start)
            .view(getattr(ml_dtypes, kind))
            .reshape(entry["shape"])
        )


def _read_tensor(path: PathLike, name: str) -> NDArray[Any]:
    with _opened(path) as file:
        kind = _NARROW_KINDS.get(file.get_slice(name).get_dtype())
        return _read_narrow(path, name, kind) if kind else file.get_tensor(name)


def _stored_name(name: str) -> str:
    return f"{name}'" if _RESERVED.fullmatch(name) else name


def _own_name(stored: str) -> str:
    return stored[:-1] if _RESERVED.fullmatch(stored) else stored


def holds_only(path: PathLike, shapes: Mapping[str, Sequence[int]]) -> bool:
    """Whether the file holds tensors of just these names and shapes, and no notes of another program."""
    with _opened(path) as file:
        found = {_own_name(name): tuple(file.get_slice(name).get_shape()) for name in list(file.keys())}
        return not file.metadata() and found == {name: tuple(shape) for name, shape in shapes.items()}


def shards_of(index: PathLike) -> dict[str, PathLike]:
    """For each tensor of a sharded checkpoint, the file that holds it."""
    try:
        shards = json.loads(read_text(index))["weight_map"]
        if outside := [file for file in shards.values() if Path(file).is_absolute() or ".." in Path(file).parts]:
            raise IpuError(f"{index}: the shard '{outside[0]}' is outside the folder of the index")
        return {name: Path(index).parent / file for name, file in shards.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise IpuError(f"{index}: not an index of shards: expected JSON with a 'weight_map' of file names") from None


class Weights:
    """Named tensors: those in `arrays`, then those at `path`, which are read on demand.

    `path` is a safetensors file, or the JSON index of several.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]] | None = None, path: PathLike | None = None):
        self.arrays = dict(arrays or {})
        self.path = path

    def _files(self) -> dict[str, PathLike]:
        if self.path is None:
            return {}
        if str(self.path).endswith(".json"):
            return shards_of(self.path)
        with _opened(self.path) as file:
            return dict.fromkeys(map(_own_name, file.keys()), self.path)

    def names(self) -> list[str]:
        return sorted({*self.arrays, *self._files()})

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of a tensor of the file, from its header."""
        with _opened(self._files()[name]) as file:
            return tuple(file.get_slice(_stored_name(name)).get_shape())

    def load(self, name: str, shape: Sequence[int] | None = None) -> NDArray[Any]:
        """The tensor called `name`, which must have `shape` if one is given. bf16 and f8 are widened to f32."""
        if name in self.arrays:
            array = self.arrays[name]
        elif file := self._files().get(name):
            array = _read_tensor(file, _stored_name(name))
        else:
            place = "no weights file was given" if self.path is None else f"it is not in {self.path}"
            raise IpuError(f"weight '{name}' is missing: {place}; pass --weights FILE, or give the parameter a seed")
        if shape is not None and array.shape != tuple(shape):
            raise IpuError(f"weight '{name}' has shape {list(array.shape)}, but the graph expects {list(shape)}")
        return array if np.issubdtype(array.dtype, np.number) or array.dtype == np.bool_ else array.astype(np.float32)

    def save(self, path: PathLike) -> None:
        from safetensors.numpy import save

        data = save({_stored_name(name): np.asarray(self.load(name), order="C") for name in self.names()})
        with atomic_write(path) as file:
            file.write(data)
