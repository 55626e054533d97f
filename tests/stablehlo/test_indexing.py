"""Indices in and out of range, against the definitions written as loops."""

import numpy as np
import pytest
from stablehlo_kit import Program, listed, region


def box(starts, sizes):
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_dynamic_slices_clamp_their_starts(tmp_path, seed):
    random, p = np.random.default_rng(seed), Program()
    array, sizes = random.standard_normal((4, 3, 5), np.float32), random.integers(1, 4, 3)
    starts = random.integers(-2, 6, 3, np.int32)
    place = box(np.clip(starts, 0, array.shape - sizes), sizes)
    indices = [(p.argument if random.integers(2) else p.constant)(start) for start in starts]
    x, update, updated = p.argument(array), p.argument(-array[place]), array.copy()
    updated[place] = update.array
    p.check(
        tmp_path,
        p.op(
            f"stablehlo.dynamic_slice {{0}}, {{1}}, {{2}}, {{3}}, sizes = {sizes.tolist()}", [x, *indices], array[place]
        ),
        p.op("stablehlo.dynamic_update_slice {0}, {1}, {2}, {3}, {4}", [x, update, *indices], updated),
    )


class Slices:
    """Random dimension numbers for a gather or a scatter on an operand of rank 3."""

    def __init__(self, random):
        self.shape, axes = (3, 4, 2), random.permutation(3).tolist()
        self.batched = axes[: random.integers(2)]
        self.mapped = axes[1 : random.integers(2, 4)]
        self.sizes = [
            1 if axis in self.batched else int(random.integers(1, size + 1)) for axis, size in enumerate(self.shape)
        ]
        self.dropped = [
            axis for axis in range(3) if axis not in self.batched and self.sizes[axis] == 1 and random.integers(2)
        ]
        self.batch = [*(self.shape[axis] for axis in self.batched), *random.integers(1, 5, random.integers(2)).tolist()]
        self.window = [size for axis, size in enumerate(self.sizes) if axis not in self.batched + self.dropped]
        self.rank = len(self.batch) + len(self.window)
        self.windows = sorted(random.permutation(self.rank)[: len(self.window)].tolist())
        self.vectors = random.integers(-1, 4, (*self.batch, len(self.mapped)), np.int32)
        self.vector = int(random.integers(len(self.batch) + 1))
        self.indices = np.moveaxis(self.vectors, -1, self.vector)

    def numbers(self, names):
        values = self.windows, self.dropped, self.batched, [int(self.vector == 0)] * len(self.batched), self.mapped
        fields = [f"{name} = {value}" for name, value in zip(names.split(), values, strict=True)]
        return f"<{', '.join(fields)}, index_vector_dim = {self.vector}>"

    def starts(self, at):
        starts = dict(zip(self.mapped, self.vectors[at], strict=True)) | dict(zip(self.batched, at, strict=False))
        return np.array([starts.get(axis, 0) for axis in range(3)])

    def interleaved(self, array):
        return np.moveaxis(array, range(len(self.batch), self.rank), self.windows)


@pytest.mark.parametrize("seed", range(30))
def test_gather(tmp_path, seed):
    random, p = np.random.default_rng(seed), Program()
    s, x = Slices(random), random.standard_normal((3, 4, 2), np.float32)
    y = np.zeros(s.batch + s.window, np.float32)
    for at in np.ndindex(*s.batch):
        y[at] = x[box(np.clip(s.starts(at), 0, np.subtract(x.shape, s.sizes)), s.sizes)].reshape(s.window)
    numbers = s.numbers(
        "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
    )
    properties = f"dimension_numbers = #stablehlo.gather{numbers}, slice_sizes = {listed(s.sizes)}"
    operands = [p.argument(x), p.argument(s.indices)]
    p.check(tmp_path, p.op(f'"stablehlo.gather"({{0}}, {{1}}) <{{{properties}}}>', operands, s.interleaved(y)))


@pytest.mark.parametrize("seed", range(30))
def test_scatter(tmp_path, seed, monkeypatch):
    random, p = np.random.default_rng(seed), Program()
    if seed % 2:
        monkeypatch.setattr("ipu_passes.stablehlo.indexing.MAX_MASKED_SUM", 0)
    name, combine = [("add", np.add), ("maximum", np.maximum), ("", lambda a, b: b)][seed % 3]
    s, x = Slices(random), random.standard_normal((3, 4, 2), np.float32)
    y, updates = x.copy(), random.standard_normal(s.batch + s.window, np.float32)
    for at in np.ndindex(*s.batch):
        if ((starts := s.starts(at)) >= 0).all() and (starts + s.sizes <= x.shape).all():
            y[box(starts, s.sizes)] = combine(y[box(starts, s.sizes)], updates[at].reshape(s.sizes))
    names = "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims"
    properties = f"scatter_dimension_numbers = #stablehlo.scatter{s.numbers(names + ' scatter_dims_to_operand_dims')}"
    operands = [p.argument(x), p.argument(s.indices), p.argument(s.interleaved(updates))]
    p.check(tmp_path, p.op(f'"stablehlo.scatter"({{0}}, {{1}}, {{2}}) <{{{properties}}}> {region(name)}', operands, y))
