"""The package's bindings: where the host's tensors lie, and the bytes of the weights."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ipu_dialects import low, target
from ipu_dialects.base import error_at
from ipu_dialects.source import SourceAttr, entries, evaluate
from ipu_dialects.weights import Weights
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.memory import SRAM_END
from ipu_target.package import Binding, shard_slices
from ipu_target.workers import ordered_map

PACKING_THREADS = 2
"""Each holds a whole weight in f32, so more would cost memory."""
Progress = Callable[[Iterable[Any], str], Iterable[Any]]
Bound = low.BindOp | low.CheckpointOp | target.BindOp | target.CheckpointOp


def host_layout(op: Bound) -> HostLayout:
    """The op's layout, checked against its tiles and the room that it has."""
    try:
        layout = HostLayout.from_json(op.layout.data)
    except IpuError as error:
        raise error_at(op, str(error)) from None
    if layout.shard_count != len(op.tiles.array):
        raise error_at(op, f"the layout has {layout.shard_count} slices, but {len(op.tiles.array)} tiles are listed")
    is_low = isinstance(op, low.BindOp | low.CheckpointOp)
    if layout.shard_bytes > (room := low.size_of(op.buffer) if is_low else SRAM_END - op.address.value.data):
        raise error_at(op, f"the layout has slices of {layout.shard_bytes} bytes, but there is room for {room}")
    return layout


def weight_slices(op: low.BindOp | target.BindOp, weights: Weights) -> Any:
    """The bytes that the host writes into each slice of a weight."""
    layout = host_layout(op)
    if not isinstance(op.source, SourceAttr) or op.source.data.shape != layout.shape:
        raise error_at(op, f"expected a #mid.source of shape {list(layout.shape)}")
    if layout.stack:
        return layout.scatter_entries(entries(op.source.data, weights))
    return layout.scatter(evaluate(op.source.data, weights))


def _with_data(ops: list[target.BindOp], weights: Weights, progress: Progress) -> list[tuple[target.BindOp, Any]]:
    """Packing is numpy's work, which runs beside other threads."""

    def data(op: target.BindOp) -> Any:
        return weight_slices(op, weights).reshape(-1) if op.role.data == low.Role.WEIGHT else None

    return list(zip(progress(ops, "packing weights"), ordered_map(data, ops, PACKING_THREADS), strict=True))


def make_bindings(ops: Sequence[target.BindOp], weights: Weights, progress: Progress) -> dict[low.Role, list[Binding]]:
    """The bindings of each role. A tensor that is bound again, or a name that is taken, gets `#2`, `#3` and so on."""
    bindings: dict[low.Role, list[Binding]] = {role: [] for role in low.Role}
    taken: set[str] = set()
    for op, data in _with_data(sorted(ops, key=lambda op: op.role.data == low.Role.WEIGHT), weights, progress):
        layout, tensor = host_layout(op), op.label.data
        name, copies = tensor, 1
        while name in taken:
            name, copies = f"{tensor}#{copies + 1}", copies + 1
        taken.add(name)
        slices = shard_slices(op.tiles.array, op.address.value.data, layout.shard_bytes)
        binding = Binding(name, layout.dtype, list(layout.shape), slices, layout.to_json(), data, tensor=tensor)
        bindings[op.role.data].append(binding)
    return bindings
