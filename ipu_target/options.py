"""Dataclass fields that double as command-line flags, keywords and pipeline options."""

import dataclasses
import difflib
import os
import re
import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ipu_target.errors import UsageError

_TRUTH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message about a name that is not among `known`."""
    known = sorted(known)
    if close := difflib.get_close_matches(name[:100], known, n=1):
        return f"did you mean '{close[0]}'?"
    return f"expected one of: {', '.join(known)}" if known else "there are none"


def close_match(name: str, known: Iterable[str]) -> str:
    """Like `suggest` where there are too many names to list: a clause to add to the message, or nothing."""
    return "".join(f"; did you mean '{close}'?" for close in difflib.get_close_matches(name[:100], sorted(known), n=1))


@dataclass(frozen=True)
class Option:
    """One option. `kind` is bool, int, float or str. If its default is a tuple, it takes several of those."""

    metavar: str | None
    help: str
    default: Any
    choices: tuple[str, ...] = ()
    low: int = -(1 << 63)
    high: int = (1 << 63) - 1
    stage: str | None = None
    name: str = ""
    kind: type = str

    @staticmethod
    def for_field(name: str, hint: Any) -> "Option":
        """The option that a dataclass field with this type hint is."""
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin in (typing.Union, types.UnionType):
            return Option.for_field(name, next(argument for argument in arguments if argument is not type(None)))
        if origin is tuple:
            return dataclasses.replace(Option.for_field(name, arguments[0]), default=())
        if origin is typing.Literal:
            return Option(None, "", None, tuple(map(str, arguments)), name=name, kind=type(arguments[0]))
        return Option(None, "", None, name=name, kind=hint if hint in (bool, int, float) else str)

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    def convert(self, value: Any) -> Any:
        """Checks a Python value, or reads one from text."""
        if isinstance(self.default, tuple):
            return tuple(map(self._one, value if isinstance(value, list | tuple) else [value]))
        return self._one(value)

    def _one(self, value: Any) -> Any:
        checked = {bool: self._truth, int: self._integer, float: self._real, str: self._text}[self.kind](value)
        if self.choices and str(checked) not in self.choices:
            raise UsageError(f"{self.flag} must be one of {', '.join(self.choices)}, got '{checked}'")
        return checked

    def _truth(self, value: Any) -> bool:
        if str(value).lower() not in _TRUTH:
            raise UsageError(f"{self.flag} must be true or false, got '{value}'")
        return _TRUTH[str(value).lower()]

    def _real(self, value: Any) -> float:
        try:
            return float(value)
        except ValueError:
            raise UsageError(f"{self.flag} must be a number, got '{value}'") from None

    def _text(self, value: Any) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or not text or "\0" in text:
            raise UsageError(f"{self.flag} needs a name or text, got {value!r}")
        return text

    def _integer(self, value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,30}", value):
            value = int(value)
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise UsageError(f"{self.flag} must be a whole number, got '{value}'")
        if not (low := self.low) <= (number := int(value)) <= self.high:
            span = f"at least {low}" if number < low and self.high >> 62 else f"from {low} to {self.high}"
            raise UsageError(f"{self.flag} must be {span}, got {number}")
        return number


def option(metavar: str | None, help: str, default: Any, choices: tuple[str, ...] = (), **rest: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(metavar, help, default, choices, **rest)})


def options_of(cls: type) -> dict[str, Option]:
    hints = typing.get_type_hints(cls)
    return {
        f.name: dataclasses.replace(f.metadata["option"], name=f.name, kind=Option.for_field("", hints[f.name]).kind)
        for f in dataclasses.fields(cls)
    }
