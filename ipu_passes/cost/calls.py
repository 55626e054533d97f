"""A kernel applied to distributed tensors: its specialisation, its price and its fusion with a producer."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ipu_device.kernels import Cost, Kernel, Specialisation, kernel_named
from ipu_device.kernels.fused import Fused, fused_params
from ipu_device.kernels.kernel import MAX_ARGUMENTS, Extents, Params, as_params
from ipu_dialects import mid
from ipu_dialects.base import error_at, located
from ipu_dialects.layout import Layout
from ipu_passes.codegen import cycles_of, is_generated
from ipu_passes.cost.shards import mismatch
from ipu_target.errors import IpuError
from ipu_target.runs import distinct


def _with_stack(layout: Layout, sizes: Iterable[int]) -> tuple[int, ...]:
    return (layout.stack, *sizes) if layout.stack else tuple(sizes)


def _largest_shard(layout: Layout) -> tuple[int, ...]:
    sizes = (int(np.diff(layout.bounds(axis)).max()) for axis in range(layout.rank))
    return _with_stack(layout, sizes)


def _distinct_columns(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct column first stands, in sorted order, and the place of every column among those."""
    keys = np.zeros(table.shape[1], np.int64)
    for row in table:
        keys = distinct(keys).searchsorted(keys) * len(kinds := distinct(row)) + kinds.searchsorted(row)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True)
class KernelCall:
    """A kernel, its params, and the layouts of its results and inputs."""

    kernel: str
    params: Params
    results: tuple[Layout, ...]
    inputs: tuple[Layout, ...]

    @property
    def declaration(self) -> Kernel:
        return kernel_named(self.kernel)

    def _spec(self, variants: tuple[Extents, ...]) -> Specialisation:
        results, inputs = (tuple(layout.whole_block for layout in side) for side in (self.results, self.inputs))
        return Specialisation(self.kernel, results, inputs, self.params, variants)

    @cached_property
    def largest(self) -> Specialisation:
        """The specialisation with one variant: that of a tile with the largest shard of everything."""
        return self._spec((tuple(map(_largest_shard, self.results + self.inputs)),))

    @property
    def argument_count(self) -> int:
        return len(self.results) + len(self.inputs) + 1 + len(self.declaration.origins(self.largest))

    def check(self) -> None:
        try:
            self.declaration.check(self.largest)
        except ValueError as error:
            raise IpuError(f"the kernel '{self.kernel}' {error}") from None
        if self.argument_count > MAX_ARGUMENTS:
            raise IpuError(
                f"the kernel '{self.kernel}' needs {self.argument_count} registers; a call has {MAX_ARGUMENTS}"
            )

    def on_tiles(self) -> tuple[Specialisation, np.ndarray]:
        """The specialisation, and for each tile a row of the tile and its scalar arguments."""
        layouts, tiles = self.results + self.inputs, np.sort(self.results[0].tiles)
        spans = [
            [
                np.array(layout.bounds(axis))[np.add.outer([0, 1], layout.part_on(tiles, axis))]
                for axis in range(layout.rank)
            ]
            for layout in layouts
        ]
        sizes = np.array([end - start for operand in spans for start, end in operand]).reshape(-1, len(tiles))
        first, variant = _distinct_columns(sizes)
        variants = []
        for column in sizes[:, first].T.tolist():
            taken = iter(column)
            variants.append(tuple(_with_stack(x, itertools.islice(taken, x.rank)) for x in layouts))
        spec = self._spec(tuple(variants))
        origins = [spans[operand][axis][0] for operand, axis in self.declaration.origins(spec)]
        return spec, np.stack([tiles, variant, *origins], axis=1)


def call_of(op: mid.ComputeOp) -> KernelCall:
    results, inputs = (tuple(map(mid.layout_of, side)) for side in (op.results, op.operands))
    call = KernelCall(op.kernel.data, op.param_values, results, inputs)
    try:
        call.check()
    except IpuError as error:
        raise located(op, error) from None
    if reason := mismatch(call.declaration, results, inputs):
        raise error_at(op, f"the shards of this '{call.kernel}' do not correspond: {reason}")
    return call


@lru_cache(maxsize=1 << 14)
def price_call(call: KernelCall) -> tuple[Cost, int]:
    """The cycles on the busiest tile, and the bytes of code that the call adds."""
    call.check()
    spec, kernel = call.largest, call.declaration
    if not isinstance(cost := cycles_of(spec, spec.variants[0]), Cost):
        raise IpuError(f"{type(kernel).__name__}.cost must return a Cost, not {type(cost).__name__}")
    return cost, kernel.stub_bytes(spec) + 4 * call.argument_count + 8


@lru_cache(maxsize=1 << 12)
def fuse_calls(call: KernelCall, operand: int, producer: KernelCall) -> KernelCall | None:
    """One call that also does the work of the producer of an input, if the registers suffice.

    The kernel may absorb the producer by itself. Otherwise, if one is pointwise, it goes into the other's outline.
    """
    if len(producer.results) > 1:
        return None
    kernel, params = call.kernel, call.declaration.absorb(call.largest, operand, producer.largest)
    if params is None:
        kernel, params = Fused.name, fused_params(call.largest, operand, producer.largest)
    if params is None:
        return None
    inputs = (*call.inputs[:operand], *producer.inputs, *call.inputs[operand + 1 :])
    fused = KernelCall(kernel, as_params(params), call.results, inputs)
    fits = fused.argument_count <= MAX_ARGUMENTS and (kernel != Fused.name or is_generated(fused.largest))
    return fused if fits else None
