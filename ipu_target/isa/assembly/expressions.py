"""Expressions, with the operators, precedence and 64-bit arithmetic of the GNU assembler."""

import functools
import operator
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.isa.assembly.source import CHARACTER, NAME, unescape
from ipu_target.isa.objects import Section


class Address(NamedTuple):
    """`addend` bytes past the symbol `name`. The symbol is at `offset` in `section`, or with none in another object."""

    name: str
    section: Section | None
    offset: int
    addend: int = 0

    @property
    def base(self) -> Section | str:
        """What moves when the object is linked."""
        return self.section or self.name


class Operation(NamedTuple):
    symbol: str
    left: "Expression"
    right: "Expression"


# A string is a name whose value is not known yet.
Expression = int | str | Address | Operation


def _quotient(left: int, right: int) -> int:
    if not right:
        raise IpuError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _comparison(compare: Callable[[int, int], bool]) -> tuple[int, Callable[[int, int], int]]:
    return 3, lambda left, right: -compare(left, right)


_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "||": (1, lambda left, right: int(bool(left or right))),
    "&&": (2, lambda left, right: int(bool(left and right))),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<>": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "|": (5, operator.or_),
    "^": (5, operator.xor),
    "&": (5, operator.and_),
    "*": (6, operator.mul),
    "/": (6, _quotient),
    "%": (6, lambda left, right: left - right * _quotient(left, right)),
    "<<": (6, lambda left, right: left << right % 64),
    ">>": (6, lambda left, right: left % (1 << 64) >> right % 64),
}
_TOKEN = re.compile(rf"\d+\.\d*(?:e[-+]?\d+)?\w*|\d\w*|{NAME}|{CHARACTER}|\|\||&&|<<|>>|<>|[<>=!]=|\S")
_HALF = re.compile(r"(\d+\.\d*(?:e[-+]?\d+)?|inf)h", re.ASCII)
_INTEGER = re.compile(r"(?:0x([0-9a-f]{1,16})|0b([01]{1,64})|(0[0-7]{0,22})|([1-9][0-9]{0,19}))u?l{0,2}", re.IGNORECASE)
_REFERENCE = re.compile(rf"{NAME}|[0-9]{{1,9}}[fb]")


def combine(symbol: str, left: Expression, right: Expression) -> Expression:
    """The result if it can be known, and otherwise the operation."""
    if isinstance(left, int) and isinstance(right, int):
        return (_BINARY[symbol][1](left, right) + (1 << 63)) % (1 << 64) - (1 << 63)
    if symbol == "+" and isinstance(left, int) and isinstance(right, Address):
        left, right = right, left
    if symbol in ("+", "-") and isinstance(left, Address) and isinstance(right, int):
        return left._replace(addend=_BINARY[symbol][1](left.addend, right))
    if symbol == "-" and isinstance(left, Address) and isinstance(right, Address) and left.base == right.base:
        return left.offset + left.addend - right.offset - right.addend
    return Operation(symbol, left, right)


def _half(token: str) -> int:
    try:
        return int.from_bytes(struct.pack("<e", float(token[:-1])), "little")
    except OverflowError:
        raise IpuError(f"{token} is too large for an f16") from None


def _atom(token: str) -> Expression:
    if match := _INTEGER.fullmatch(token):
        digits, base = next(pair for pair in zip(match.groups(), (16, 2, 8, 10), strict=True) if pair[0])
        if (value := int(digits, base)) < 1 << 64:
            return combine("+", value, 0)
    if _HALF.fullmatch(token):
        return _half(token)
    if _REFERENCE.fullmatch(token):
        return token
    if re.fullmatch(CHARACTER, token):
        return unescape(token[1:-1])[0]
    if token[0].isdigit():
        raise IpuError(f"'{token[:40]}' is neither a 64-bit integer nor an f16 such as 1.5h")
    raise IpuError(f"expected a number or a name, got '{token}'")


def _unary(tokens: list[str]) -> Expression:
    if not tokens:
        raise IpuError("a number or a name is missing")
    token = tokens.pop()
    if token == "-" and tokens and _HALF.fullmatch(tokens[-1]):
        return _half(tokens.pop()) | 0x8000
    if token in ("-", "+"):
        return combine(token, 0, _unary(tokens))
    if token == "~":
        return combine("^", -1, _unary(tokens))
    if token == "!":
        return combine("&", 1, combine("==", 0, _unary(tokens)))
    if token != "(":
        return _atom(token)
    inner = _binary(tokens, 1)
    if not tokens or tokens.pop() != ")":
        raise IpuError("a ')' is missing")
    return inner


def _binary(tokens: list[str], lowest: int) -> Expression:
    left = _unary(tokens)
    while tokens and tokens[-1] in _BINARY and (level := _BINARY[tokens[-1]][0]) >= lowest:
        left = combine(tokens.pop(), left, _binary(tokens, level + 1))
    return left


@functools.lru_cache(maxsize=1 << 12)
def parse(text: str) -> Expression:
    tokens = _TOKEN.findall(text)[::-1]
    expression = _binary(tokens, 1)
    if tokens:
        raise IpuError(f"unexpected '{tokens[-1]}'; is an operator or a comma missing?")
    return expression


def evaluate(expression: Expression, lookup: Callable[[str], Expression]) -> Expression:
    """The expression with each name replaced by what `lookup` gives."""
    if isinstance(expression, str):
        return lookup(expression)
    if isinstance(expression, Operation):
        return combine(expression.symbol, evaluate(expression.left, lookup), evaluate(expression.right, lookup))
    return expression
