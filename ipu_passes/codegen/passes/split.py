"""Gives each worker its own share of every shared loop."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ipu_dialects import tile
from ipu_dialects.base import error_at
from ipu_dialects.tile.outline import GRANULE, SHARED
from ipu_dialects.tile.sizes import largest_share

_POSITIONS = {3: (arith.ShRUIOp, 1), 2: (arith.AndIOp, 1)}
"""A worker's place along one side of a 3 x 2 grid of workers, from its number."""


def constant_of(value: SSAValue) -> int | None:
    if isinstance(value.owner, arith.ConstantOp) and isinstance(number := value.owner.value, IntegerAttr):
        return number.value.data
    return None


def _setting(loop: scf.ForOp, name: str) -> int:
    value = loop.attributes.pop(name, IntegerAttr(1, i32))
    if not isinstance(value, IntegerAttr) or value.value.data not in ((1, 2, 3, 6) if name == SHARED else range(1, 9)):
        raise error_at(loop, f"{SHARED} must be 2, 3 or 6, and {GRANULE} 1 to 8")
    return value.value.data


class _Shares:
    """Works shares out ahead of one outermost loop, once for all the loops inside it that have the same count."""

    def __init__(self, outermost: Operation):
        self.before = InsertPoint.before(outermost)
        self.known: dict[tuple[SSAValue, int, int], tuple[SSAValue, SSAValue]] = {}

    def add(self, kind: type[Operation], *operands: SSAValue, **properties: Attribute) -> SSAValue:
        op = kind.create(operands=operands, result_types=[i32], properties=properties)
        Rewriter.insert_op(op, self.before)
        return op.results[0]

    def constant(self, value: int) -> SSAValue:
        return self.add(arith.ConstantOp, value=IntegerAttr(value, i32))

    def of(self, loop: scf.ForOp, ways: int, granule: int) -> tuple[SSAValue, SSAValue]:
        """The worker's first iteration and its number of them, which is not positive if it has none."""
        key, size = (loop.ub, ways, granule), loop.ub.owner
        if key in self.known:
            return self.known[key]
        if (count := constant_of(loop.ub)) is not None:
            whole, share = self.constant(count), self.constant(largest_share(count, ways, granule))
        elif isinstance(size, tile.SizeOp) and size.size.data == tile.Size(size.size.data.index):
            whole = self.add(tile.SizeOp, size=size.size)
            share = self.add(tile.SizeOp, size=tile.SizeAttr(tile.Size(size.size.data.index, ways, granule)))
        else:
            raise error_at(loop, "a shared loop must count up to a constant or a plain tile.size")
        position = self.add(tile.WorkerOp)
        if ways in _POSITIONS:
            position = self.add(_POSITIONS[ways][0], position, self.constant(_POSITIONS[ways][1]))
        start = self.add(arith.MuliOp, position, share)
        self.known[key] = start, self.add(arith.MinSIOp, self.add(arith.SubiOp, whole, start), share)
        return self.known[key]


def _shift(loop: scf.ForOp, start: SSAValue) -> None:
    """Makes the body see its index from `start` on. In an address that is one more term, which no loop changes."""
    index, others = loop.body.block.args[0], []
    for op in dict.fromkeys(use.operation for use in index.uses):
        first = len(op.operands) - len(op.terms) if isinstance(op, tile.LoadOp | tile.StoreOp) else len(op.operands)
        places = [at for at, value in enumerate(op.operands) if value is index]
        terms = [at for at in places if at >= first and (at - first) % 2 == 0]
        added = [value for at in terms for value in (start, op.operands[at + 1])]
        op.operands = [*op.operands[:first], *added, *op.operands[first:]]
        others += [(op, at + len(added) if at >= first else at) for at in places if at not in terms]
    if others:
        shifted = arith.AddiOp(index, start)
        Rewriter.insert_op(shifted, InsertPoint.at_start(loop.body.block))
        for op, at in others:
            op.operands[at] = shifted.result


def split_workers(kernel: tile.KernelOp) -> None:
    for outermost in [op for op in kernel.body.ops if isinstance(op, scf.ForOp)]:
        shares = _Shares(outermost)
        for loop in [op for op in outermost.walk() if isinstance(op, scf.ForOp) and SHARED in op.attributes]:
            start, count = shares.of(loop, _setting(loop, SHARED), _setting(loop, GRANULE))
            _shift(loop, start)
            loop.operands[1] = count
