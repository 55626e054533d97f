"""Op parameters: stored as xDSL properties, read and written as plain Python values, and printed as `name = value`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer

REQUIRED: Any = object()


@dataclass(frozen=True)
class Kind:
    """How one kind of value is stored, checked, parsed and printed."""

    description: str
    encode: Callable[[Any], Attribute]
    decode: Callable[[Any], Any]
    accepts: Callable[[Attribute], bool]
    parse: Callable[[Parser], Any]
    print: Callable[[Printer, Any], None]


def float_text(value: object) -> str:
    """The shortest text that reads back as `value`, with the point that MLIR's lexer needs."""
    text = str(value)
    return text if "." in text else text.replace("e", ".0e")


def _parse_int(parser: Parser) -> int:
    value = parser.parse_integer(allow_boolean=False)
    if abs(value) >= 1 << 63:
        parser.raise_error("the integer does not fit in 64 bits")
    return value


def _parse_float(parser: Parser) -> float:
    return float(str(parser.parse_number()))  # Through text, a huge integer becomes inf, which is refused later.


def _parse_strings(parser: Parser) -> dict[str, str]:
    def entry() -> tuple[str, str]:
        key = parser.parse_identifier_or_str_literal()
        parser.parse_punctuation("=")
        return key, parser.parse_str_literal()

    return dict(parser.parse_comma_separated_list(Parser.Delimiter.BRACES, entry))


def _encode_strings(value: Mapping[str, object]) -> DictionaryAttr:
    return DictionaryAttr({key: StringAttr(str(text)) for key, text in value.items()})


INT = Kind(
    "an integer",
    lambda value: IntegerAttr(int(value), i64),
    lambda attr: attr.value.data,
    lambda attr: isinstance(attr, IntegerAttr),
    _parse_int,
    lambda printer, value: printer.print_string(str(value)),
)
INTS = Kind(
    "a list of integers",
    lambda values: ArrayAttr([INT.encode(value) for value in values]),
    lambda attr: tuple(item.value.data for item in attr.data),
    lambda attr: isinstance(attr, ArrayAttr) and all(map(INT.accepts, attr.data)),
    lambda parser: parser.parse_comma_separated_list(Parser.Delimiter.SQUARE, lambda: _parse_int(parser)),
    lambda printer, values: printer.print_string(str(list(values))),
)
FLOAT = Kind(
    "a finite float",
    lambda value: FloatAttr(float(value), f64),
    lambda attr: attr.value.data,
    lambda attr: isinstance(attr, FloatAttr) and math.isfinite(attr.value.data),
    _parse_float,
    lambda printer, value: printer.print_string(float_text(value)),
)
STRING = Kind(
    "a string",
    StringAttr,
    lambda attr: attr.data,
    lambda attr: isinstance(attr, StringAttr),
    lambda parser: parser.parse_str_literal(),
    lambda printer, value: printer.print_string_literal(value),
)
STRINGS = Kind(
    "a dictionary of strings",
    _encode_strings,
    lambda attr: {key: text.data for key, text in attr.data.items()},
    lambda attr: isinstance(attr, DictionaryAttr) and all(map(STRING.accepts, attr.data.values())),
    _parse_strings,
    lambda printer, value: printer.print_attribute(_encode_strings(value)),
)
FLAG = Kind(
    "a unit attribute",
    lambda value: UnitAttr(),
    lambda attr: True,
    lambda attr: isinstance(attr, UnitAttr),
    lambda parser: True,
    lambda printer, value: None,
)


class Param(property):
    """One parameter of an op. A value equal to the default is not stored, so equal ops have equal properties.

    A `leading` parameter prints first and without its name. A `discardable` one is an attribute, not a property.
    """

    def __init__(self, kind: Kind, default: Any, *, leading: bool = False, discardable: bool = False):
        super().__init__(self.read, self.write)
        self.kind, self.default, self.leading, self.discardable = kind, default, leading, discardable
        self.key = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = name

    def store(self, op: Operation) -> dict[str, Attribute]:
        return op.attributes if self.discardable else op.properties

    def read(self, op: Operation) -> Any:
        attr = self.store(op).get(self.key)
        return self.default if attr is None else self.kind.decode(attr)

    def write(self, op: Operation, value: Any) -> None:
        attr = None if value is None or (self.kind is FLAG and not value) else self.kind.encode(value)
        if attr is None or self.kind.decode(attr) == self.default:
            self.store(op).pop(self.key, None)
        else:
            self.store(op)[self.key] = attr


def param(kind: Kind, default: Any = REQUIRED, *, leading: bool = False, discardable: bool = False) -> Any:
    return Param(kind, default, leading=leading, discardable=discardable)


# As with xDSL's `prop_def`, these are annotated with what reading the field gives.


def int_param(default: int = REQUIRED) -> int:
    return param(INT, default)


def optional_int_param() -> int | None:
    return param(INT, None)


def ints_param(default: Sequence[int] = REQUIRED) -> tuple[int, ...]:
    return param(INTS, default)


def float_param(default: float = REQUIRED) -> float:
    return param(FLOAT, default)


def string_param(default: str = REQUIRED, *, leading: bool = False) -> str:
    return param(STRING, default, leading=leading)


def strings_param() -> dict[str, str]:
    return param(STRINGS, {})


def flag_param() -> bool:
    return param(FLAG, False)
