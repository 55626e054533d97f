"""The expression of a pointwise kernel, as a tree and as text: `gelu_tanh.f16(add.f16($0, 0.5))`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ipu_target.numbers import STORAGE

MAX_DEPTH = 16
"""A worker has 16 floating-point registers for the values in flight."""


@dataclass(frozen=True)
class Input:
    index: int

    def __str__(self) -> str:
        return f"${self.index}"


@dataclass(frozen=True)
class Apply:
    """A function whose result is rounded to `dtype`."""

    function: str
    dtype: str
    arguments: tuple["Expression", ...]

    def __str__(self) -> str:
        return f"{self.function}.{self.dtype}({', '.join(map(str, self.arguments))})"


Expression = Input | Apply | float | int

_TOKEN = re.compile(r"\s*(?:(\w+)\.(\w+)\(|\$(\d+)|([-+]?(?:inf|nan|\d+(?:\.\d*)?(?:e[-+]?\d+)?)))")
_AFTER = re.compile(r"\s*([,)])")


def _parse(text: str, position: int, depth: int) -> tuple[Expression, int]:
    if not (token := _TOKEN.match(text, position)):
        raise ValueError(f"has an expression with no value at character {position}")
    function, dtype, index, number = token.groups()
    if index:
        return Input(int(index)), token.end()
    if number:
        return int(number) if number.lstrip("+-").isdigit() else float(number), token.end()
    if dtype not in STORAGE or depth == MAX_DEPTH:
        raise ValueError(f"has an expression of unknown type, or deeper than {MAX_DEPTH}")
    arguments, position = [], token.end()
    while True:
        argument, position = _parse(text, position, depth + 1)
        arguments.append(argument)
        if not (after := _AFTER.match(text, position)):
            raise ValueError(f"has an expression with no ',' or ')' at character {position}")
        position = after.end()
        if after[1] == ")":
            return Apply(function, dtype, tuple(arguments)), position


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Apply:
    """Raises ValueError on malformed text."""
    expression, end = _parse(text, 0, 0)
    if not isinstance(expression, Apply) or text[end:].strip():
        raise ValueError("needs an expression that is one call of a function")
    return expression


def members(expression: Expression) -> Iterator[Apply]:
    """The calls, arguments first."""
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from members(argument)
        yield expression


def reads(expression: Expression) -> list[int]:
    """The index of the input at each place where one is read."""
    return [leaf.index for member in members(expression) for leaf in member.arguments if isinstance(leaf, Input)]


def depth(expression: Expression) -> int:
    return 1 + max(map(depth, expression.arguments)) if isinstance(expression, Apply) else 0


def substitute(expression: Expression, replacement: Callable[[int], Expression]) -> Expression:
    if isinstance(expression, Apply):
        arguments = tuple(substitute(argument, replacement) for argument in expression.arguments)
        return Apply(expression.function, expression.dtype, arguments)
    return replacement(expression.index) if isinstance(expression, Input) else expression
