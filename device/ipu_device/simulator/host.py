"""The host's side of a run: it checks arrays, and writes and reads the slices of bindings directly."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ipu_target import numbers, topology
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.package import Binding

# Exporters write the lowest f32 where they mean minus infinity.
_EXPORTED_MASK = -1e30


def layout_of(binding: Binding) -> HostLayout:
    """The binding's layout, checked against its slices."""
    try:
        layout = HostLayout.from_json(binding.layout)
    except IpuError as error:
        raise IpuError(f"binding {binding.name!r}: {error}") from None
    slices = binding.slices
    expected = np.arange(layout.shard_count) * layout.shard_bytes
    if not np.array_equal(slices["file_offset"], expected) or (slices["size"] != layout.shard_bytes).any():
        raise IpuError(f"binding {binding.name!r}: its slices do not match its layout")
    if binding.size > topology.TILES * SRAM_BYTES:
        raise IpuError(f"binding {binding.name!r}: its {binding.size:,} bytes are more than the chip holds")
    return layout


def _runs(slices: np.ndarray) -> Iterator[tuple[np.ndarray, slice, slice]]:
    """Cuts slices into runs that have one address and size and lie end to end: their tiles, columns and file range."""
    address, offset, size = (slices[name].astype(np.int64) for name in ("tile_address", "file_offset", "size"))
    tiles = topology.logical(slices["tile"].astype(np.int64))
    cuts = np.flatnonzero((np.diff(address) != 0) | (np.diff(size) != 0) | (np.diff(offset) != size[:-1])) + 1
    for run in np.split(np.arange(len(slices)), cuts) if len(slices) else []:
        column, start, length = address[run[0]] - SRAM_START, offset[run[0]], size[run[0]]
        yield tiles[run], slice(column, column + length), slice(start, start + length * len(run))


def write_slices(memory: np.ndarray, slices: np.ndarray, data: np.ndarray) -> None:
    for tiles, columns, span in _runs(slices):
        memory[tiles, columns] = data.reshape(-1)[span].reshape(len(tiles), -1)


def read_slices(memory: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """The bytes of slices that lie end to end."""
    data = np.empty(int(slices["size"].sum()), np.uint8)
    for tiles, columns, span in _runs(slices):
        data[span] = memory[tiles, columns].ravel()
    return data


def gather(data: np.ndarray, layout: HostLayout) -> np.ndarray:
    return layout.gather(data.reshape(layout.shard_count, -1))


def _describe(name: str, layout: HostLayout) -> str:
    return f"'{name}' {layout.dtype}{list(layout.shape)}"


def _as_floats(place: str, array: np.ndarray, dtype: str) -> np.ndarray:
    largest = numbers.F16_MAX if dtype == "f16" else float(np.finfo(np.float32).max)
    values = array.astype(np.result_type(array.dtype, np.float32).newbyteorder("="))
    values[np.isfinite(values) & (values < min(_EXPORTED_MASK, -largest))] = -largest
    if (beyond := values[np.isfinite(values) & (np.abs(values) > largest)]).size:
        advice = "scale it down, or compile with --precision f32" if dtype == "f16" else "scale it down"
        raise IpuError(f"{place} holds {beyond[0]:g}, and {dtype} ends at {largest:g}; {advice}")
    return values


def _as_integers(place: str, array: np.ndarray, dtype: str) -> np.ndarray:
    low, high = {"i1": (0, 1), "u8": (0, 255)}.get(dtype, (-(1 << 31), (1 << 31) - 1))
    values = array.astype(np.float64)
    if (wrong := ~((values >= low) & (values <= high) & (values == np.rint(values)))).any():
        raise IpuError(f"{place} must hold whole numbers from {low} to {high}, but holds {array[wrong][0]}")
    return array.astype(np.int32)


def _convert(name: str, given: ArrayLike, layout: HostLayout) -> np.ndarray:
    place = f"input '{name}'"
    try:
        array = np.asarray(given)
    except ValueError:
        raise IpuError(f"{place} is not a rectangular array") from None
    if array.dtype.kind not in "biuf":
        if not np.can_cast(array.dtype, np.float32):  # The types of ml_dtypes can.
            raise IpuError(f"{place} must hold real numbers, but its type is {array.dtype}")
        array = array.astype(np.float32)
    if array.shape != layout.shape:
        raise IpuError(f"{place} has shape {list(array.shape)}, but the program takes {list(layout.shape)}")
    return (_as_floats if numbers.is_float(layout.dtype) else _as_integers)(place, array, layout.dtype)


def convert_inputs(given: Mapping[str, ArrayLike], layouts: Mapping[str, HostLayout]) -> dict[str, np.ndarray]:
    """The arrays in native byte order, once they are known to be the ones that the program takes."""
    problems = [f"input '{name}' is missing" for name in layouts if name not in given]
    problems += [f"there is no input named '{name}'" for name in given if name not in layouts]
    if problems:
        takes = ", ".join(_describe(name, layout) for name, layout in layouts.items()) or "no inputs"
        raise IpuError(f"{'; '.join(problems)}; the program takes {takes}")
    return {name: _convert(name, given[name], layout) for name, layout in layouts.items()}


def random_inputs(layouts: Mapping[str, HostLayout], seed: int) -> dict[str, np.ndarray]:
    """Normal values that f16 holds exactly. Integers are 0 or 1, which is safe as an index or a mask."""
    random = np.random.default_rng(seed)
    return {
        name: random.standard_normal(layout.shape, np.float32).astype(np.float16).astype(np.float32)
        if numbers.is_float(layout.dtype)
        else random.integers(0, 2, layout.shape).astype(bool if layout.dtype == "i1" else np.int32)
        for name, layout in sorted(layouts.items())
    }
