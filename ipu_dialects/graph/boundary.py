"""Where values enter and leave a graph: inputs, parameters, constants and outputs."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType, i8
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.graph.op import GraphOp, graph_op, operand
from ipu_dialects.graph.params import flag_param, float_param, float_text, optional_int_param, string_param
from ipu_dialects.graph.types import FLOATS, REFERENCE, STORAGE, Array, Shape, convert, describe, require, tensor_type
from ipu_dialects.weights import Weights, seeded

MAX_LISTED_ELEMENTS = 64


class NamedOp(GraphOp):
    """An op that stands for a tensor known outside the graph by `tensor_name`."""

    tensor_name = string_param(leading=True)

    def shape_rule(self) -> tuple[Shape, str]:
        return self.declared()

    def verify_(self) -> None:
        super().verify_()
        require(self.tensor_name, "expected a name that is not empty")


class PortOp(NamedOp):
    """An input or an output."""

    @property
    def is_root(self) -> bool:
        return True

    def verify_(self) -> None:
        super().verify_()
        parent = self.parent_op()
        require(parent is None or isinstance(parent, FuncOp), "expected to be directly inside a function")


@graph_op
class InputOp(PortOp):
    """A tensor that the host writes before each inference. Integers from 0 to 255 may travel `in_bytes`.

    %x = graph.input "x" : tensor<729x1152xf16>
    """

    name = "graph.input"
    in_bytes = flag_param()

    def __init__(self, name: str, shape: Sequence[int], dtype: str, in_bytes: bool = False):
        super().__init__(types=[tensor_type(shape, dtype)], tensor_name=name, in_bytes=in_bytes)

    def shape_rule(self) -> tuple[Shape, str]:
        shape, dtype = self.declared()
        require(not self.in_bytes or dtype == "i32", f"only i32 can travel in bytes, got {dtype}")
        return shape, dtype

    def evaluate(self) -> Array:
        raise NotImplementedError("the evaluator supplies inputs")


@graph_op
class OutputOp(PortOp):
    """A tensor that the host reads after each inference.

    graph.output "y", %y
    """

    name = "graph.output"
    input = operand(0)

    def __init__(self, name: str, value: SSAValue):
        super().__init__(value, tensor_name=name)

    def infer_types(self) -> Sequence[Attribute]:
        return []

    def evaluate(self, value: Array) -> tuple[()]:
        return ()


@graph_op
class ParameterOp(NamedOp):
    """A weight: the tensor of that name in the weights file or, with a `seed`, normal values of a `mean` and `std`.

    The host multiplies either by `factor`.

    %w = graph.parameter "up", seed = 1, std = 0.03 : tensor<1152x4304xf16>
    """

    name = "graph.parameter"
    seed = optional_int_param()
    mean = float_param(0.0)
    std = float_param(1.0)
    factor = float_param(1.0)

    def __init__(self, name: str, shape: Sequence[int], dtype: str, **parameters: Any):
        super().__init__(types=[tensor_type(shape, dtype)], tensor_name=name, **parameters)

    def shape_rule(self) -> tuple[Shape, str]:
        shape, dtype = self.declared()
        require(self.factor == 1 or dtype in FLOATS, f"only floats can have a factor, got {dtype}")
        if self.seed is None:
            require((self.mean, self.std) == (0, 1), "mean and std need a seed")
        else:
            require(self.seed >= 0 and self.std >= 0, "expected a seed and a std that are not negative")
            require(dtype in FLOATS, f"only floats can be seeded, got {dtype}")
        return shape, dtype

    def evaluate(self, *, weights: Weights | None = None) -> Array:
        return self.unscaled(weights) if self.factor == 1 else self.unscaled(weights) * np.float32(self.factor)

    def unscaled(self, weights: Weights | None = None) -> Array:
        """The values as a weights file holds them."""
        if self.seed is not None:
            return seeded(self.seed, self.shape, self.mean, self.std)
        return np.asarray((weights or Weights()).load(self.tensor_name, self.shape), REFERENCE[self.dtype])


def _bytes_attr(data: bytes) -> DenseIntOrFPElementsAttr:
    return DenseIntOrFPElementsAttr(TensorType(i8, [len(data)]), BytesAttr(data))


def _pack(array: Array, dtype: str) -> DenseIntOrFPElementsAttr:
    flat = convert(array, dtype).ravel()
    if dtype in FLOATS:
        flat = np.where(np.isnan(flat), STORAGE[dtype](np.nan), flat)  # The text has one spelling of NaN.
    bits = flat.view(f"u{flat.itemsize}")
    return _bytes_attr((flat[:1] if (bits == bits[:1]).all() else flat).tobytes())


def _element_text(value: Any) -> str:
    if isinstance(value, np.bool_):
        return "true" if value else "false"
    return float_text(value) if np.isfinite(value) else str(value)


def _parse_element(parser: Parser) -> float:
    if (truth := parser.parse_optional_boolean()) is not None:
        return float(truth)
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    word = parser.parse_optional_keyword_in(("inf", "nan"))
    return sign * float(word or str(parser.parse_number(context_msg=", inf, nan, true or false")))


@graph_op
class ConstantOp(GraphOp):
    """A tensor written in the IR: one element for all (a splat), a row-major list, or little-endian bytes in hex.

    Infinities, NaN and -0.0 are exact.

    %c = graph.constant [0.0, -inf] : tensor<2xf16>
    """

    name = "graph.constant"
    data = prop_def(DenseIntOrFPElementsAttr)

    def __init__(self, value: Any, dtype: str, shape: Sequence[int] | None = None):
        """`value` is an array, or one element for every place of `shape`."""
        array = np.asarray(value)
        super().__init__(types=[tensor_type(array.shape if shape is None else shape, dtype)])
        self.data = _pack(array, self.dtype)

    def shape_rule(self) -> tuple[Shape, str]:
        return self.declared()

    def verify_(self) -> None:
        super().verify_()
        itemsize, count = np.dtype(STORAGE[self.dtype]).itemsize, math.prod(self.shape)
        size = len(self.data.data.data)
        require(size in (itemsize, count * itemsize), f"expected 1 or {count} elements, got {size / itemsize:g}")

    @property
    def elements(self) -> Array:
        """The stored elements, flat: just one for a splat."""
        return np.frombuffer(self.data.data.data, STORAGE[self.dtype])

    @property
    def splat(self) -> float | None:
        """The value of every element, if they are all the same."""
        elements = self.elements
        return elements[0].item() if elements.size == 1 else None

    @property
    def array(self) -> Array:
        """The whole tensor, read-only, in its storage type."""
        return self._shaped(self.elements)

    def _shaped(self, elements: Array) -> Array:
        return np.broadcast_to(elements[0], self.shape) if elements.size == 1 else elements.reshape(self.shape)

    def evaluate(self) -> Array:
        return self._shaped(self.elements.astype(REFERENCE[self.dtype]))

    def print(self, printer: Printer) -> None:
        elements = self.elements
        if elements.size > MAX_LISTED_ELEMENTS:
            printer.print_string(f' "0x{elements.tobytes().hex().upper()}"')
        else:
            text = ", ".join(map(_element_text, elements))
            printer.print_string(f" {text}" if elements.size == 1 else f" [{text}]")
        printer.print_op_attributes(dict(sorted(self.attributes.items())))
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        text, values = parser.parse_optional_str_literal(), None
        if text is None:
            values = parser.parse_optional_comma_separated_list(Parser.Delimiter.SQUARE, lambda: _parse_element(parser))
            values = [_parse_element(parser)] if values is None else values
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        try:
            shape, dtype = describe(type)
            array = np.array(values) if text is None else _from_hex(text, dtype)
            count = math.prod(shape)
            require(array.size in (1, count), f"expected 1 or {count} elements, got {array.size}")
            _check_range(array, dtype)
        except VerifyException as error:
            parser.raise_error(str(error), start)
        return cls.create(result_types=[type], properties={"data": _pack(array, dtype)}, attributes=attributes)


def _from_hex(text: str, dtype: str) -> Array:
    try:
        return np.frombuffer(bytes.fromhex(text.removeprefix("0x")), STORAGE[dtype])
    except ValueError:
        raise VerifyException(f"expected whole {dtype} elements in hex") from None


def _check_range(array: Array, dtype: str) -> None:
    if dtype not in FLOATS:
        require(np.array_equal(convert(array, dtype), array), f"an element is not an {dtype}")
        return
    with np.errstate(over="ignore"):
        overflows = np.isinf(array.astype(STORAGE[dtype])) & np.isfinite(array)
    require(not overflows.any(), f"an element is too large for {dtype}; write inf if that is meant")
