"""Expands macros, repeats, conditions and included files, leaving plain statements."""

import contextlib
import itertools
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.files import read_text
from ipu_target.isa.assembly import source
from ipu_target.isa.assembly.source import CHARACTER, NAME, STRING, Statement, identifier, unquoted

MAX_STATEMENTS = 400_000
MAX_CHARACTERS = 1 << 22
MAX_DEPTH = 64
_REPEATS = (".rept", ".rep", ".irp", ".irpc")
_TESTS = {".if": operator.ne, ".ifne": operator.ne, ".ifeq": operator.eq, ".ifgt": operator.gt, ".ifge": operator.ge}
_TESTS |= {".iflt": operator.lt, ".ifle": operator.le, ".elseif": operator.ne}
_CONDITIONS = {*_TESTS, ".ifdef", ".ifndef", ".ifnotdef", ".ifb", ".ifnb", ".ifc", ".ifnc", ".ifeqs", ".ifnes"}
_CONDITIONS -= {".elseif"}
_ENDS = (
    {".macro": (".endm", ".endmacro")} | dict.fromkeys(_REPEATS, (".endr",)) | dict.fromkeys(_CONDITIONS, (".endif",))
)
_STRAY = {".endm": ".macro", ".endmacro": ".macro", ".endr": ".rept"} | dict.fromkeys(
    (".else", ".elseif", ".endif"), ".if"
)
_HEAD = re.compile(r"([\w.$]*)\s*(.*)", re.DOTALL)
_PARAMETER = re.compile(rf"({NAME})(?::(req|vararg))?(?:\s*=\s*(.*))?")
_USE = re.compile(r"\\(@|\w+)(?:\\\(\))?|\\\(\)")
_SEPARATOR = re.compile(rf"{STRING}|{CHARACTER}|[(),]|(?<=[\w.)\"'])\s+(?=[\w.$(\"'])")


class Macro(NamedTuple):
    """`defaults` has every parameter, with None for one that is required. `rest` takes all further arguments."""

    defaults: dict[str, str | None]
    rest: str
    body: list[Statement]


class _Exit(Exception):
    """`.exitm` was reached."""


def head(statement: Statement) -> tuple[str, str]:
    """A statement's first word, and the rest."""
    match = _HEAD.match(statement.text)
    assert match
    return match[1], match[2]


def _spans(text: str) -> list[tuple[int, int]]:
    """A macro's arguments are separated by commas, or by spaces that no operator or bracket bridges."""
    found, start, depth = [], 0, 0
    for match in _SEPARATOR.finditer(text):
        depth += (match[0] == "(") - (match[0] == ")")
        if (match[0] == "," or match[0].isspace()) and not depth:
            found.append((start, match.start()))
            start = match.end()
    return [*found, (start, len(text))] if text else []


def _words(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in _spans(text)]


def _bind(name: str, macro: Macro, text: str) -> dict[str, str]:
    given: dict[str, str] = {}
    positions, spans = iter(macro.defaults), _spans(text)
    for start, end in spans:
        key, equals, value = (part.strip() for part in text[start:end].partition("="))
        if equals and key in macro.defaults and not value.startswith("="):
            start = text.index("=", start) + 1
        else:
            key = next(positions, None)
        if key is None:
            raise IpuError(f"the macro '{name}' takes {len(macro.defaults)} arguments, got {len(spans)}")
        if key == macro.rest:
            given[key] = text[start:].strip()
            break
        if value := text[start:end].strip():
            given[key] = unquoted(value)
    values = macro.defaults | given
    if missing := [key for key, value in values.items() if value is None]:
        raise IpuError(f"the macro '{name}' needs a value for '{missing[0]}'")
    return {key: value or "" for key, value in values.items()}


class Expander:
    """Hands each plain statement to `emit` as it is reached, since conditions depend on what came before."""

    def __init__(
        self, emit: Callable[[Statement, str, str], None], number: Callable[[str], int], defined: Callable[[str], bool]
    ):
        self._emit, self._number, self._defined = emit, number, defined
        self._macros: dict[str, Macro] = {}
        self._calls = self._depth = self._statements = self._characters = 0

    def run(self, statements: Iterable[Statement]) -> None:
        stream = iter(statements)
        for statement in stream:
            try:
                self._step(statement, stream)
            except (IpuError, RecursionError) as error:
                raise statement.error(error) from None

    def _step(self, statement: Statement, stream: Iterator[Statement]) -> None:
        word, rest = head(statement)
        self._charge(1, 0)
        if word in self._macros and rest != ":":
            self._call(statement, _bind(word, self._macros[word], rest), self._macros[word].body)
        elif not word.startswith(".") or rest == ":":
            self._emit(statement, word, rest)
        elif word in _CONDITIONS:
            self._choose(self._block(statement, word, stream))
        elif word in _REPEATS:
            self._repeat(statement, word, rest, self._block(statement, word, stream)[0][1])
        elif word == ".macro":
            self._define(rest, self._block(statement, word, stream)[0][1])
        elif word == ".purgem":
            if not self._macros.pop(rest, None):
                raise IpuError(f"there is no macro '{rest}'")
        elif word == ".include":
            path = os.path.join(os.path.dirname(statement.file), unquoted(rest).replace("\0", ""))
            self._call(statement, {}, source.statements(read_text(path, MAX_CHARACTERS), path))
        elif word == ".exitm" and self._depth:
            raise _Exit
        elif word in _STRAY:
            raise IpuError(f"{word} has no {_STRAY[word]} before it")
        else:
            self._emit(statement, word, rest)

    def _charge(self, statements: int, characters: int) -> None:
        self._statements += statements
        self._characters += characters
        if self._statements > MAX_STATEMENTS or self._characters > MAX_CHARACTERS:
            raise IpuError("the source expands to far more than a tile can hold")

    def _block(
        self, opener: Statement, word: str, stream: Iterator[Statement]
    ) -> list[tuple[Statement, list[Statement]]]:
        """The statements up to the block's end. A condition has one list for each arm, with its heading."""
        arms: list[tuple[Statement, list[Statement]]] = [(opener, [])]
        ends, depth = _ENDS[word], 0
        for statement in stream:
            self._charge(1, 0)
            inner = head(statement)[0] if statement.text[0] == "." else ""
            depth += (_ENDS.get(inner) == ends) - (inner in ends)
            if depth < 0:
                return arms
            if not depth and word in _CONDITIONS and inner in (".else", ".elseif"):
                if head(arms[-1][0])[0] == ".else":
                    raise statement.error(f"{inner} comes after the .else")
                arms.append((statement, []))
            else:
                arms[-1][1].append(statement)
        raise IpuError(f"{word} has no {ends[0]}")

    def _holds(self, word: str, rest: str) -> bool:
        if word in _TESTS:
            return _TESTS[word](self._number(rest), 0)
        if word.endswith("def"):
            return self._defined(identifier(rest)) == (word == ".ifdef")
        if word in (".ifb", ".ifnb"):
            return bool(rest) == (word == ".ifnb")
        if word == ".else":
            return True
        left, _, right = rest.partition(",")
        return (unquoted(left.strip()) == unquoted(right.strip())) == (word in (".ifc", ".ifeqs"))

    def _choose(self, arms: list[tuple[Statement, list[Statement]]]) -> None:
        for heading, body in arms:
            try:
                holds = self._holds(*head(heading))
            except IpuError as error:
                raise heading.error(error) from None
            if holds:
                self.run(body)
                return

    def _repeat(self, statement: Statement, word: str, rest: str, body: list[Statement]) -> None:
        if word in (".rept", ".rep"):
            if (count := self._number(rest)) < 0:
                raise IpuError(f"the count is negative: {count}")
            self._charge(count, 0)
            self.run(itertools.chain.from_iterable(itertools.repeat(body, count)))
            return
        name, *values = _words(rest) or [""]
        for value in (values if word == ".irp" else unquoted("".join(values))) or [""]:
            self.run(self._substituted(body, {identifier(name): unquoted(value)}, statement))

    def _define(self, text: str, body: list[Statement]) -> None:
        name, *parameters = _words(text) or [""]
        if identifier(name) in self._macros:
            raise IpuError(f"the macro '{name}' is already defined")
        defaults, rest = {}, ""
        for parameter in parameters:
            if not (match := _PARAMETER.fullmatch(parameter)) or match[1] in defaults or rest:
                raise IpuError(f"'{parameter}' cannot be a parameter here")
            defaults[match[1]] = None if match[2] == "req" else unquoted(match[3] or "")
            rest = match[1] if match[2] == "vararg" else ""
        self._macros[name] = Macro(defaults, rest, body)

    def _call(self, caller: Statement, values: dict[str, str], body: list[Statement]) -> None:
        if self._depth >= MAX_DEPTH:
            raise IpuError(f"macros and included files are nested more than {MAX_DEPTH} deep")
        values = values | {"@": str(self._calls)}
        self._calls += 1
        self._depth += 1
        with contextlib.suppress(_Exit):
            self.run(self._substituted(body, values, caller))
        self._depth -= 1

    def _substituted(self, body: list[Statement], values: dict[str, str], caller: Statement) -> Iterator[Statement]:
        def value(use: re.Match[str]) -> str:
            """A name that is not ours belongs to an inner block, and keeps the `\\()` that ends it."""
            found = values.get(use[1], use[0]) if use[1] else ""
            self._charge(0, len(found))
            return found

        for text, file, line, column, _ in body:
            pieces = [piece for piece, _ in source.split(_USE.sub(value, text))] if "\\" in text else [text]
            yield from (Statement(piece, file, line, column, caller) for piece in pieces)
