"""Reductions, running sums and look-ups along row-major rows."""

from dataclasses import replace

from ipu_passes.codegen.kernels.selection import from_the_end
from ipu_passes.codegen.outlines.builder import Place
from ipu_passes.codegen.outlines.digits import Position
from ipu_passes.codegen.outlines.functions import integer_divide
from ipu_passes.codegen.outlines.rows import Row, walk_rows
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.block import Block, row_major
from ipu_target.numbers import is_float, itemsize

NARROW_ROW_BYTES = (8, 16, 24, 32)
"""Setting up a loop along such a row would take longer than copying it."""
_KINDS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def _extreme(k: Outliner, row: Row, kind: str, dtype: str) -> Vector:
    """The tile's maximum and minimum ignore NaN, so a NaN is noted on the side and put back at the end."""
    lanes = row.lanes([1], 8 // itemsize(dtype))
    spoiled = k.variable(k.vector(0, dtype).spread(lanes))

    def term(at: Position) -> Vector:
        x = at.load(1)
        spoiled.value = (x != x if at.valid is None else (x != x) & at.valid).choose(float("nan"), spoiled.value)
        return x

    result = row.reduce(kind, term, dtype, [1], lanes)
    return result + row.combine(spoiled.value.fold("add").to("f32"), "add")


def reduce(k: Outliner) -> None:
    (out, x), kind, factor = k.spec.operands, _KINDS[k.spec.param("function")], float(k.spec.param("factor", "1"))
    for row in k.rows(turns=0.25 * itemsize(x.dtype), width_of=1):
        if kind in ("max", "min") and is_float(x.dtype):
            result = _extreme(k, row, kind, x.dtype)
        else:
            result = row.reduce(kind, lambda at: at.load(1), x.dtype, [1], 8)
        if factor != 1:
            result = result * k.real(factor) if result.is_float else integer_divide(result, k.size(round(1 / factor)))
        with row.once():
            k.store(row.place(0), result.cast(out.dtype))


def _earlier_parts(k: Outliner, row: Row, wide: str) -> Vector:
    """The sum of the totals of the parts that start before this tile's."""
    starts, total = k.table([int(start) for start in k.spec.param("starts").split()]), k.variable(k.vector(0, wide))
    dtype = k.spec.inputs[1].dtype
    with k.loop(k.used[2][-1]) as part:
        term = k.load(row.place(2).plus(part, itemsize(dtype)), dtype).to(wide)
        total.value = total.value + (k.load(starts.plus(part, 4), "i32") < k.origin()).choose(term, 0)
    return total.value


def scan(k: Outliner) -> None:
    out = k.spec.results[0]
    wide = "f32" if is_float(k.spec.inputs[0].dtype) else "i32"
    for row in k.rows():
        total = k.variable(_earlier_parts(k, row, wide) if len(k.spec.inputs) > 1 else k.vector(0, wide))
        for at in row.sweep([0, 1], 2):
            x, sums = at.load(1).to(wide).spread(at.lanes), []
            for lane in range(at.lanes):
                total.value = total.value + x[lane]
                sums.append(total.value)
            at.store(0, k.pack(sums).to(out.dtype))


def gather(k: Outliner) -> None:
    """A row that another tile holds is read from a row of zeros, or if wide from the table's first and masked."""
    out, table, indices = k.spec.operands
    pitch, bits = table.extents[1] * itemsize(table.dtype), "f32" if itemsize(table.dtype) == 4 else table.dtype
    blocks = [
        out,
        replace(table, extents=(1, table.extents[1])),
        Block("i32", (indices.extents[0], 1), row_major(2), (1, 1)),
    ]
    size, (least, most) = k.size(int(k.spec.param("size"))), (k.variable(k.vector(0, "i32")) for _ in range(2))
    is_narrow = pitch in NARROW_ROW_BYTES and out.extents[1] == table.extents[1]
    for row in walk_rows(k, k.places(), blocks, 0, turns=0 if is_narrow else 0.25 * itemsize(out.dtype), sweeps=1):
        index = k.load(row.place(2), "i32")
        wrapped = from_the_end(index, size)
        least.value, most.value = least.value.smaller(index), most.value.larger(index)
        local = wrapped - k.origin()
        held = local.compare("ult", k.size(k.used[1][0]))
        if is_narrow:
            start = held.choose(row.place(1).base + local * pitch, k.table([0] * (pitch // 4)).base)
            for at in range(0, pitch, 8):
                k.store(row.place(0).plus(at), k.load(Place(start, offset=at), "f32", 2))
            continue
        row.start = row.start.moved(1, held.choose(local, 0), pitch)
        for at in row.sweep([0, 1], 8 // itemsize(out.dtype)):
            at.store(0, held.choose(at.load(1, bits), 0))
    for index in (least.value, most.value):  # Checked afterwards, since a branch would keep the loop from `rpt`.
        k.check_index(from_the_end(index, size).compare("ult", size), index, size)
