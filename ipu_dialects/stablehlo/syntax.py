"""Parses StableHLO's short forms into the operands, properties and regions of the generic form.

All but a few ops are written `name HEAD {attributes} : TYPES`. The head holds the operands, and the properties
under short keys.
"""

import functools
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from ipu_dialects.graph.op import defined_value
from ipu_dialects.stablehlo.attributes import STRUCTS, WORDS, skip_until, text_of
from ipu_dialects.stablehlo.op import HloOp, numbers_in

Properties = dict[str, Attribute]

_EFFECTS = ("custom_call", "infeed", "outfeed", "recv", "rng", "send", "mesh")
_KEYS = {
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "concatenate": {"dim": "dimension"},
    "convolution": {"stride": "window_strides", "lhs_dilate": "lhs_dilation", "rhs_dilate": "rhs_dilation"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "iota": {"dim": "iota_dimension"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "reduce": {"dimensions": "dimensions"},
    "reverse": {"dims": "dimensions"},
    "top_k": {"k": "k"},
    "transpose": {"dims": "permutation"},
}
"""For each op, the property that each short key stands for."""
_LIST = r"\[[^\]]*\]"


def _integers(values: Sequence[int]) -> Attribute:
    return DenseArrayBase.from_list(i64, values)


def _find(pattern: str, head: str) -> re.Match[str]:
    if (match := re.search(pattern, head)) is None:
        raise ValueError(f"cannot read the op's parameters from '{head[:200]}'")
    return match


def _dot_numbers(head: str) -> Attribute:
    found = re.findall(rf"(batching|contracting)_dims ?= ?({_LIST}) ?x ?({_LIST})", head)
    sides = (f"lhs_{role}_dimensions = {lhs}, rhs_{role}_dimensions = {rhs}" for role, lhs, rhs in found)
    return STRUCTS["dot"](", ".join(sides))


def _window(head: str) -> Properties:
    properties: Properties = {"dimension_numbers": STRUCTS["conv"](_find(rf"{_LIST}.*?-> ?{_LIST}", head)[0])}
    if pads := re.search(r"pad ?= ?(\[ ?\[.*?\] ?\])", head):
        pairs = np.array(numbers_in(pads[1]), np.int64).reshape(-1, 2)
        properties["padding"] = DenseIntOrFPElementsAttr(TensorType(i64, pairs.shape), BytesAttr(pairs.tobytes()))
    if flips := re.search(rf"reverse ?= ?({_LIST})", head):
        reversal = [word in ("true", "1") for word in re.findall(r"\w+", flips[1])]
        properties["window_reversal"] = DenseArrayBase.from_list(i1, reversal)
    return properties


def _irregular(kind: str, head: str) -> Properties:
    match kind:
        case "compare":
            words = _find(r"^(\w+) ?,.*?(?:, ?([A-Z]+))?$", head)
            ordering = {"compare_type": WORDS["comparison_type"](words[2])} if words[2] else {}
            return {"comparison_direction": WORDS["comparison_direction"](words[1]), **ordering}
        case "slice":
            ranges = [[*numbers_in(text), 1][:3] for text in _find(_LIST, head)[0].split(",") if ":" in text]
            keys = ("start_indices", "limit_indices", "strides")
            return {key: _integers([axis[index] for axis in ranges]) for index, key in enumerate(keys)}
        case "dot_general":
            return {"dot_dimension_numbers": _dot_numbers(head)}
        case "convolution":
            return _window(head)
        case "reduce_precision":
            bits = [IntegerAttr(int(count), i32) for count in _find(r"\be(\d+)m(\d+)$", head).groups()]
            return {"exponent_bits": bits[0], "mantissa_bits": bits[1]}
        case "custom_call":
            return {"call_target_name": StringAttr(_find(r'@"?([^"(]+)', head)[1])}
    if kind in _KEYS or not re.sub(r"%[\w$.#-]+|[\s,()]", "", head):
        return {}
    return {"head": StringAttr(head)}  # An op that is read only to be refused keeps its parameters as text.


def _properties(kind: str, head: str) -> Properties:
    properties = _irregular(kind, head)
    for short, key in _KEYS.get(kind, {}).items():
        if found := re.search(rf"\b{short} ?= ?({_LIST}|-?\d+)", head):
            numbers = numbers_in(found[1])
            properties[key] = _integers(numbers) if found[1].startswith("[") else IntegerAttr(numbers[0], i64)
    return properties


def _ends_head(before: list[MLIRToken], token: MLIRToken) -> bool:
    return token.text == ":" or (token.text == "{" and not (before and before[-1].text == "="))


def _operands(parser: Parser, head: list[MLIRToken]) -> list[SSAValue]:
    end, operands = parser.pos, []
    for token in head:
        if token.kind == MLIRTokenKind.PERCENT_IDENT:
            parser._resume_from(token.span.start)
            operands.append(defined_value(parser, parser.parse_unresolved_operand()))
    parser._resume_from(end)
    return operands


def _types(parser: Parser) -> list[Attribute]:
    return parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)


def _result_types(parser: Parser, kind: str, operands: Sequence[SSAValue]) -> Sequence[Attribute]:
    """Reads `(A, B) -> R`, `A -> R`, or a list that ends with the type that operands and result share."""
    parser.parse_punctuation(":")
    start, written = parser.pos, _types(parser)
    if isinstance(written[0], FunctionType):
        written, results = list(written[0].inputs), list(written[0].outputs)
    elif parser.parse_optional_punctuation("->"):
        results = parser.parse_optional_comma_separated_list(Parser.Delimiter.PAREN, parser.parse_type)
        results = results or [parser.parse_type()]
    elif kind in ("return", "optimization_barrier", "while"):
        results = [] if kind == "return" else written
    elif kind in ("complex", "tuple"):
        return written
    else:
        written, results = (written + written[-1:] * len(operands))[: len(operands)], written[-1:]
    if written != (actual := [value.type for value in operands]):
        parser.raise_error(f"the operands have the types ({', '.join(map(str, actual))})", start)
    return results


def _reducer(parser: Parser, head: str, inits: Sequence[SSAValue]) -> Region:
    if applied := re.search(r"applies ([\w.]+)", head):
        block = Block(arg_types=[inits[0].type] * 2)
        step = parser.ctx.get_op(applied[1]).create(operands=block.args, result_types=[inits[0].type])
        block.add_ops([step, op_type("stablehlo.return").create(operands=step.results)])
        return Region(block)

    def argument() -> Parser.Argument:
        parsed = parser.parse_argument()
        parser.parse_optional_location()
        return parsed

    parser.parse_keyword("reducer")
    pairs = [parser.parse_comma_separated_list(Parser.Delimiter.PAREN, argument) for _ in inits]
    return parser.parse_region([pair[side] for side in (0, 1) for pair in pairs])


class _ShortForm(HloOp):
    @classmethod
    def _parse_constant(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        if not isinstance(type := getattr(value, "type", None), TensorType):
            parser.raise_error("expected dense<...> and a tensor type")
        return cls.create(result_types=[type], properties={"value": value}, attributes=attributes)

    @classmethod
    def _parse_while(cls, parser: Parser) -> Self:
        def binding() -> tuple[Parser.UnresolvedArgument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return argument, defined_value(parser, parser.parse_unresolved_operand())

        bindings = parser.parse_comma_separated_list(Parser.Delimiter.PAREN, binding)
        operands = [value for _, value in bindings]
        types = _result_types(parser, "while", operands) if operands else []
        attributes = parser.parse_optional_attr_dict_with_keyword()
        regions = []
        for keyword in ("cond", "do"):
            parser.parse_keyword(keyword)
            regions.append(parser.parse_region([argument.resolve(value.type) for argument, value in bindings]))
        extra = attributes.data if attributes else {}
        return cls.create(operands=operands, result_types=types, regions=regions, attributes=extra)

    @classmethod
    def _parse_mesh(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        parser.parse_punctuation("=")
        skip_until(parser, lambda before, token: bool(before))
        return cls.create(properties={"sym_name": name}, attributes=parser.parse_optional_attr_dict())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = cls.name.partition(".")[2]
        if special := {"constant": cls._parse_constant, "while": cls._parse_while, "mesh": cls._parse_mesh}.get(kind):
            return special(parser)
        if kind == "return" and parser._current_token.kind != MLIRTokenKind.PERCENT_IDENT:
            return cls.create()
        tokens = skip_until(parser, _ends_head)
        head, operands = text_of(tokens), _operands(parser, tokens)
        if kind == "reduce":  # It pairs each input with its initial value.
            operands = operands[::2] + operands[1::2]
        attributes = parser.parse_optional_attr_dict()
        types = _result_types(parser, kind, operands)
        regions = [_reducer(parser, head, operands[len(operands) // 2 :])] if kind == "reduce" else []
        properties = _properties(kind, head)
        return cls.create(
            operands=operands, result_types=types, properties=properties, attributes=attributes, regions=regions
        )


@functools.cache
def op_type(name: str) -> type[HloOp]:
    kind = name.partition(".")[2]
    traits = [] if kind in _EFFECTS else [IsTerminator(), Pure()] if kind == "return" else [Pure()]
    return type(kind.title().replace("_", "") + "Op", (_ShortForm,), {"name": name, "traits": traits_def(*traits)})
