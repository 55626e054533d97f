"""The base class of graph ops, built-in or plugged in, and the one syntax that they share.

%h = graph.gemm %x, %w, transpose_rhs {label = "up"} : tensor<729x4304xf16>
%m = graph.reduce "mean", %h, axes = [1] : tensor<729xf16>
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self, TypeVar, cast

from xdsl.ir import Attribute, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.irdl import AnyAttr, OptPropertyDef, irdl_op_definition, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op
from ipu_dialects.graph.params import FLAG, REQUIRED, STRING, STRINGS, Param, param
from ipu_dialects.graph.types import Shape, describe, dtype_of, require, shape_of, tensor_type


def operand(index: int) -> SSAValue:
    """A name for an op's operand."""
    getter: Any = property(lambda op: op.operands[index])
    return getter


def optional_operand(index: int) -> SSAValue | None:
    getter: Any = property(lambda op: op.operands[index] if index < len(op.operands) else None)
    return getter


def defined_value(parser: Parser, name: UnresolvedOperand, message: str = "") -> SSAValue:
    """Our syntax leaves out the types of operands, so their definitions must come first."""
    values = parser.ssa_values.get(name.operand_name, ())
    if name.index >= len(values):
        parser.raise_error(message or f"{name.span.text} is used before it is defined", name.span)
    return values[name.index]


class ResultsOnly(MemoryEffect):
    """An op matters only through its results, so it may be erased when they are unused, unless it `is_root`."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        return None if cast(GraphOp, op).is_root else set()


class GraphOp(Op):
    """An op on whole tensors. A subclass gives its `name`, parameters, `shape_rule` and `evaluate`.

    It takes as many operands as `evaluate` takes arrays. `Op(*operands, **parameters)` infers the result type.
    `label` is the name that pins, plans and profiles use; `plan` is how the op is to be lowered.
    """

    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(ResultsOnly())

    label = param(STRING, None, discardable=True)
    plan = param(STRINGS, None, discardable=True)

    def __init__(
        self, *operands: SSAValue, types: Sequence[Attribute] = (), regions: Sequence[Region] = (), **parameters: Any
    ):
        Operation.__init__(self, operands=operands, result_types=types, regions=regions)
        try:
            declared = self.parameters()
            for key, value in parameters.items():
                require(key in declared, f"unknown parameter '{key}'")
                setattr(self, key, value)
            self._check_form()
            inferred = self.infer_types()
        except VerifyException:
            self.drop_all_references()
            raise
        self.results = SSAValues(OpResult(type, self, index) for index, type in enumerate(inferred))

    def shape_rule(self) -> tuple[Shape, str]:
        """The shape and dtype of the result. Operands that break a rule are refused with `require`."""
        raise NotImplementedError(f"{self.name} has no shape rule")

    def infer_types(self) -> Sequence[Attribute]:
        """The types of all results, for ops that do not have exactly one."""
        return [tensor_type(*self.shape_rule())]

    def evaluate(self, *arrays: Any, **unused: Any) -> Any:
        """The reference result, from arrays whose floats are all f32. Several results make a tuple."""
        raise NotImplementedError(f"{self.name} has no reference numerics")

    @property
    def flops(self) -> int:
        """The multiplications and additions of the op's matrix products, which is what the chip's peak counts."""
        return 0

    @property
    def is_root(self) -> bool:
        """Whether the op stays even if nothing uses it."""
        return not self.results

    @property
    def result(self) -> OpResult:
        return self.results[0]

    @property
    def shape(self) -> Shape:
        return shape_of(self.results[0])

    @property
    def dtype(self) -> str:
        return dtype_of(self.results[0])

    def declared(self) -> tuple[Shape, str]:
        """The result's shape and dtype as written, for ops whose operands do not decide them."""
        require(len(self.results) == 1, f"expected 1 result, got {len(self.results)}")
        return describe(self.results[0].type)

    @classmethod
    def parameters(cls) -> dict[str, Param]:
        return _parameters(cls)

    def _check_form(self) -> None:
        fewest, most = _arity(type(self))
        if not fewest <= (count := len(self.operands)) <= (count if most is None else most):
            wanted = f"at least {fewest}" if most is None else f"{fewest}" if most == fewest else f"{fewest} to {most}"
            raise VerifyException(f"expected {wanted} operand(s), got {count}")
        for value in self.operands:
            describe(value.type)
        for key, field in self.parameters().items():
            if (attr := field.store(self).get(key)) is None:
                require(field.default is not REQUIRED, f"missing parameter '{key}'")
            elif not field.kind.accepts(attr):
                raise VerifyException(f"expected '{key}' to be {field.kind.description}, got {attr}")

    def verify_(self) -> None:
        self._check_form()
        for result in self.results:
            describe(result.type)
        expected, actual = tuple(self.infer_types()), tuple(self.result_types)
        if expected != actual:
            wanted, got = (", ".join(map(str, types)) or "none" for types in (expected, actual))
            raise VerifyException(f"expected result type {wanted}, got {got}")

    def print_operands(self, printer: Printer) -> None:
        printer.print_list(self.operands, printer.print_operand)

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        """The operands that start here, if any."""
        name = parser.parse_optional_unresolved_operand()
        return [] if name is None else [defined_value(parser, name)]

    def print_parameter(self, printer: Printer, field: Param) -> None:
        if not field.leading:
            printer.print_string(field.key if field.kind is FLAG else f"{field.key} = ")
        field.kind.print(printer, field.read(self))

    def print(self, printer: Printer) -> None:
        fields = [field for key, field in self.parameters().items() if key in self.properties]
        fields.sort(key=lambda field: not field.leading)  # A base class's parameters are declared first.
        items: list[Callable[[], None]] = [lambda field=field: self.print_parameter(printer, field) for field in fields]
        if self.operands:
            items.insert(sum(field.leading for field in fields), lambda: self.print_operands(printer))
        printer.print_string(" " if items else "")
        printer.print_list(items, lambda item: item())
        printer.print_op_attributes(dict(sorted(self.attributes.items())))
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.create()
        fields = {key: field for key, field in cls.parameters().items() if not field.discardable}
        leading = [field for field in fields.values() if field.leading]
        operands: list[SSAValue] = []
        first = True
        while first or parser.parse_optional_punctuation(","):
            if leading:
                field = leading.pop(0)
                field.write(op, field.kind.parse(parser))
            elif values := cls.parse_operands(parser):
                operands += values
            elif (key := parser.parse_optional_identifier() if first else parser.parse_identifier()) is not None:
                if key not in fields:
                    parser.raise_error(f"{cls.name} has no parameter '{key}'; it has: {', '.join(fields) or 'none'}")
                if fields[key].kind is not FLAG:
                    parser.parse_punctuation("=")
                fields[key].write(op, fields[key].kind.parse(parser))
            first = False
        attributes = parser.parse_optional_attr_dict()
        typed = parser.parse_optional_punctuation(":")
        types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type) if typed else []
        return cls.create(operands=operands, result_types=types, properties=op.properties, attributes=attributes)


@cache
def _parameters(cls: type) -> dict[str, Param]:
    fields = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {key: field for key, field in fields if isinstance(field, Param)}


@cache
def _arity(cls: type[GraphOp]) -> tuple[int, int | None]:
    arguments = list(inspect.signature(cls.evaluate).parameters.values())[1:]
    named = [argument for argument in arguments if argument.kind is argument.POSITIONAL_OR_KEYWORD]
    variadic = any(argument.kind is argument.VAR_POSITIONAL for argument in arguments)
    return sum(argument.default is argument.empty for argument in named), None if variadic else len(named)


OpT = TypeVar("OpT", bound=GraphOp)


def graph_op(cls: type[OpT]) -> type[OpT]:
    """Completes a `GraphOp` subclass, as `irdl_op_definition` does for other ops."""
    definition = irdl_op_definition(cls).get_irdl_definition()
    for key, field in cls.parameters().items():
        if not field.discardable:
            definition.properties[key] = OptPropertyDef(AnyAttr())
    return cls
