"""Converts a block op by op, each by the pattern of its name, and gathers what cannot be converted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph
from ipu_dialects.base import Diagnostic, error_at, place_of
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.graph.types import MAX_RANK
from ipu_dialects.stablehlo import element_of
from ipu_dialects.stages import UPSTREAM
from ipu_passes.manager import PassContext, linear
from ipu_passes.manager.ledger import WorkError
from ipu_passes.stablehlo.builder import Builder
from ipu_target.errors import IpuError

DTYPES = {
    **{"f16": "f16", "i1": "i1"},
    **dict.fromkeys(("bf16", "f32", "f64"), "f32"),
    **dict.fromkeys(("i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "index"), "i32"),
}
"""The type of the graph that holds each element type."""

CONVERTED = linear(1, workspace=1 << 15, retained=1 << 14, name="converted-region")
"""For each time that a region is converted. An unrolled loop's body is converted many times."""

Pattern = TypeVar("Pattern", bound=Callable[..., Tensor | Sequence[Tensor]])
PATTERNS: dict[str, Callable[..., Any]] = {}


def pattern(*names: str) -> Callable[[Pattern], Pattern]:
    """Registers `function(g, op, *operands)`, which gives the results of ops with these names.

    A name without a dialect is StableHLO's. An operand with no elements is None. A form that cannot be converted is
    refused with an `IpuError`.
    """

    def register(function: Pattern) -> Pattern:
        PATTERNS.update({name if "." in name else f"stablehlo.{name}": function for name in names})
        return function

    return register


def is_foreign(op: Operation) -> bool:
    return op.dialect_name() in UPSTREAM


def declared_shape(type: Attribute) -> graph.Shape:
    return type.get_shape() if isinstance(type, TensorType) else ()


def graph_type(type: Attribute) -> TensorType:
    """A scalar becomes a tensor of no axes."""
    if (element := element_of(type)) not in DTYPES:
        raise IpuError(f"the type {element} is not supported")
    if min(declared_shape(type), default=0) < 0:
        raise IpuError("its shape is dynamic")
    return graph.tensor_type(declared_shape(type), DTYPES[element])


def _is_empty(value: SSAValue) -> bool:
    return 0 in declared_shape(value.type)


def _live(block: Block) -> list[Operation]:
    """The ops before the terminator, but for foreign ones whose results nothing needs."""
    needed: set[SSAValue] = set()
    ops = []
    for op in reversed(block.ops):
        if not is_foreign(op) or not op.results or needed.intersection(op.results):
            needed.update(value for inner in op.walk() for value in inner.operands)
            ops.append(op)
    return ops[:0:-1]


class Converter(Builder):
    def __init__(self, block: Block, context: PassContext):
        super().__init__(block)
        self._context = context
        self.unrolling = False
        """Whether this is the body of a loop, which cannot hold another."""
        self._tensors_of: dict[SSAValue, Tensor | None] = {}
        self._refusals: dict[tuple[str, str], dict[Operation, None]] = {}

    @contextmanager
    def unrolling_loops(self) -> Iterator[None]:
        outer, self.unrolling = self.unrolling, True
        try:
            yield
        finally:
            self.unrolling = outer

    def convert(self, region: Region, arguments: Sequence[Tensor]) -> list[Any]:
        """What the region returns, given its arguments. It may use the values around it."""
        block, outer = region.block, self.location
        assert block.last_op is not None
        self._tensors_of.update(zip(block.args, arguments, strict=True))
        self._context.admit(CONVERTED, ops=len(ops := _live(block)))
        self._context.visit(len(ops))
        for op in ops:
            self.location = op.location
            self._tensors_of.update(zip(op.results, self._attempt(op), strict=True))
        self.location = outer
        return [self._tensors_of[value] for value in block.last_op.operands]

    def _attempt(self, op: Operation) -> Sequence[Tensor | None]:
        if op.results and all(map(_is_empty, op.results)):
            return [None] * len(op.results)
        try:
            self._check_known(op)
            return self._results(op)
        except WorkError:
            raise
        except (IpuError, VerifyException) as error:
            self._refuse(op, str(getattr(error, "message", error)))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Ops are not verified when they are read, so this is where one that breaks the specification shows.
            self._refuse(op, f"it is malformed, or has an operand with no elements ({error})")
        return [self._stand_in(result) for result in op.results]

    def _check_known(self, op: Operation) -> None:
        if is_foreign(op) and op.name not in PATTERNS:
            target = op.get_attr_or_prop("call_target_name")
            raise IpuError("" if target is None else f"it calls {target}")
        for value in (*op.operands, *op.results):
            if not _is_empty(value) and is_foreign(op):
                graph_type(value.type)

    def _results(self, op: Operation) -> Sequence[Tensor | None]:
        operands = [self._tensors_of[value] for value in op.operands]
        if op.name not in PATTERNS:
            return self._copy(op, operands)
        made = PATTERNS[op.name](self, op, *operands)
        results = [made] if isinstance(made, Tensor) else list(made)
        # The body of a reduction is declared on scalars, and converted on whole tensors.
        pairs = zip(operands, op.operands, strict=True)
        if all(x is None or x.shape == declared_shape(value.type) for x, value in pairs):
            for result, value in zip(results, op.results, strict=True):
                if result.value.type != graph_type(value.type):
                    raise IpuError(f"it is declared to give {value.type}, but gives {result.value.type}")
        return results

    def _copy(self, op: Operation, operands: Sequence[Any]) -> Sequence[Tensor]:
        if not op.results and len(self._scopes) > 1:
            raise IpuError("it cannot be inside a loop")
        copy = op.clone({old: new.value for old, new in zip(op.operands, operands, strict=True)})
        return [Tensor(self, result) for result in self.emit(copy).results]

    def _stand_in(self, value: SSAValue) -> Tensor | None:
        """Lets the conversion go on past a refused op, to find the others."""
        dtype = DTYPES.get(element_of(value.type), "f32")
        shape = [max(size, 1) for size in declared_shape(value.type)][:MAX_RANK]
        return Tensor(self, self.emit(graph.InputOp("refused", shape, dtype)).results[0])

    def _refuse(self, op: Operation, reason: str) -> None:
        self._refusals.setdefault((op.name, reason), {})[op] = None
        for inner in op.walk():
            if inner is not op and is_foreign(inner) and inner.name not in PATTERNS and inner.next_op is not None:
                self._refusals.setdefault((inner.name, ""), {})[inner] = None

    def error(self) -> Diagnostic | None:
        """One error that lists all that was refused."""
        if not self._refusals:
            return None
        notes = []
        for (name, reason), (first, *others) in self._refusals.items():
            more = f" and {len(others)} more" if others else ""
            notes.append(f"{name} at {place_of(first)}{more}" + (f": {reason}" if reason else ""))
        names = ", ".join(dict.fromkeys(name for name, _ in self._refusals))
        first = next(iter(next(iter(self._refusals.values()))))
        advice = "write these another way, or convert them in a plug-in, by a pattern added to stablehlo-to-graph"
        return error_at(first, f"unsupported ops: {names}", *notes, advice)
