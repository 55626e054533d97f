"""The ops of a kernel's outline: vector loops that all six workers run, before any instruction is chosen.

An outline also uses `scf.for` and the ops of `arith`, `math` and `vector`. Those of `arith` that compare, select and
convert take no vectors in xDSL, so they have twins here. An address is an i32.
"""

from xdsl.dialects.builtin import (
    I32,
    DenseArrayBase,
    Float8E4M3FNUZType,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    VectorType,
    f16,
    f32,
    i1,
    i32,
)
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op
from ipu_dialects.tile.sizes import SizeAttr

ELEMENTS: dict[str, Attribute] = {"f8": Float8E4M3FNUZType(), "f16": f16, "f32": f32, "i32": i32, "i1": i1}
_NAMES = {type_: name for name, type_ in ELEMENTS.items()}
LANES = (1, 2, 4, 8)
PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge", "ult")
SHARED = "tile.shared"
"""On `scf.for`: its iterations are cut into this many shares for the workers: 6, or 3 and 2 for two nested loops."""
GRANULE = "tile.granule"
"""On a shared `scf.for`: each share is a multiple of this, so that no two workers write halves of one word."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def lanes_of(type_: Attribute) -> tuple[str, int]:
    """The element type's name and the number of lanes. A scalar has one lane."""
    element, shape = (type_.element_type, type_.get_shape()) if isinstance(type_, VectorType) else (type_, (1,))
    if element not in _NAMES or len(shape) != 1 or shape[0] not in LANES:
        raise VerifyException(f"expected 1, 2, 4 or 8 lanes of {', '.join(ELEMENTS)}, got {type_}")
    return _NAMES[element], shape[0]


@irdl_op_definition
class ArgumentOp(Op):
    """An argument of the call, counted from m2: the addresses of the operands, the variant, and the origins."""

    name = "tile.argument"
    index = prop_def(IntegerAttr[I32])
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "$index attr-dict"

    def verify_(self) -> None:
        require(0 <= self.index.value.data < 8, "a call has arguments 0 to 7")


@irdl_op_definition
class SizeOp(Op):
    """A number that the compiler knows for each variant of the call: a count, a stride, or the bits of an f32."""

    name = "tile.size"
    size = prop_def(SizeAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$size attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(self.result.type in (i32, f32), "a size is an i32 or an f32")


@irdl_op_definition
class TableOp(Op):
    """The address of constant words, which is a multiple of 8."""

    name = "tile.table"
    words = prop_def(DenseArrayBase.constr(i32))
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "$words attr-dict"


@irdl_op_definition
class FrameOp(Op):
    """The address of the call's frame. The kernel's scratch bytes, which all workers see, start at its byte 40."""

    name = "tile.frame"
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class WorkerOp(Op):
    """The number of the worker, from 0 to 5."""

    name = "tile.worker"
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class LoadOp(Op):
    """Loads consecutive elements from `base + offset`, plus each index times the stride in bytes that follows it.

    The address is a multiple of 8, or of the vector's size if that is less. With `wide` it is a multiple of 16, in
    interleaved memory. Between two loop boundaries or barriers, a load must not depend on a store.
    """

    name = "tile.load"
    base = operand_def(i32)
    terms = var_operand_def(i32)
    offset = prop_def(IntegerAttr[I32])
    wide = opt_prop_def(UnitAttr)
    result = result_def()
    assembly_format = "$base `[` $terms `]` `plus` $offset (`wide` $wide^)? attr-dict `:` type($result)"

    def verify_(self) -> None:
        _verify_access(len(self.terms), self.result.type)


@irdl_op_definition
class StoreOp(Op):
    """Stores consecutive elements, addressed as by `tile.load`. A single f16 is merged into its word."""

    name = "tile.store"
    value = operand_def()
    base = operand_def(i32)
    terms = var_operand_def(i32)
    offset = prop_def(IntegerAttr[I32])
    assembly_format = "$value `,` $base `[` $terms `]` `plus` $offset attr-dict `:` type($value)"

    def verify_(self) -> None:
        _verify_access(len(self.terms), self.value.type)


def _verify_access(terms: int, type_: Attribute) -> None:
    require(terms % 2 == 0, "expected a stride after each index")
    element, lanes = lanes_of(type_)
    require(element != "f8" or lanes >= 4, "f8 is loaded and stored in whole words")


@irdl_op_definition
class CompareOp(Op):
    """Compares lane by lane. With a NaN only `ne` is true. `ult` takes integers as unsigned."""

    name = "tile.compare"
    predicate = prop_def(StringAttr)
    left = operand_def()
    right = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$predicate $left `,` $right attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        element, lanes = lanes_of(self.left.type)
        allowed = PREDICATES if element == "i32" else PREDICATES[:-1]
        require(self.predicate.data in allowed, f"expected a predicate among {', '.join(allowed)}")
        fits = self.left.type == self.right.type and lanes_of(self.result.type) == ("i1", lanes)
        require(fits and element in ("f16", "f32", "i32"), "expected numbers of one type, and an i1 for each lane")


@irdl_op_definition
class SelectOp(Op):
    """Takes each lane from `chosen` where the condition holds, and from `other` elsewhere."""

    name = "tile.select"
    condition = operand_def()
    chosen = operand_def()
    other = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        same = self.chosen.type == self.other.type == self.result.type
        fits = lanes_of(self.condition.type) == ("i1", lanes_of(self.result.type)[1])
        require(same and fits, "expected an i1 for each lane, and values of the result's type")


CONVERSIONS = {("f16", "f32"), ("f32", "f16"), ("f16", "f8"), ("f8", "f16"), ("i32", "f32"), ("f32", "i32")}
CONVERSIONS |= {("i1", "i32")}


@irdl_op_definition
class ConvertOp(Op):
    """One of the tile's conversions, to nearest even. Narrowing to f16 turns an infinity into NaN."""

    name = "tile.convert"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def verify_(self) -> None:
        (source, lanes), (wanted, count) = lanes_of(self.input.type), lanes_of(self.result.type)
        fits = lanes == count and (lanes >= 4 or "f8" not in (source, wanted))
        require(fits and (source, wanted) in CONVERSIONS, f"the tile cannot convert {lanes} {source} to {wanted}")


@irdl_op_definition
class ScaleOp(Op):
    """Makes later conversions to and from f8 multiply by two to this power, until the next barrier."""

    name = "tile.scale"
    power = operand_def(i32)
    assembly_format = "$power attr-dict"


@irdl_op_definition
class ClampOp(Op):
    """Holds each lane between the two lanes of `limits`. Unlike a minimum or maximum, it keeps NaN."""

    name = "tile.clamp"
    input = operand_def()
    limits = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        element = lanes_of(self.input.type)[0]
        fits = self.input.type == self.result.type and lanes_of(self.limits.type) == (element, 2)
        require(fits and element in ("f16", "f32"), "expected floats, and two limits of their type")


@irdl_op_definition
class SigmoidOp(Op):
    """`1 / (1 + exp(-x))`, which is one instruction."""

    name = "tile.sigmoid"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        fits = self.input.type == self.result.type
        require(fits and lanes_of(self.input.type)[0] in ("f16", "f32"), "expected floats of the result's type")


@irdl_op_definition
class PackOp(Op):
    """A vector of these scalars."""

    name = "tile.pack"
    elements = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        element, lanes = lanes_of(self.result.type)
        fits = [value.type for value in self.elements] == [ELEMENTS[element]] * lanes
        require(fits and lanes > 1 and element != "f8", "expected a scalar for each of several lanes, and no f8")


@irdl_op_definition
class LanesBelowOp(Op):
    """True in the first `count` lanes, which masks a tail. The count may be negative or beyond the last lane."""

    name = "tile.lanes_below"
    count = operand_def(i32)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$count attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(lanes_of(self.result.type)[0] == "i1", "expected a result of i1")


@irdl_op_definition
class AccumulateOp(Op):
    """Adds 4 or 8 lanes of f16, or the squares of 8, to the worker's f32 accumulators. They start at zero."""

    name = "tile.accumulate"
    input = operand_def()
    squares = opt_prop_def(UnitAttr)
    assembly_format = "$input (`squares` $squares^)? attr-dict `:` type($input)"

    def verify_(self) -> None:
        allowed = [("f16", 8)] if self.squares else [("f16", 4), ("f16", 8)]
        require(lanes_of(self.input.type) in allowed, "expected 8 lanes of f16, or 4 without squares")


@irdl_op_definition
class DrainOp(Op):
    """Takes the sums of as many lanes as were accumulated, and leaves zeros."""

    name = "tile.drain"
    result = result_def()
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        element, lanes = lanes_of(self.result.type)
        require(element in ("f16", "f32") and lanes >= 4, "expected 4 or 8 lanes of f16 or f32")


@irdl_op_definition
class BarrierOp(Op):
    """Waits until every worker is here. They exit and are launched again, with their registers as they were."""

    name = "tile.barrier"
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        around = self.parent_op()
        while around is not None:
            require(SHARED not in around.attributes, "cannot be in a shared loop, which not all workers finish")
            around = around.parent_op()


@irdl_op_definition
class CheckOp(Op):
    """Stops the tile unless `holds`, and reports that `index` is out of range for an axis of `size`."""

    name = "tile.check"
    holds = operand_def(i1)
    index = operand_def(i32)
    size = operand_def(i32)
    assembly_format = "$holds `,` $index `,` $size attr-dict"


OPS = (
    *(ArgumentOp, SizeOp, TableOp, FrameOp, WorkerOp, LoadOp, StoreOp, CompareOp, SelectOp, ConvertOp, ScaleOp),
    *(ClampOp, SigmoidOp, PackOp, LanesBelowOp, AccumulateOp, DrainOp, BarrierOp, CheckOp),
)
