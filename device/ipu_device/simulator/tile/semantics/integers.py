"""Integer and bit operations, and permutations of lanes, in either register file."""

import operator
from collections.abc import Callable
from typing import Any

from ipu_device.simulator.tile.native import I1, I8, I16, I32, Value, constant, join, select
from ipu_device.simulator.tile.semantics.step import Step, defines


def _leading_zeros(x: Value) -> Value:
    return x.intrinsic("ctlz", constant(I1, 0))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": lambda x, y: select(x.below_signed(y), x, y),
    "max": lambda x, y: select(x.below_signed(y), y, x),
    "abs": lambda x: select(x.below_signed(0), 0 - x, x),
    "cmpeq": operator.eq,
    "cmpne": operator.ne,
    "cmpslt": Value.below_signed,
    "cmpult": operator.lt,
    "shl": lambda x, y: x << (y & 31),
    "shr": lambda x, y: x >> (y & 31),
    "shrs": lambda x, y: x.shift_signed(y & 31),
    "and": operator.and_,
    "andc": lambda x, y: x & ~y,
    "or": operator.or_,
    "xor": operator.xor,
    "xnor": lambda x, y: ~(x ^ y),
    "not": operator.invert,
    "setzi": lambda x: x,
    "atom": lambda x: x,
    "clz": _leading_zeros,
    "cms": lambda x: _leading_zeros(x ^ x.shift_signed(31)) - 1,
    "popc": lambda x: x.intrinsic("ctpop"),
    "bitrev8": lambda x: x.intrinsic("bitreverse").intrinsic("bswap"),
}

# The lanes of the result, numbered through the first source and on through the second.
_PERMUTATIONS = {
    "sort4x32lo": (I32, [0, 2]),
    "sort4x32hi": (I32, [1, 3]),
    "roll32": (I32, [1, 2]),
    "sort4x16lo": (I16, [0, 2]),
    "sort4x16hi": (I16, [1, 3]),
    "roll16": (I16, [1, 2]),
    "sort8x8lo": (I8, [0, 2, 4, 6]),
    "sort8x8hi": (I8, [1, 3, 5, 7]),
    "shuf8x8lo": (I8, [0, 4, 1, 5]),
    "shuf8x8hi": (I8, [2, 6, 3, 7]),
    "roll8l": (I8, [3, 4, 5, 6]),
    "roll8r": (I8, [1, 2, 3, 4]),
    "sort8": (I8, [0, 2, 1, 3]),
    "swap8": (I8, [1, 0, 3, 2]),
}


@defines(f"({'|'.join(_OPERATIONS)})(?:64)?")
def _operate(step: Step, name: str) -> None:
    step["dst"] = _OPERATIONS[name](*step.sources())


@defines(f"({'|'.join(_PERMUTATIONS)})")
def _permute(step: Step, name: str) -> None:
    (lane, order), sources = _PERMUTATIONS[name], step.sources()
    step["dst"] = join(sources[0].lanes(lane), sources[-1].lanes(lane), order)


@defines("movz")
def _move_if_not_zero(step: Step) -> None:
    step["dst"] = select(step["src0"] != 0, step["src1"], step["dst"])
