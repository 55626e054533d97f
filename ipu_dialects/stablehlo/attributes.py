"""StableHLO's attributes, which are kept as they were written and read on demand."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Attribute, Data, ParametrizedAttribute, SpacedOpaqueSyntaxAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

_DEPTHS = dict.fromkeys("([{<", 1) | dict.fromkeys(")]}>", -1)


def skip_until(parser: AttrParser, ends: Callable[[list[MLIRToken], MLIRToken], bool]) -> list[MLIRToken]:
    """Consumes tokens up to one outside all brackets that `ends` accepts, given those before it."""
    tokens: list[MLIRToken] = []
    depth = 0
    while depth or not ends(tokens, parser._current_token):
        depth += _DEPTHS.get(parser._current_token.text, 0)
        if depth < 0 or parser._current_token.kind == MLIRTokenKind.EOF:
            parser.raise_error("unbalanced brackets, or an op that ends before its types")
        tokens.append(parser._consume_token())
    return tokens


def text_of(tokens: list[MLIRToken]) -> str:
    """The source that `tokens` span, on one line."""
    source = tokens[0].span.input.content[tokens[0].span.start : tokens[-1].span.end] if tokens else ""
    return " ".join(source.split())


class Verbatim(Data[str]):
    """An attribute such as `#stablehlo.gather<offset_dims = [2], ...>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return text_of(skip_until(parser, lambda before, token: token.text == ">"))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class Word(Data[str], SpacedOpaqueSyntaxAttribute):
    """An attribute such as `#stablehlo<precision DEFAULT>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class TokenType(ParametrizedAttribute, TypeAttribute):
    """What orders side effects. No op that takes one is supported."""

    name = "stablehlo.token"


def _family(base: type[Attribute], names: str, dialect: str = "stablehlo") -> dict[str, Any]:
    return {name: irdl_attr_definition(type(name, (base,), {"name": f"{dialect}.{name}"})) for name in names.split()}


STRUCTS = _family(Verbatim, "channel_handle conv dot dot_algorithm gather output_operand_alias result_accuracy scatter")
WORDS = _family(
    Word,
    "comparison_direction comparison_type fft_type precision rng_algorithm rng_distribution transpose",
)
STABLEHLO_ATTRIBUTES: list[type[Attribute]] = [*STRUCTS.values(), *WORDS.values(), TokenType]
SDY_ATTRIBUTES = list(_family(Verbatim, "mesh op_sharding_rule sharding sharding_per_value", "sdy").values())
