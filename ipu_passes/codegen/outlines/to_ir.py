"""Turns a trace into a `tile.kernel`."""

from functools import cache
from typing import cast

import numpy as np
from xdsl.dialects import arith, math, scf, vector
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ipu_dialects import tile
from ipu_dialects.tile.outline import ELEMENTS, GRANULE, SHARED
from ipu_passes.codegen.outlines.builder import Step, Trace

_OPS = {op.name: op for dialect in (arith.Arith, math.Math, vector.Vector, tile.DIALECT) for op in dialect.operations}
_FLOAT_KINDS = {"max": "maxnumf", "min": "minnumf"}
_INTEGER_KINDS = {"max": "maxsi", "min": "minsi"}


@cache
def _type(dtype: str, lanes: int) -> Attribute:
    return ELEMENTS[dtype] if lanes == 1 else VectorType(ELEMENTS[dtype], [lanes])


@cache
def _integer(value: int) -> IntegerAttr:
    return IntegerAttr(value, i32)


def _constant(text: str, dtype: str) -> Attribute:
    if dtype in ("i32", "i1"):
        return IntegerAttr(int(text), i32 if dtype == "i32" else i1, truncate_bits=True)
    with np.errstate(over="ignore"):
        rounded = np.float16(text) if dtype == "f16" else np.float32(text)
    return FloatAttr(float(rounded), cast(AnyFloat, ELEMENTS[dtype]))


@cache
def _properties(name: str, dtype: str, detail: object) -> dict[str, Attribute]:
    match name, detail:
        case "arith.constant", str(text):
            return {"value": _constant(text, dtype)}
        case "tile.argument", int(index):
            return {"index": _integer(index)}
        case "tile.size", int(index):
            return {"size": tile.SizeAttr(tile.Size(index))}
        case "tile.table", tuple(words):
            return {"words": DenseArrayBase.from_list(i32, words)}
        case "tile.load", (int(offset), wide):
            return {"offset": _integer(offset), **({"wide": UnitAttr()} if wide else {})}
        case "tile.store", int(offset):
            return {"offset": _integer(offset)}
        case "tile.compare", str(predicate):
            return {"predicate": StringAttr(predicate)}
        case "tile.accumulate", True:
            return {"squares": UnitAttr()}
        case "vector.extract", int(lane):
            return {"static_position": DenseArrayBase.from_list(i64, [lane])}
        case "vector.reduction", str(kind):
            kind = (_INTEGER_KINDS if dtype == "i32" else _FLOAT_KINDS).get(kind, kind)
            return {"kind": vector.CombiningKindAttr(vector.CombiningKindFlag(kind))}
    return {}


def _op(step: Step, operands: list[SSAValue]) -> Operation:
    types = [_type(step.dtype, step.lanes)] if step.dtype else []
    properties = dict(_properties(step.name, step.dtype, step.detail))
    return _OPS[step.name].create(operands=operands, result_types=types, properties=properties)


class _Reader:
    """Ops with no operands and no effect go first in the kernel, since a trace shares them between loops."""

    def __init__(self, steps: tuple[Step, ...]):
        self.steps, self.next = steps, 0
        self.values: dict[int, SSAValue] = {}
        self.leaves = [_op(Step("arith.constant", "i32", detail=text), []) for text in "01"]

    def block(self, block: Block) -> tuple[int, ...]:
        """Fills a block up to its `scf.yield`, and returns what that yields."""
        while self.next < len(self.steps):
            number, step = self.next, self.steps[self.next]
            self.next += 1
            if step.name == "scf.yield":
                return step.operands
            if step.name == "scf.for":
                block.add_op(self.loop(number, step))
            elif step.name == "left":
                self.values[number] = self.values[step.operands[0]]
            else:
                op = _op(step, [self.values[operand] for operand in step.operands])
                is_leaf = not step.operands and step.name not in ("tile.drain", "tile.barrier")
                self.leaves.append(op) if is_leaf else block.add_op(op)
                if op.results:
                    self.values[number] = op.results[0]
        return ()

    def loop(self, number: int, step: Step) -> scf.ForOp:
        count, *entering = (self.values[operand] for operand in step.operands)
        body = Block(arg_types=[i32, *(value.type for value in entering)])
        self.values.update(enumerate(body.args, number))
        self.next += len(entering)
        kept: list[tuple[int, SSAValue, SSAValue]] = []
        for inside, (before, after) in enumerate(zip(entering, self.block(body), strict=True), number + 1):
            if after == inside:
                self.values[inside].replace_all_uses_with(before)
                body.erase_arg(body.args[1 + len(kept)])
                self.values[inside] = before
            else:
                kept.append((inside, before, self.values[after]))
        body.add_op(scf.YieldOp.create(operands=[after for *_, after in kept]))
        zero, one = (op.results[0] for op in self.leaves[:2])
        loop = scf.ForOp(zero, count, one, [before for _, before, _ in kept], body)
        self.values.update((inside, result) for (inside, *_), result in zip(kept, loop.results, strict=True))
        for name, value in zip((SHARED, GRANULE), step.detail, strict=True):
            if value > 1:
                loop.attributes[name] = _integer(value)
        return loop


def outline_op(trace: Trace, name: str) -> tile.KernelOp:
    reader, rest = _Reader(trace.steps), Block()
    reader.block(rest)
    body = Block([*reader.leaves, *[rest.detach_op(op) for op in list(rest.ops)]])
    scratch = {"scratch": _integer(trace.scratch)} if trace.scratch else {}
    return tile.KernelOp.create(properties={"sym_name": StringAttr(name), **scratch}, regions=[Region(body)])
