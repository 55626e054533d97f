"""The parts of MLIR's syntax that xDSL's parser refuses or misreads."""

import contextlib
import functools
import math
import re
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NoneAttr,
    i1,
)
from xdsl.parser import AttrParser, Parser, ParserState
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral


class _Lexer(MLIRLexer):
    """Takes linear time on an unclosed string, and reads `1e-06` and the UTF-8 that xDSL itself prints."""

    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
    _fractional_suffix_regex = re.compile(r"\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+")

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        token = super()._lex_string_literal(start_pos)
        if token.kind == MLIRTokenKind.BYTES_LIT:
            with contextlib.suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token


class _Element(AttrParser._TensorLiteralElement):
    def to_type(self, parser: AttrParser, type: Any) -> Any:
        """A float in hex gives its bits, which is how infinities and NaN are written."""
        if isinstance(type, AnyFloat) and isinstance(self.value, int) and self.span.text.startswith("0x"):
            return type.unpack(self.value.to_bytes(type.compile_time_size, "little"), 1)[0]
        return super().to_type(parser, type)


class MlirParser(Parser):
    def __init__(self, context: Context, text: str, name: str):
        super().__init__(context, "", name)
        self._parser_state = ParserState(_Lexer(Input(text, name)))
        self._later_locations: dict[str, LocationAttr | None] = {}

    def _parse_tensor_literal_element(self) -> AttrParser._TensorLiteralElement:
        element = super()._parse_tensor_literal_element()
        return _Element(element.is_negative, element.value, element.span)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """MLIR packs booleans in hex eight to a byte."""
        start = self.pos
        if type is None and self.parse_optional_punctuation("<") and (text := self.parse_optional_str_literal()):
            self.parse_punctuation(">")
            self.parse_punctuation(":")
            dense = self._parse_dense_literal_type()
            count = math.prod(dense.get_shape())
            if dense.element_type == i1 and count > 8 and len(text) - 2 == 2 * -(-count // 8):
                bits = np.unpackbits(np.frombuffer(bytes.fromhex(text[2:]), np.uint8), count=count, bitorder="little")
                return DenseIntOrFPElementsAttr(dense, BytesAttr(bits.tobytes()))
        self._resume_from(start)
        return super().parse_dense_int_or_fp_elements_attr(type)

    @functools.cached_property
    def _location_aliases(self) -> dict[str, int]:
        """Where the definition of each begins."""
        matches = re.finditer(r"(?m)^[ \t]*(#[\w$.-]+)\s*=\s*loc\(", self.lexer.input.content)
        return {match[1]: match.end() for match in matches}

    def _parse_later_location(self) -> LocationAttr:
        """MLIR prints the aliases of locations after the module that uses them."""
        alias = self._consume_token()
        if alias.text not in self._later_locations:
            self._later_locations[alias.text], after = None, self.pos
            self._resume_from(self._location_aliases[alias.text])
            self._later_locations[alias.text] = self._parse_location()
            self._resume_from(after)
        if (location := self._later_locations[alias.text]) is None:
            self.raise_error(f"the location {alias.text} is defined by itself", alias.span)
        return location

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        is_alias = token.kind == MLIRTokenKind.HASH_IDENT
        if is_alias and token.text not in self.attribute_aliases and token.text in self._location_aliases:
            return self._parse_later_location()
        if self.parse_optional_keyword("fused"):
            if self.parse_optional_punctuation("<"):
                self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(tuple(parts), NoneAttr())
        location = super()._parse_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):  # A range; we keep its start.
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location
