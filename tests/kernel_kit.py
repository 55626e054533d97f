"""Runs one kernel's real code on a tile, with poisoned padding, guard bytes and the race check."""

from dataclasses import dataclass

import numpy as np

from ipu_device.kernels import Call, Specialisation, declaration
from ipu_device.kernels.kernel import as_params
from ipu_device.simulator.tile import Tile
from ipu_passes.codegen import body_of, cycles_of
from ipu_target import isa, numbers
from ipu_target.block import Block, row_major
from ipu_target.memory import INTERLEAVED_START

GUARD = 0xA5


def block(dtype, used, order=None, grains=None, spare=None, scale=0):
    """Storage for `used` elements, and for `spare` more grains along each axis that a larger shard would use."""
    order = order or row_major(len(used))
    grains = grains or [max(unit for owner, unit in order if owner == axis) for axis in range(len(used))]
    sizes = zip(used, grains, spare or [0] * len(used), strict=True)
    extents = tuple(numbers.round_up(n, grain) + more * grain for n, grain, more in sizes)
    return Block(dtype, extents, tuple(order), tuple(grains), scale)


def specialise(kernel, results, inputs, used, **params):
    """The tile runs the second variant, so a stub that ignored the variant would be found out."""
    whole = tuple(each.extents for each in (*results, *inputs))
    spec = Specialisation(kernel, tuple(results), tuple(inputs), as_params(params), (whole, tuple(map(tuple, used))))
    declaration(spec).check(spec)
    return spec


@dataclass
class Ran:
    results: list
    padded: list
    cycles: int
    law: int
    flags: list


def corner(shape):
    return tuple(map(slice, shape))


def stored(block, values):
    whole = np.full(block.nbytes, 0xFF, np.uint8)[None]
    elements = block.unpack(whole).copy()
    elements[(0, *corner(np.shape(values)))] = numbers.encode(np.asarray(values), block.dtype, block.scale)
    raw = block.pack(elements)
    whole[:, : raw.shape[1]] = raw
    return whole[0]


def load(spec):
    objects = [isa.assemble(unit.source, unit.name) for unit in body_of(spec)]
    return Tile(isa.link(objects, [spec.symbol], text=0x4C100, data=0x58000), races=True)


def run(spec, arrays, origins=(), in_place=False):
    tile, rules, used = load(spec), declaration(spec).rules(spec), spec.variants[-1]
    addresses, free = [], {False: 0x5C000, True: INTERLEAVED_START}
    for each, rule in zip(spec.operands, rules.operands, strict=True):
        is_apart = any(len(addresses) == max(pair) for pair in rules.distinct)
        start = numbers.round_up(free[rule.interleaved] + 64, 0x8000 if is_apart else 32) + rule.alignment % 32
        addresses.append(start)
        free[rule.interleaved] = start + each.nbytes + rule.over_read
    for result, operand in rules.in_place[:1] if in_place else ():
        addresses[result] = addresses[operand]
    for start, end in ((0x5C000, free[False]), (INTERLEAVED_START, free[True])):
        tile.write(start, np.full(end + 64 - start, GUARD, np.uint8))
    for address, each, values in zip(addresses[len(spec.results) :], spec.inputs, arrays, strict=True):
        tile.write(address, stored(each, values))
    before = tile.read(0x5C000, np.uint8, 0xE0000 - 0x5C000)
    arguments = [*addresses, len(spec.variants) - 1, *origins]
    call = tile.call(spec.symbol, **{f"m{2 + index}": value for index, value in enumerate(arguments)})
    after, padded = tile.read(0x5C000, np.uint8, len(before)), []
    for address, each, extents in zip(addresses, spec.results, used, strict=False):
        raw = slice(address - 0x5C000, address - 0x5C000 + each.nbytes)
        values = numbers.decode(each.unpack(after[raw][None].copy()), each.dtype, each.scale)[0]
        padded.append(values[corner(each.padded(extents))])
        after[raw] = before[raw]
    assert np.array_equal(before, after), "the kernel wrote outside its results"
    law = cycles_of(spec, used)
    assert not law.estimated
    results = [values[corner(extents)] for values, extents in zip(padded, used, strict=False)]
    return Ran(results, padded, call.cycles, law.cycles, call.flags)


def assert_law(ran):
    assert abs(ran.cycles - ran.law) <= 12 + 0.01 * ran.cycles, (ran.cycles, ran.law)


def model(spec, arrays, origins=()):
    """What the kernel's numpy numerics give, which stand in for the code in the executors of mid and low."""
    used = spec.variants[-1]
    inputs = [
        numbers.decode(each.unpack(stored(each, values)[None]), each.dtype, each.scale)[(slice(None), *corner(padded))]
        for each, values, padded in zip(spec.inputs, arrays, spec.padded(-1)[len(spec.results) :], strict=True)
    ]
    with np.errstate(all="ignore"):
        results = declaration(spec).compute(Call(spec, inputs, used, np.array([origins], np.int64)))
    return [np.asarray(values[0])[corner(extents)] for values, extents in zip(results, used, strict=False)]
