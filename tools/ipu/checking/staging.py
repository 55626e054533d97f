"""Runs a kernel on shards held outside any tile, for the executors of mid and low."""

from collections.abc import Sequence

import numpy as np

from ipu_device import kernels
from ipu_passes.memory.allocator import Request, allocate
from ipu_target.errors import IpuError
from ipu_target.memory import INTERLEAVED_START, SRAM_BYTES, SRAM_END, SRAM_START

POISON = 0xFF
"""As f16 or f32, bytes that nothing wrote read as NaN."""
GUARD_BYTES = 32
BATCH_TILES = 64


def _addresses(spec: kernels.Specialisation, owners: Sequence[int]) -> list[int]:
    """Addresses at which one call's operands, alone in memory, keep its kernel's rules."""
    rules = kernels.declaration(spec).rules(spec)
    requests = [Request(8, 0, 0, 0, [(SRAM_START + GUARD_BYTES, SRAM_END)]) for _ in owners]
    for owner, block, rule in zip(owners, spec.operands, rules.operands, strict=True):
        request = requests[owner]
        request.size = max(request.size, block.nbytes + rule.over_read + 2 * GUARD_BYTES)
        request.alignment = max(request.alignment, rule.alignment)
        if rule.interleaved:
            request.allowed, request.from_top = [(INTERLEAVED_START, SRAM_END)], True
    for pair in rules.distinct:
        for a, b in (pair, pair[::-1]):
            requests[owners[a]].apart.add(owners[b])
    allocation = allocate(requests, np.ones((1, 1), bool))
    if allocation.failed is not None:
        raise IpuError("the operands of this call do not fit in a tile's memory together")
    return [int(allocation.addresses[owner]) for owner in owners]


def run_staged(spec: kernels.Specialisation, shards: Sequence[np.ndarray], scalars: np.ndarray) -> None:
    """Makes one call for each row of `scalars`, and writes the results into the first of `shards`.

    `shards` has each operand's bytes, with a row for each call; an operand used in place is the same array twice.
    A KernelFault's tile is a row. Guard bytes around every operand must come through unchanged.
    """
    addresses = _addresses(spec, [[other is shard for other in shards].index(True) for shard in shards])
    spans = [(at - SRAM_START, at - SRAM_START + b.nbytes) for at, b in zip(addresses, spec.operands, strict=True)]
    guards = np.concatenate([np.r_[start - GUARD_BYTES : start, end : end + GUARD_BYTES] for start, end in spans])
    memory = np.zeros((min(len(scalars), BATCH_TILES), SRAM_BYTES), np.uint8)
    for first in range(0, len(scalars), BATCH_TILES):
        rows, count = slice(first, first + BATCH_TILES), len(scalars[first : first + BATCH_TILES])
        registers = np.zeros((count, 8), np.int64)
        registers[:, : len(addresses) + scalars.shape[1]] = np.hstack([np.tile(addresses, (count, 1)), scalars[rows]])
        memory[:, guards] = POISON
        for shard, (start, end) in zip(shards, spans, strict=True):
            memory[:count, start:end] = shard[rows, : end - start]
        before = memory[:, guards]
        try:
            kernels.execute(spec, memory, np.arange(count), registers & 0xFFFFFFFF)
        except kernels.KernelFault as fault:
            raise kernels.KernelFault(first + fault.tile, fault.message) from None
        if (trampled := (memory[:, guards] != before).any(axis=1)).any():
            raise kernels.KernelFault(first + int(trampled.argmax()), "the kernel wrote outside its operands")
        for shard, (start, end) in zip(shards[: len(spec.results)], spans, strict=False):
            shard[rows, : end - start] = memory[:count, start:end]
