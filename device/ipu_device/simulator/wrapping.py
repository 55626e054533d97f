"""Notices integers that leave 32 bits, for the sake of a warning. A tile has no flag for that.

Before a call that makes integers, its arithmetic is repeated in f64 on the operands in use. Results and cycles do not
depend on it.
"""

import numpy as np

from ipu_device import kernels
from ipu_device.kernels import Specialisation
from ipu_device.kernels.expression import Apply, members
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import Call
from ipu_device.kernels.pointwise import evaluate, expression_of
from ipu_target import numbers
from ipu_target.memory import SRAM_END, SRAM_START

_GROWING = ("add", "sub", "mul", "neg", "abs", "cast", "add_partials")


def _growing(spec: Specialisation) -> list[Apply]:
    if spec.kernel != "pointwise":
        return []
    return [each for each in members(expression_of(spec)) if each.dtype == "i32" and each.function in _GROWING]


def _is_outside(values: np.ndarray, tiles: int) -> np.ndarray:
    outside = np.asarray((values < -(2**31)) | (values >= 2**31))
    return np.broadcast_to(outside.any(axis=tuple(range(1, outside.ndim))), tiles)


def _wraps(call: Call) -> np.ndarray:
    tiles, found = len(call.origins), np.zeros(len(call.origins), bool)
    for member in _growing(call.spec):
        arguments = [evaluate(argument, call.inputs).astype(np.float64) for argument in member.arguments]
        found |= _is_outside(np.asarray(FUNCTIONS[member.function].compute(*arguments)), tiles)
    if call.spec.kernel != "pointwise":
        wide = Call(call.spec, [values.astype(np.float64) for values in call.inputs], call.used, call.origins)
        found |= _is_outside(kernels.declaration(call.spec).compute(wide)[0], tiles)
    return found


def will_wrap(spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, arguments: np.ndarray) -> np.ndarray:
    """Which of these calls, which are about to run, make an integer beyond 32 bits. `arguments` has each m2 to m9."""
    found, count = np.zeros(len(tiles), bool), len(spec.operands)
    sums = spec.kernel in ("reduce", "scan") and spec.results[0].dtype == "i32"
    if not (sums or _growing(spec)) or not all(map(FUNCTIONS.__contains__, kernels.kernels()[spec.kernel].needs(spec))):
        return found
    keys, groups = np.unique(arguments[:, : count + 1], axis=0, return_inverse=True)
    for group, (*addresses, variant) in enumerate(keys.tolist()):
        spans = zip(addresses, spec.operands, strict=True)
        if variant >= len(spec.variants) or not all(SRAM_START <= at <= SRAM_END - each.nbytes for at, each in spans):
            continue  # The call itself will fault.
        some, used, inputs = groups.ravel() == group, spec.variants[variant], []
        for address, block, extents in list(zip(addresses, spec.operands, used, strict=True))[len(spec.results) :]:
            stored = block.unpack(memory[tiles[some], address - SRAM_START : address - SRAM_START + block.nbytes])
            inputs.append(numbers.decode(stored[(slice(None), *map(slice, extents))], block.dtype, block.scale))
        with np.errstate(all="ignore"):
            found[some] = _wraps(Call(spec, inputs, used, arguments[some, count + 1 :].astype(np.int64)))
    return found
