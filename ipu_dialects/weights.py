"""Weights stay outside the IR: in a safetensors file, in memory, or implied by a seed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipu_target.errors import IpuError
from ipu_target.files import PathLike, atomic_write

MAX_SEEDED_ELEMENTS = 1 << 30
"""More than a chip holds."""

_LEVELS = 1 << 16
_CHUNK = 1 << 16


@cache
def _normal_quantiles() -> NDArray[np.float64]:
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / _LEVELS) for level in range(_LEVELS)])


def seeded(seed: int, shape: Sequence[int], mean: float = 0.0, std: float = 1.0) -> NDArray[np.float32]:
    """Normal f32 values. A smaller shape gives a prefix of a larger one's elements.

    Raw random bits index a table of quantiles. That is several times faster than numpy's sampler and, unlike
    it, is promised not to change between numpy releases.
    """
    if math.prod(shape) > MAX_SEEDED_ELEMENTS:
        raise IpuError(f"a seeded weight of shape {list(shape)} is above the limit of {MAX_SEEDED_ELEMENTS:,} elements")
    table = (mean + std * _normal_quantiles()).astype(np.float32)
    bits = np.random.PCG64(seed)
    result = np.empty(math.prod(shape), np.float32)
    for start in range(0, result.size, _CHUNK):
        chunk = result[start : start + _CHUNK]
        levels = np.asarray(bits.random_raw(-(-chunk.size // 4))).view(np.uint16)
        table.take(levels[: chunk.size], out=chunk, mode="wrap")
    return result.reshape(shape)


class Weights:
    """Named tensors: those in `arrays`, then those in the safetensors file at `path`, which is read on demand."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]] | None = None, path: PathLike | None = None):
        self.arrays = dict(arrays or {})
        self.path = path

    @contextmanager
    def _file(self) -> Iterator[Any]:
        import ml_dtypes  # noqa: F401 (teaches numpy the name bfloat16)
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(str(self.path), framework="numpy") as file:
                yield file
        except (SafetensorError, OSError, TypeError, AttributeError) as error:
            raise IpuError(f"{self.path}: cannot read safetensors weights: {error}") from None

    def names(self) -> list[str]:
        if self.path is None:
            return sorted(self.arrays)
        with self._file() as file:
            return sorted({*self.arrays, *file.keys()})

    def load(self, name: str, shape: Sequence[int] | None = None) -> NDArray[Any]:
        """The tensor called `name`, which must have `shape` if one is given. bf16 is widened to f32."""
        if name in self.arrays:
            array = self.arrays[name]
        elif name in self.names():
            with self._file() as file:
                array = file.get_tensor(name)
        else:
            place = "no weights file was given" if self.path is None else f"it is not in {self.path}"
            raise IpuError(f"weight '{name}' is missing: {place}; pass --weights FILE, or give the parameter a seed")
        if shape is not None and array.shape != tuple(shape):
            raise IpuError(f"weight '{name}' has shape {list(array.shape)}, but the graph expects {list(shape)}")
        return array if array.dtype.kind in "fiub" else array.astype(np.float32)

    def save(self, path: PathLike) -> None:
        from safetensors.numpy import save

        data = save({name: np.asarray(self.load(name), order="C") for name in self.names()})
        with atomic_write(path) as file:
            file.write(data)
