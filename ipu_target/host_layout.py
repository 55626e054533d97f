"""How the host lays a logical tensor into the slices of a binding, and reads it back."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ipu_target import numbers
from ipu_target.block import Block, Shape, integers
from ipu_target.errors import IpuError
from ipu_target.view import View

VERSION = 1
MAX_SHARDS = 1 << 16


@dataclass(frozen=True)
class HostLayout:
    """Slices run through the parts of each axis in row-major order, then shares, then replicas."""

    view: View
    """A permutation from the logical tensor to the one that is cut."""
    block: Block
    bounds: tuple[Shape, ...]
    """For each axis, where every part starts, and the axis's size."""
    replicas: int = 1
    shares: Shape = ()
    """Byte offsets that cut each block over several tiles, with its size last. Empty if blocks stay whole."""
    stack: int = 0
    """If not 0, the tensor has a first axis of this size, and a slice holds its piece of each entry in turn."""

    @property
    def shape(self) -> Shape:
        return (self.stack, *self.view.source) if self.stack else self.view.source

    @property
    def dtype(self) -> str:
        return self.block.dtype

    @property
    def scale(self) -> int:
        return self.block.scale

    @property
    def _shares(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(self.shares or (0, self.block.nbytes)))

    @property
    def shard_bytes(self) -> int:
        return max(end - start for start, end in self._shares) * max(self.stack, 1)

    @property
    def shard_count(self) -> int:
        return math.prod(len(bounds) - 1 for bounds in self.bounds) * len(self._shares) * self.replicas

    def _parts(self) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
        """Each part's place in the tensor and in its block."""
        for spans in itertools.product(*map(itertools.pairwise, self.bounds)):
            yield tuple(slice(*span) for span in spans), tuple(slice(end - start) for start, end in spans)

    def scatter(self, array: np.ndarray) -> np.ndarray:
        """The bytes of every slice, `[shard_count, shard_bytes]`, with zeros for padding."""
        if self.stack:
            return self.scatter_entries(array)
        stored = self.view.apply(numbers.encode(array, self.dtype, self.scale))
        parts = list(self._parts())
        blocks = np.zeros((len(parts), *self.block.extents), stored.dtype)
        for index, (outer, inner) in enumerate(parts):
            blocks[(index, *inner)] = stored[outer]
        raw = self.block.pack(blocks)
        slices = np.zeros((len(parts), len(self._shares), self.replicas, self.shard_bytes), np.uint8)
        for index, (start, end) in enumerate(self._shares):
            share = raw[:, None, start:end]
            slices[:, index, :, : share.shape[-1]] = share
        return slices.reshape(-1, self.shard_bytes)

    def scatter_entries(self, entries: Iterable[np.ndarray]) -> np.ndarray:
        """The same for a stack, whose entries need not all exist at once."""
        one = replace(self, stack=0)
        slices = np.empty((self.shard_count, self.stack, one.shard_bytes), np.uint8)
        for index, entry in zip(range(self.stack), entries, strict=True):
            slices[:, index] = one.scatter(entry)
        return slices.reshape(-1, self.shard_bytes)

    def gather(self, slices: np.ndarray) -> np.ndarray:
        """The logical tensor, read from the first replica. f8 comes back as f32, and i1 as bool."""
        if self.stack:
            return np.stack([replace(self, stack=0).gather(entry) for entry in np.split(slices, self.stack, axis=1)])
        first = slices.reshape(-1, len(self._shares), self.replicas, self.shard_bytes)[:, :, 0]
        raw = np.concatenate([first[:, i, : end - start] for i, (start, end) in enumerate(self._shares)], axis=1)
        blocks = self.block.unpack(raw)
        stored = np.empty(self.view.shape, blocks.dtype)
        for index, (outer, inner) in enumerate(self._parts()):
            stored[outer] = blocks[(index, *inner)]
        logical = self.view.inverse().apply(stored).copy()
        if self.dtype == "f8":
            return numbers.decode_f8(logical, self.scale)
        return logical.astype(bool) if self.dtype == "i1" else logical

    def slice_of(self, element: Shape) -> int:
        """The first slice of the block that holds a logical element."""
        marked = np.zeros(self.view.source, bool)
        marked[element[bool(self.stack) :]] = True
        place = np.unravel_index(self.view.apply(marked).argmax(), self.view.shape)
        part = 0
        for bounds, coordinate in zip(self.bounds, place, strict=True):
            part = part * (len(bounds) - 1) + int(np.searchsorted(bounds, coordinate, "right")) - 1
        return part * len(self._shares) * self.replicas

    def to_json(self) -> str:
        fields = [self.view.to_data(), self.block.to_data(), self.bounds, self.replicas, self.shares, self.stack]
        return json.dumps([VERSION, *fields], separators=(",", ":"))

    def _check(self) -> None:
        if not self.view.is_permutation or not len(self.bounds) == self.block.rank == len(self.view.shape):
            raise ValueError("its view does not match its block")
        cuts = list(zip(self.bounds, self.view.shape, self.block.extents, strict=True))
        for bounds, size, extent in cuts + [(self.shares, self.block.nbytes, self.block.nbytes)] * bool(self.shares):
            steps = [end - start for start, end in itertools.pairwise(bounds)]
            if not steps or (bounds[0], bounds[-1]) != (0, size) or not 0 < min(steps) <= max(steps) <= extent:
                raise ValueError("its parts do not tile the tensor")
        if not 0 < self.shard_count <= MAX_SHARDS or self.stack < 0:
            raise ValueError(f"it has {self.shard_count} shards")

    @staticmethod
    def from_json(text: str) -> "HostLayout":
        try:
            version, *fields = json.loads(text)
            if version != VERSION:
                raise ValueError(f"it has version {version}, and this release reads version {VERSION}")
            view, block, bounds, replicas, shares, stack = fields
            replicas, stack = integers([replicas, stack])
            cuts = tuple(map(integers, bounds))
            layout = HostLayout(View.from_data(view), Block.from_data(block), cuts, replicas, integers(shares), stack)
            layout._check()
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise IpuError(f"bad tensor layout record: {error}") from None
        return layout
