"""Dimensions that exporters write as formulas, such as `past + seq` or `floor(height/2)`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

MAX_FORMULA_LENGTH = 1000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "max": max,
    "min": min,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
}


def _value(tree: ast.expr, size_of: Callable[[str], int]) -> Fraction:
    match tree:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.Name(id=name):
            return Fraction(size_of(name))
        case ast.UnaryOp(op=op, operand=operand):
            function, operands = _OPERATORS[type(op)], [operand]
        case ast.BinOp(left=left, op=op, right=right):
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands):
            function = _FUNCTIONS[name.lower()]
        case _:
            raise ValueError("not a formula")
    return Fraction(function(*(_value(operand, size_of) for operand in operands)))


def _evaluate(dimension: str, size_of: Callable[[str], int]) -> Fraction | None:
    if len(dimension) > MAX_FORMULA_LENGTH:
        return None
    try:
        return _value(ast.parse(dimension.strip(), mode="eval").body, size_of)
    except (SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def terms(dimension: str) -> list[str]:
    """The names in a formula. Any other dimension is its own only term."""
    names: list[str] = []

    def note(name: str) -> int:
        names.append(name)
        return 1000 + len(names)  # Large and distinct, so that no divisor is 0.

    return [dimension] if _evaluate(dimension, note) is None else list(dict.fromkeys(names))


def size_of(dimension: str, sizes: Mapping[str, int]) -> int | None:
    """The size that the dimension was given, or else the one that follows from its terms, if any does."""
    if dimension in sizes:
        return sizes[dimension]
    value = _evaluate(dimension, sizes.__getitem__)
    return int(value) if value is not None and value.denominator == 1 and value >= 0 else None
