"""Writing rows at run-time indices, and picking the largest elements."""

import math

from ipu_device.kernels.selection import LOWEST
from ipu_passes.codegen.kernels.decoding import at, up_to
from ipu_passes.codegen.outlines.builder import Place
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.numbers import itemsize


def from_the_end(index: Vector, size: Vector) -> Vector:
    """A negative index counts back from `size`."""
    return index + (index >> 31 & size)


def scatter(k: Outliner) -> None:
    """A worker has the same columns of every row, so the last of equal indices wins."""
    table, size = k.spec.results[0], k.size(int(k.spec.param("size")))
    with k.loop(k.used[2][0]) as row:
        index = k.load(at(k, 2, row), "i32")
        wrapped = from_the_end(index, size)
        k.check_index(wrapped.compare("ult", size), index, size)
        local = wrapped - k.origin()
        held = up_to(k, 1, local.compare("ult", k.size(k.used[0][0])).to("i32"))
        with k.loop(held), k.loop(table.padded(k.used[0])[1] * itemsize(table.dtype) // 8, shared=True) as word:
            k.store(at(k, 0, local).plus(word, 8), k.load(at(k, 3, row).plus(word, 8), "f32", 2))


def _largest(k: Outliner, start: Place, stride: int, count: int, floor: float) -> tuple[Vector, Vector]:
    """The largest of some values and the number of the first that has it, or else `floor` and 0."""
    best, which = k.variable(k.vector(floor, "f32")), k.variable(k.vector(0, "i32"))
    with k.loop(count) as index:
        value = k.load(start.plus(index, stride), "f32")
        which.value = (value > best.value).choose(index, which.value)
        best.value = best.value.larger(value)
    return best.value, which.value


def pick(k: Outliner) -> None:
    """One worker takes the largest head of the lists, K times. Each pick waits for the one before."""
    values, is_first = len(k.spec.results), len(k.spec.inputs) == 1
    lists, length = k.used[values]
    floor, count = LOWEST if is_first else -math.inf, k.spec.results[0].extents[1]

    def index_of(which: Vector, place: Vector | int) -> Vector:
        return k.origin() + which if is_first else k.load(at(k, values + 1, which, place), "i32")

    with k.loop(1, shared=True):
        if count == 1:
            best, which = _largest(k, k.operand(values), 4 * k.spec.inputs[0].extents[1], lists, floor)
            k.store(k.operand(0), best)
            k.store(k.operand(1), index_of(which, 0))
            return
        with k.loop(lists) as each:
            k.store(at(k, 2, 0, each, 0), k.load(at(k, values, each), "f32").larger(floor))
            k.store(at(k, 2, 0, each, 1), k.vector(0, "i32"))
        with k.loop(count) as rank:
            best, which = _largest(k, k.operand(2), 8, lists, -math.inf)
            place, last = k.load(at(k, 2, 0, which, 1), "i32"), k.size(length - 1)
            following = (place + 1).smaller(last)
            k.store(at(k, 0, 0, rank), best)
            k.store(at(k, 1, 0, rank), index_of(which, place))
            head = (place < last).choose(k.load(at(k, values, which, following), "f32"), -math.inf)
            k.store(at(k, 2, 0, which, 0), head)
            k.store(at(k, 2, 0, which, 1), following)
