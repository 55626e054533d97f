"""The records that specialise the GEMM's assembly for a call site, and the cycles that its loops take."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ipu_device.assembly import source
from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.kernel import Extents, Specialisation
from ipu_target.block import PANEL_COLUMNS, Block, panel_depth
from ipu_target.numbers import ceil_div, itemsize
from ipu_target.topology import WORKERS

ROW_BYTES, WEIGHT_BYTES = 32, 512
"""Of one panel."""
RECORD_BYTES = 40
MAX_STRIDE = 511
"""In 8-byte words: a packed pointer's stride has 10 bits."""
MAX_ROWS = WORKERS * (MAX_STRIDE + 1) // 4
"""A worker steps back over its rows in one stride, so taller products are cut into bands."""
MIN_SHARE = 3
"""The rows that the pipelined f16 and f8 loop needs."""
_INSTRUCTIONS = {"f16": "f16v4hihov4amp", "f8": "f8v8hihov4amp"}


class Product(NamedTuple):
    """What one record describes: equally spaced matrices, of which `rows` of the `height` stored rows are used."""

    dtype: str
    matrices: int
    rows: int
    height: int
    panels: int
    groups: int
    adds: bool = False
    """Whether it is added to what the result holds."""

    @property
    def shares(self) -> list[int]:
        """Each worker's rows. With few rows, some workers have none."""
        few = self.dtype != "f32" and self.rows > WORKERS
        workers = min(self.rows // MIN_SHARE, WORKERS) if few else WORKERS
        return [(self.rows - worker - 1) // workers + 1 if worker < workers else 0 for worker in range(WORKERS)]

    @property
    def loop(self) -> str:
        """`near` and `far` say whether a stride reaches the left operand's next panel."""
        if self.dtype == "f32":
            return "wide"
        if self.rows <= WORKERS:
            return "row"
        return "near" if 4 * (self.height - min(filter(None, self.shares))) < MAX_STRIDE else "far"


class Piece(NamedTuple):
    """A product, and the bytes before it in the result, the left operand and the weights."""

    product: Product
    offsets: tuple[int, ...]


def _matrices(spec: Specialisation) -> tuple[Block, Block, Block]:
    """The result and the two factors. A running total comes between them, and is the result's own buffer."""
    return spec.results[0], spec.inputs[-2], spec.inputs[-1]


def _batch_strides(block: Block) -> list[int]:
    """An operand with one matrix along an axis is repeated along it."""
    size, axes = itemsize(block.dtype), range(block.rank - 2)
    return [size * math.prod(block.extents[axis + 1 :]) if block.extents[axis] > 1 else 0 for axis in axes]


def _matrix_steps(spec: Specialisation) -> list[int]:
    """For each operand, the stride of the innermost batch axis that the result has."""
    strides = zip(*map(_batch_strides, _matrices(spec)), strict=True)
    return next((list(steps) for steps in reversed(list(strides)) if steps[0]), [0, 0, 0])


def pieces_of(spec: Specialisation, used: Extents) -> list[Piece]:
    """One piece, unless the product is very tall or its matrices are not equally spaced."""
    result, left, _ = _matrices(spec)
    *batch, rows, columns = result.padded(used[0])
    panels = left.padded(used[-2])[-1] // panel_depth(left.dtype)
    axes = [axis for axis in zip(batch, *map(_batch_strides, _matrices(spec)), strict=True) if axis[0] > 1]
    matrices, steps = 1, _matrix_steps(spec)
    while axes and list(axes[-1][1:]) == [matrices * step for step in steps]:
        matrices *= axes.pop()[0]
    band = WORKERS * ceil_div(rows, WORKERS * ceil_div(rows, MAX_ROWS))
    pieces = []
    for *index, first in itertools.product(*(range(axis[0]) for axis in axes), range(0, rows, band)):
        offsets = [sum(i * axis[operand] for i, axis in zip(index, axes, strict=True)) for operand in (1, 2, 3)]
        offsets[0] += first * PANEL_COLUMNS * itemsize(result.dtype)
        offsets[1] += first * ROW_BYTES
        shape = min(band, rows - first), left.extents[-2], panels, columns // PANEL_COLUMNS
        pieces.append(Piece(Product(left.dtype, matrices, *shape, adds=len(spec.inputs) > 2), tuple(offsets)))
    return pieces


def _entries(product: Product) -> list[str]:
    """Where the workers enter the first, a middle and the last panel of a column group."""
    loop = product.loop
    if loop == "wide":
        names = ["first", "later", "later"]
    else:
        tail = "_row" if loop == "row" else ""
        names = [f"first_{loop}", f"middle_{loop}", f"last{tail}"] if product.panels > 1 else [f"only{tail}"] * 3
    names[0] = "add_" * product.adds + names[0]
    return [f"gemm_{product.dtype}_{name} + {8 if all(product.shares) else 0}" for name in names]


def _shares_unit(product: Product) -> Unit:
    name, loop = f"gemm_shares_{product.loop}_{product.rows}_of_{product.height}", product.loop
    lines = [".section .rodata", ".p2align 2", f".globl {name}", f"{name}:"]
    first, group_step = 0, product.height * ROW_BYTES * (2 if loop == "wide" else 1)
    for rows in product.shares:
        trips, strides, jump = rows - 1, 0, product.height * ROW_BYTES
        if rows and loop in ("near", "far"):
            trips, jump = rows - MIN_SHARE, jump - rows * ROW_BYTES
            strides = (1 - 4 * rows) % 1024 | (jump // 8 + 1) % 1024 << 10 | 5 << 20
        lines.append(f".short {first * ROW_BYTES}, {trips}; .word {strides:#x}, {jump}, {group_step}")
        first += rows
    return Unit(name, "\n".join(lines) + "\n")


def _record(spec: Specialisation, product: Product) -> list[str]:
    group_step = spec.inputs[-1].extents[-2] // panel_depth(product.dtype) * WEIGHT_BYTES
    result_step, left_step, weight_step = _matrix_steps(spec)
    counts = max(product.panels - 2, 0), int(product.panels > 1), product.groups - 1, product.matrices - 1
    return [
        f".word {', '.join(_entries(product))}, {_shares_unit(product).name}",
        f".word {group_step}, {weight_step - product.groups * group_step}, {left_step}, {result_step}",
        f".short {', '.join(map(str, counts))}",
    ]


def _entry_unit(spec: Specialisation, variants: list[list[Piece]]) -> Unit:
    *total, left, right = spec.inputs
    family, memory = "wide" if left.dtype == "f32" else "narrow", "interleaved" if right.interleaved else "standard"
    routine, whole = f"gemm_{family}_{memory}", all(len(pieces) == 1 for pieces in variants)
    code = ["mov $m3, $m4", "mov $m4, $m5"] * len(total)
    code += [f"mul $m5, $m{5 + len(total)}, {RECORD_BYTES if whole else 4}", "setzi $m6, records"]
    if left.dtype == "f8":
        code = ["setzi $m0, 3", f"setzi $m1, {(left.scale + right.scale) % 64}", *code]
        code += ["put $FP_INFMT, $m0", "put $FP_ISCL, $m1"]
    if whole:
        code.append(f"bri {routine}")
        data = [line for (piece,) in variants for line in _record(spec, piece.product)]
    else:
        code += [f"setzi $m7, {routine}", "bri gemm_pieces"]
        products = list(dict.fromkeys(piece.product for pieces in variants for piece in pieces))
        data = [f".word pieces{number}" for number in range(len(variants))]
        data += [line for product in products for line in _record(spec, product)]
        for number, pieces in enumerate(variants):
            data.append(f"pieces{number}:")
            for product, offsets in pieces:
                record = 4 * len(variants) + RECORD_BYTES * products.index(product)
                data.append(f".word {', '.join(map(str, (record, *offsets)))}")
            data.append(".word 0, 0, 0, 0")
    head = [".supervisor", ".p2align 2", f".globl {spec.symbol}", f"{spec.symbol}:"]
    return Unit(spec.symbol, "\n".join([*head, *code, ".section .rodata", ".p2align 2", "records:", *data]) + "\n")


def shared_units(dtype: str) -> Body:
    """The supervisor's and the workers' loops. The linker drops those that nothing calls."""
    if dtype == "f32":
        loops = source("gemm_wide")
    else:
        loops = f"{source('gemm_narrow')}\nPANELS gemm_{dtype}, {_INSTRUCTIONS[dtype]}\n"
    return Unit("gemm", source("gemm")), Unit(f"gemm_{dtype}", loops)


@lru_cache(maxsize=1024)
def gemm_body(spec: Specialisation) -> Body:
    dtype, variants = spec.inputs[-1].dtype, [pieces_of(spec, used) for used in spec.variants]
    shares = dict.fromkeys(_shares_unit(piece.product) for pieces in variants for piece in pieces)
    return *shared_units(dtype), *shares, _entry_unit(spec, variants)


# A worker's issue groups for each row, and then beyond those in the first, a middle, the last and an only panel.
_GROUPS = {
    "far": (4, 6, 3, 8, 11),
    "near": (4, 5, 2, 8, 11),
    "row": (0, 12, 10, 11, 13),
    "wide": (8, 17, 23, 23, 17),
}
_FEED = {"far": 4, "near": 4, "row": 5, "wide": 8}
"""What a first panel takes to feed in a running total."""
# What the supervisor and the launches add. The sooner some workers exit, the more of its work is hidden, so these
# depend on how many have the largest share: a panel with interleaved weights, a column group, and a matrix.
_OVERHEADS = {1: (48, 0, 99), 2: (48, 0, 99), 3: (51, 0, 105), 4: (51, 2, 109), 5: (52, 5, 109), 6: (52, 9, 109)}
_STANDARD_PANEL = 84
_CALL, _F8_SETUP, _ADD_SETUP, _PIECES, _PIECE = 115, 19, 2, 59, 16


def record_cycles(shares: Sequence[int], turns: Sequence[int], counts: tuple[int, int, int], interleaved: bool) -> int:
    """For the workers' `shares`, largest first, an entry of `_GROUPS`, and the matrices, groups and panels."""
    (matrices, groups, panels), (per_row, first, middle, last, only) = counts, turns
    panel, group, matrix = _OVERHEADS[shares.count(shares[0])]
    ends = first + (panels - 2) * middle + last if panels > 1 else only
    issued = panels * (per_row * shares[0] + (not all(shares))) + ends
    each = 6 * issued + panels * (panel if interleaved else _STANDARD_PANEL) + group
    return _CALL - group - matrix + matrices * (matrix + groups * each)


def listing_cycles(pieces: int) -> int:
    """What `gemm_pieces` adds."""
    return _PIECES + _PIECE * pieces


def _product_cycles(product: Product, interleaved: bool) -> int:
    counts = product.matrices, product.groups, product.panels
    per_row, first, middle, last, only = _GROUPS[product.loop]
    feed = _FEED[product.loop] * product.adds
    return record_cycles(product.shares, (per_row, first + feed, middle, last, only + feed), counts, interleaved)


def call_cycles(spec: Specialisation, used: Extents) -> int:
    pieces, (left, right) = pieces_of(spec, used), spec.inputs[-2:]
    cycles = sum(_product_cycles(piece.product, right.interleaved) for piece in pieces)
    if len(pieces) > 1 or any(len(pieces_of(spec, other)) > 1 for other in spec.variants if other != used):
        cycles += listing_cycles(len(pieces))
    return cycles + _F8_SETUP * (left.dtype == "f8") + _ADD_SETUP * (len(spec.inputs) > 2)
