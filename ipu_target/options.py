"""Dataclass fields that double as command-line flags, keywords and pipeline options."""

import dataclasses
import difflib
import os
import re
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
    """One option. Its type follows from its default, or is an integer if it has a lowest value."""

    metavar: str | None
    help: str
    default: Any
    choices: tuple[str, ...] = ()
    low: int | None = None
    high: int = (1 << 63) - 1
    stage: str | None = None
    name: str = ""

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    def convert(self, value: Any) -> Any:
        """Checks a Python value, or reads one from text."""
        if isinstance(self.default, bool):
            if str(value).lower() not in _TRUTH:
                raise UsageError(f"{self.flag} must be true or false, got '{value}'")
            return _TRUTH[str(value).lower()]
        if isinstance(self.default, tuple):
            return tuple(map(self._text, value if isinstance(value, list | tuple) else [value]))
        return self._text(value) if self.low is None else self._integer(value, self.low)

    def _text(self, value: Any) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or not text or "\0" in text:
            raise UsageError(f"{self.flag} needs a name or text, got {value!r}")
        if self.choices and text not in self.choices:
            raise UsageError(f"{self.flag} must be one of {', '.join(self.choices)}, got '{text}'")
        return text

    def _integer(self, value: Any, low: int) -> int:
        if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,30}", value):
            value = int(value)
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise UsageError(f"{self.flag} must be a whole number, got '{value}'")
        if not low <= (number := int(value)) <= self.high:
            span = f"at least {low}" if number < low and self.high >> 62 else f"from {low} to {self.high}"
            raise UsageError(f"{self.flag} must be {span}, got {number}")
        return number


def option(metavar: str | None, help: str, default: Any, choices: tuple[str, ...] = (), **rest: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(metavar, help, default, choices, **rest)})


def options_of(cls: type) -> dict[str, Option]:
    return {f.name: dataclasses.replace(f.metadata["option"], name=f.name) for f in dataclasses.fields(cls)}
