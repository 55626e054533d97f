"""Runs a batch of kernel calls on the bytes of tile memory."""

import re
from typing import NamedTuple

import numpy as np

from ipu_device.kernels import copy
from ipu_device.kernels.kernel import Call, Kernel, KernelFault, Specialisation
from ipu_device.kernels.registry import declaration
from ipu_target import numbers
from ipu_target.block import Block, Shape
from ipu_target.memory import INTERLEAVED_START, SRAM_END, SRAM_START, element

# Batches of about this many operand bytes keep their f32 arrays in the processor's cache.
BATCH_BYTES = 1 << 18


class Executed(NamedTuple):
    """For each call: its cycles, whether they are estimated, and whether it made a NaN or an infinity."""

    cycles: np.ndarray
    estimated: np.ndarray
    nonfinite: np.ndarray


def _check_addresses(kernel: Kernel, spec: Specialisation, tile: int, addresses: list[int]) -> None:
    rules = kernel.model_rules(spec)
    spans = [(start, start + block.nbytes) for start, block in zip(addresses, spec.operands, strict=True)]
    for index, ((start, end), rule) in enumerate(zip(spans, rules.operands, strict=True)):
        place = f"operand {index} at {start:#x}"
        if start < SRAM_START or end > SRAM_END:
            raise KernelFault(tile, f"bad address: {place} is not inside tile memory")
        if start % rule.alignment:
            raise KernelFault(tile, f"bad address: {place} is not {rule.alignment}-byte aligned")
        if rule.interleaved and start < INTERLEAVED_START:
            raise KernelFault(tile, f"bad address: {place} is not in interleaved memory")
    for a, b in rules.distinct:
        if element(spans[a][0]) <= element(spans[b][1] - 1) and element(spans[b][0]) <= element(spans[a][1] - 1):
            raise KernelFault(tile, f"memory conflict: operands {a} and {b} share a memory element")
    for result, (start, end) in enumerate(spans[: len(spec.results)]):
        for other, (low, high) in enumerate(spans):
            in_place = start == low and (result, other) in rules.in_place
            if other > result and start < high and low < end and not in_place:
                raise KernelFault(tile, f"result {result} at {start:#x} overlaps operand {other} at {low:#x}")


def _corner(extents: Shape) -> tuple[slice, ...]:
    return (slice(None), *map(slice, extents))


def _stored(memory: np.ndarray, tiles: np.ndarray, address: int, block: Block) -> np.ndarray:
    start = address - SRAM_START
    return block.unpack(memory[tiles, start : start + block.nbytes])


def _write(memory: np.ndarray, tiles: np.ndarray, address: int, block: Block, used: Shape, values: np.ndarray) -> None:
    stored = numbers.encode(values, block.dtype, block.scale)
    if stored.shape[1:] != block.extents:
        whole = _stored(memory, tiles, address, block).copy()
        whole[_corner(block.padded(used))] = 0
        whole[_corner(stored.shape[1:])] = stored
        stored = whole
    raw = block.pack(stored)
    memory[tiles, address - SRAM_START : address - SRAM_START + raw.shape[1]] = raw


def _largest(values: np.ndarray) -> np.ndarray:
    """The largest magnitude on each tile, or NaN."""
    if values.dtype == np.float16:  # numpy compares halves slowly, and their bits sort the same way.
        bits = (values.view(np.uint16) & 0x7FFF).reshape(len(values), -1).max(axis=1)
        return bits.view(np.float16).astype(np.float32)
    return np.abs(values).reshape(len(values), -1).max(axis=1)


def _made_nonfinite(call: Call, largest: np.ndarray, dtype: str) -> np.ndarray:
    overflowed = largest >= (65520 if dtype == "f16" else np.inf)
    if overflowed.any():
        # An infinity that came in as an operand or a constant, as in a mask, was not made here.
        overflowed &= not re.search(r"\binf\b", str(call.spec.params))
        for index in range(len(call.inputs)):
            overflowed &= ~np.isinf(_largest(call.unpadded(index)))
    return overflowed | np.isnan(largest)


def _run(spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> np.ndarray:
    """Runs calls that differ only in their origins. Returns which of them made a non-finite value."""
    kernel, count = declaration(spec), len(spec.results)
    *addresses, variant = registers[0, : len(spec.operands) + 1].tolist()
    used, padded = spec.variants[variant], spec.padded(variant)
    inputs = [
        numbers.decode(_stored(memory, tiles, address, block)[_corner(extents)], block.dtype, block.scale)
        for address, block, extents in zip(addresses[count:], spec.inputs, padded[count:], strict=True)
    ]
    call = Call(spec, inputs, used, registers[:, len(addresses) + 1 :])
    try:
        with np.errstate(all="ignore"):
            results = kernel.compute(call)
    except KernelFault as fault:
        raise KernelFault(int(tiles[fault.tile]), fault.message) from None
    nonfinite = np.zeros(len(tiles), bool)
    for index, (block, values) in enumerate(zip(spec.results, results, strict=True)):
        if len(values) != len(tiles) or block.padded(values.shape[1:]) != padded[index]:
            expected = [len(tiles), *padded[index]]
            raise KernelFault(int(tiles[0]), f"result {index} has shape {list(values.shape)}, not {expected}")
        _write(memory, tiles, addresses[index], block, used[index], values)
        if numbers.is_float(block.dtype):
            in_use = values[_corner(used[index])]
            nonfinite |= _made_nonfinite(call, _largest(in_use), block.dtype)
            if block.dtype == "f16" and "cast.f16" in str(spec.params):  # It clips, and a negative value is a mask.
                nonfinite |= (in_use == numbers.F16_MAX).reshape(len(tiles), -1).any(axis=1)
    return nonfinite


def execute(spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> Executed:
    """Runs one call on each of `tiles`, which index the rows of `memory`. `registers` holds m2 to m9."""
    registers = registers.astype(np.int64)
    outcome = Executed(np.zeros(len(tiles), np.int64), np.ones(len(tiles), bool), np.zeros(len(tiles), bool))
    if spec.kernel == copy.Copy.name:
        outcome.cycles[:] = copy.run(spec, memory, tiles, registers)
        return outcome
    kernel = declaration(spec)
    batch = max(1, BATCH_BYTES // sum(block.nbytes for block in spec.operands))
    keys, groups = np.unique(registers[:, : len(spec.operands) + 1], axis=0, return_inverse=True)
    for group, (*addresses, variant) in enumerate(keys.tolist()):
        members = np.flatnonzero(groups.ravel() == group)
        if not 0 <= variant < len(spec.variants):
            raise KernelFault(int(tiles[members[0]]), f"bad operand: there is no variant {variant}")
        _check_addresses(kernel, spec, int(tiles[members[0]]), addresses)
        outcome.cycles[members], outcome.estimated[members] = kernel.released_cost(spec, spec.variants[variant])
        for start in range(0, len(members), batch):
            some = members[start : start + batch]
            outcome.nonfinite[some] = _run(spec, memory, tiles[some], registers[some])
    return outcome
