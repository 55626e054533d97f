"""Plain data that another layer gives meaning to: a kernel's specialisation, a host layout, or a weight's source.

Packages hold these as JSON lists. In IR their fields have names, and those at their defaults are left out.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

MAX_DEPTH = 64
_KEYWORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "minus_inf": -math.inf, "nan": math.nan}
_REQUIRED = object()


class _Digit(NamedTuple):
    """A part of an element order, written `d1 by 16` as in a mid type."""

    axis: int
    unit: int


def _parse_entry(parser: AttrParser, depth: int) -> tuple[str, Any]:
    key = parser.parse_identifier_or_str_literal()
    parser.parse_punctuation("=")
    return key, _parse_value(parser, depth + 1)


def _parse_value(parser: AttrParser, depth: int) -> Any:
    if depth > MAX_DEPTH:
        parser.raise_error(f"a record may nest at most {MAX_DEPTH} deep")
    entries = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, lambda: _parse_entry(parser, depth))
    if entries is not None:
        return dict(entries)
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_value(parser, depth + 1))
    if items is not None:
        return items
    if (keyword := parser.parse_optional_keyword_in(_KEYWORDS)) is not None:
        return _KEYWORDS[keyword]
    if re.fullmatch(r"d\d+", parser._current_token.text):
        axis = int(parser.parse_identifier()[1:])
        return [axis, parser.parse_integer() if parser.parse_optional_keyword("by") else 1]
    text = parser.parse_optional_str_literal()
    return parser.parse_number() if text is None else text


def print_fields(printer: Printer, entries: dict[str, Any]) -> None:
    def entry(key: str) -> None:
        printer.print_identifier_or_string_literal(key)
        printer.print_string(" = ")
        _print_value(printer, entries[key])

    printer.print_list(entries, entry)


def _print_value(printer: Printer, value: Any) -> None:
    if isinstance(value, dict):
        with printer.in_braces():
            print_fields(printer, value)
    elif isinstance(value, _Digit):
        printer.print_string(f"d{value.axis}" if value.unit == 1 else f"d{value.axis} by {value.unit}")
    elif isinstance(value, list):
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: _print_value(printer, item))
    elif isinstance(value, str):
        printer.print_string_literal(value)
    elif isinstance(value, float) and math.isfinite(value):
        text = repr(value)
        printer.print_string(text if "." in text else text.replace("e", ".0e"))  # MLIR wants the point.
    else:
        printer.print_string(str(value).lower().replace("-inf", "minus_inf"))


def parse_fields(parser: AttrParser) -> dict[str, Any]:
    """Reads `name = value, ...`."""
    return dict(parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: _parse_entry(parser, 0)))


class _Form:
    """How a part of a record is written. `named` raises ValueError or TypeError on data of another form."""

    def named(self, data: Any) -> Any:
        return data

    def listed(self, value: Any) -> Any:
        return value


class _Order(_Form):
    def named(self, data: Any) -> Any:
        if not all(type(number) is int and number >= 0 for digit in data for number in digit):
            raise ValueError("not an order")
        return [_Digit(*digit) for digit in data]


@dataclass(frozen=True)
class _Each(_Form):
    form: _Form

    def named(self, data: Any) -> Any:
        return [self.form.named(item) for item in data]

    def listed(self, value: Any) -> Any:
        return [self.form.listed(item) for item in value]


class _Field(NamedTuple):
    name: str
    form: _Form = _Form()
    default: Any = _REQUIRED


class _Struct(_Form):
    """With `rest`, the last field is a list of all the items from its place on."""

    def __init__(self, *fields: _Field, rest: bool = False):
        self.fields, self.rest = fields, rest

    def named(self, data: Any) -> dict[str, Any]:
        if not isinstance(data, list):
            raise TypeError("not a list")
        last = len(self.fields) - 1
        pairs = zip(self.fields, [*data[:last], data[last:]] if self.rest else data, strict=True)
        return {field.name: field.form.named(item) for field, item in pairs if item != field.default}

    def listed(self, value: Any) -> list[Any]:
        names = [field.name for field in self.fields]
        if not isinstance(value, dict):
            raise ValueError(f"expected {{...}} with the fields {', '.join(names)}")
        for name in value.keys() - names:
            raise ValueError(f"unknown field '{name}'; expected {', '.join(names)}")
        for field in self.fields:
            if field.default is _REQUIRED and field.name not in value:
                raise ValueError(f"the field '{field.name}' is missing")
        items = [
            field.form.listed(value[field.name]) if field.name in value else field.default for field in self.fields
        ]
        return [*items[:-1], *items[-1]] if self.rest else items


_BLOCK = _Struct(
    _Field("dtype"),
    _Field("extents"),
    _Field("order", _Order()),
    _Field("grain"),
    _Field("scale", default=0),
    _Field("interleaved", default=False),
)
_SPECIALISATION = _Struct(
    _Field("kernel"),
    _Field("results", _Each(_BLOCK), []),
    _Field("inputs", _Each(_BLOCK), []),
    _Field("params", default={}),
    _Field("variants", default=[]),
)
_VIEW = _Struct(_Field("shape"), _Field("steps", default=[]), rest=True)
_HOST_LAYOUT = _Struct(
    _Field("version", default=1),
    _Field("view", _VIEW),
    _Field("block", _BLOCK),
    _Field("bounds"),
    _Field("replicas", default=1),
    _Field("shares", default=[]),
    _Field("stack", default=0),
)


class _Source(_Form):
    """What a weight holds. Its kind says which fields follow its type."""

    def _struct(self, kind: Any) -> _Struct:
        own = {
            "named": [_Field("name"), _Field("factor", default=1.0)],
            "seeded": [_Field("seed"), _Field("mean", default=0.0), _Field("std", default=1.0)],
            "literal": [_Field("base64")],
            "joined": [_Field("pieces", _Each(_Struct(_Field("of", self), _Field("view", _VIEW))))],
        }.get(kind, [_Field("of", self)])
        return _Struct(_Field("kind"), _Field("dtype"), _Field("shape"), *own, rest=kind == "joined")

    def named(self, data: Any) -> dict[str, Any]:
        return self._struct(data[0]).named(data)

    def listed(self, value: Any) -> list[Any]:
        return self._struct(value["kind"]).listed(value)


SOURCE = _Source()


@irdl_attr_definition
class RecordAttr(Data[str]):
    """A specialisation, `<kernel = "copy", params = {itemsize = "4"}>`, or a host layout, `<view = ..., block = ...>`.

    Any other JSON-like data is written as it is: `<["add", {n = 4}]>`.
    """

    name = "low.record"

    @staticmethod
    def of(value: Any) -> "RecordAttr":
        """Holds plain data, or an object whose `to_json` gives text. `data` is then what its `from_json` takes."""
        return RecordAttr(json.dumps(json.loads(value.to_json()) if hasattr(value, "to_json") else value))

    @cached_property
    def value(self) -> Any:
        """The data. It is shared between readers, who must not change it."""
        return json.loads(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            start, word = parser.pos, parser._current_token.text
            if not word.isidentifier() or word in _KEYWORDS:
                return json.dumps(_parse_value(parser, 0))
            entries = parse_fields(parser)
            try:
                return json.dumps((_SPECIALISATION if "kernel" in entries else _HOST_LAYOUT).listed(entries))
            except (TypeError, ValueError) as error:
                parser.raise_error(str(error), start)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            for form in (_SPECIALISATION, _HOST_LAYOUT):
                try:
                    entries = form.named(self.value)
                except (TypeError, ValueError):
                    continue
                return print_fields(printer, entries)
            _print_value(printer, self.value)
