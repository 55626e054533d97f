"""The text of layouts and views."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.graph.types import MAX_ELEMENTS, MAX_RANK
from ipu_dialects.layout import MEMORY_CLASSES, PARTIAL, REPLICA, SHARE, GridAxis, Layout
from ipu_target.block import Shape, row_major
from ipu_target.view import View

_ROLES = {"replica": REPLICA, "partial": PARTIAL, "share": SHARE}
_NUMBERS = {"at": "base", "scale": "scale", "stack": "stack"}


def parse_list(parser: AttrParser, item: Any) -> tuple[Any, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, item))


def parse_integers(parser: AttrParser) -> Shape:
    return parse_list(parser, lambda: parser.parse_integer(allow_boolean=False))


def _check_size(shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK + 2 or not 0 < math.prod(shape) <= MAX_ELEMENTS or min(shape, default=1) < 1:
        raise ValueError(f"the shape {list(shape)} is empty or beyond the limits of rank and size")


@lru_cache(maxsize=1 << 12)
def _check_layout(layout: Layout) -> None:
    _check_size(layout.logical_shape)
    _check_size(layout.grains)
    layout.check()


def _parse_role(parser: AttrParser) -> int:
    word = parser.parse_identifier()
    if word not in _ROLES and not re.fullmatch(r"d\d\d?", word):
        parser.raise_error(f"expected an axis such as d0, or one of {', '.join(_ROLES)}; got '{word}'")
    return _ROLES[word] if word in _ROLES else int(word[1:])


def _parse_grid_axis(parser: AttrParser) -> GridAxis:
    role, count = _parse_role(parser), parser.parse_integer()
    return GridAxis(role, count, parser.parse_integer() if parser.parse_optional_keyword("by") else 1)


def _parse_digit(parser: AttrParser) -> tuple[int, int]:
    return _parse_role(parser), parser.parse_integer() if parser.parse_optional_keyword("by") else 1


def _by(step: int) -> str:
    return f" by {step}" if step > 1 else ""


def layout_text(layout: Layout) -> str:
    names = {role: name for name, role in _ROLES.items()}
    fields = ["x".join([*map(str, layout.shape), layout.dtype])]
    if layout.grid:
        axes = (f"{names.get(role, f'd{role}')} {count}{_by(stride)}" for role, count, stride in layout.grid)
        fields.append(f"grid [{', '.join(axes)}]")
    if layout.order != row_major(layout.rank):
        fields.append(f"order [{', '.join(f'd{axis}{_by(unit)}' for axis, unit in layout.order)}]")
    if max(layout.grains, default=1) > 1:
        fields.append(f"grain {list(layout.grains)}")
    fields += [f"{word} {value}" for word, name in _NUMBERS.items() if (value := getattr(layout, name))]
    if layout.memory != "any":
        fields.append(layout.memory)
    if layout.zeroed and not layout.like(layout.dtype).zeroed:
        fields.append("zeroed")
    return ", ".join(fields)


@irdl_attr_definition
class TensorType(Data[Layout], TypeAttribute):
    """A tensor with one shard on each tile of a grid.

    `!mid.tensor<729x1152xf16, grid [d0 4 by 368, replica 92 by 4, d1 4], order [d1 by 16, d0, d1], grain [1, 16]>`

    A grid axis is a role, a count of tiles and their stride. It cuts a tensor axis, or holds `replica`s, unsummed
    `partial`s or `share`s of one shard's bytes. `order` lists digits of the coordinates from outermost to innermost,
    and `grain` what cuts and padding are multiples of. `at` is the first tile, `scale` the exponent of f8 elements,
    `stack` a number of such tensors end to end, `standard` or `interleaved` the memory class, and `zeroed` a promise
    that the padding holds zeros.
    """

    name = "mid.tensor"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        with parser.in_angle_brackets():
            shape = tuple(parser.parse_dimension_list())
            if shape:
                parser.parse_shape_delimiter()
            fields: dict[str, Any] = {"grid": (), "order": row_major(len(shape)), "grains": (1,) * len(shape)}
            dtype = parser.parse_identifier()
            while parser.parse_optional_punctuation(","):
                match word := parser.parse_identifier():
                    case "grid":
                        fields["grid"] = parse_list(parser, lambda: _parse_grid_axis(parser))
                    case "order":
                        fields["order"] = parse_list(parser, lambda: _parse_digit(parser))
                    case "grain":
                        fields["grains"] = parse_integers(parser)
                    case "zeroed":
                        fields["zeroed"] = True
                    case _ if word in _NUMBERS:
                        fields[_NUMBERS[word]] = parser.parse_integer(allow_boolean=False)
                    case _ if word in MEMORY_CLASSES:
                        fields["memory"] = word
                    case _:
                        parser.raise_error(f"a distributed tensor has no field '{word}'")
            try:
                _check_layout(layout := Layout(dtype, shape, **fields))
            except ValueError as error:
                parser.raise_error(f"bad layout: {error}")
            return layout

    def verify(self) -> None:
        try:
            _check_layout(self.data)
        except ValueError as error:
            raise VerifyException(f"bad layout: {error}") from None

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{layout_text(self.data)}>")


def layout_of(value: SSAValue) -> Layout:
    if not isinstance(value.type, TensorType):
        raise VerifyException(f"expected a distributed tensor, got {value.type}")
    return value.type.data


def parse_steps(parser: AttrParser, source: Shape) -> View:
    """`reshape [6, 4] transpose [1, 0]`, up to whatever is not a step."""
    view = View(source)
    while kind := parser.parse_optional_identifier():
        arguments = [parse_integers(parser)]
        while (
            more := parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        ) is not None:
            arguments.append(tuple(more))
        try:
            view = view.step(kind, arguments)
            _check_size(view.shape)
        except ValueError as error:
            parser.raise_error(f"bad view: {error}")
    return view


def steps_text(view: View) -> str:
    return " ".join(" ".join([step.kind, *(str(list(a)) for a in step.arguments)]) for step in view.steps)


@irdl_attr_definition
class ViewAttr(Data[View]):
    """An index map: a source shape, then steps. `#mid.view<[4, 6] reshape [4, 2, 3] transpose [1, 0, 2]>`

    `slice` takes starts, sizes and steps; `pad` the zeros before and after; `broadcast` a shape; and `window` axes,
    sizes, strides and dilations.
    """

    name = "mid.view"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> View:
        with parser.in_angle_brackets():
            return parse_steps(parser, parse_integers(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{list(self.data.source)} {steps_text(self.data)}".rstrip() + ">")
