"""The text of a pipeline: `anchor(pass, pass{key=value key="a value"})`."""

import dataclasses
import json
import re
import types
import typing
from typing import Any, NamedTuple, NoReturn

from xdsl.passes import ModulePass

from ipu_target.errors import UsageError
from ipu_target.options import suggest

MAX_NESTING = 16
MAX_LENGTH = 1 << 20
_NAME = r"[A-Za-z_][\w.-]*"


class Node(NamedTuple):
    """A pass with its options, or an anchor with its children."""

    name: str
    options: list[tuple[str, str]]
    children: "list[Node] | None"


class _Reader:
    def __init__(self, text: str):
        self.text, self.at = text, 0

    def take(self, pattern: str, skip: str = r"\s*") -> str | None:
        if match := re.compile(f"{skip}({pattern})").match(self.text, self.at):
            self.at = match.end()
            return match[1]
        return None

    def fail(self, expected: str) -> NoReturn:
        found = f"'{self.text[self.at : self.at + 20]}'" if self.text[self.at :].strip() else "the end"
        raise UsageError(f"pass pipeline, column {self.at + 1}: expected {expected}, found {found}")

    def value(self) -> str:
        if quoted := self.take(r'"(?:[^"\\]|\\.)*+"', skip=""):
            try:
                return json.loads(quoted)
            except ValueError:
                return quoted[1:-1]
        if quoted := self.take(r"'[^']*'", skip=""):
            return quoted[1:-1]
        return self.take(r"""[^\s{}"']+""", skip="") or self.fail("a value")

    def options(self) -> list[tuple[str, str]]:
        options = []
        while not self.take(r"\}"):
            key = self.take(_NAME) or self.fail("an option or '}'")
            options.append((key, self.value() if self.take("=", skip="") else "true"))
            if re.match(r"[-\w]*,(?:[-\w]+=|$)", options[-1][1]):
                raise UsageError(f"pass pipeline: options are separated by spaces, not commas: {key}={options[-1][1]}")
        return options

    def nodes(self, depth: int) -> list[Node]:
        end = r"\)" if depth else r"\Z"
        nodes: list[Node] = []
        if depth > MAX_NESTING:
            self.fail(f"at most {MAX_NESTING} levels of nesting")
        while self.take(end) is None:
            if nodes and not self.take(","):
                self.fail("',' or ')'" if depth else "','")
            name = self.take(_NAME) or self.fail("the name of a pass")
            if self.take(r"\("):
                nodes.append(Node(name, [], self.nodes(depth + 1)))
            else:
                nodes.append(Node(name, self.options() if self.take(r"\{") else [], None))
        return nodes


def parse_nodes(text: str) -> list[Node]:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a pass pipeline may have at most {MAX_LENGTH:,} characters")
    return _Reader(text).nodes(0)


def _convert(text: str, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return _convert(text, next(argument for argument in arguments if argument is not type(None)))
    if origin is tuple:
        return tuple(_convert(part, arguments[0]) for part in text.split(","))
    choices = arguments if origin is typing.Literal else (True, False) if hint is bool else ()
    if choices:
        return {_text(choice): choice for choice in choices}[text]
    return hint(text) if hint in (int, float) else text


def build_pass(cls: type[ModulePass], options: list[tuple[str, str]]) -> ModulePass:
    fields = [field.name for field in dataclasses.fields(cls) if field.init]
    values = {}
    for key, text in options:
        if (name := key.replace("-", "_")) not in fields:
            raise UsageError(f"pass '{cls.name}' has no option '{key}'; {suggest(key, map(_key, fields))}")
        hint = typing.get_type_hints(cls)[name]
        try:
            values[name] = _convert(text, hint)
        except (KeyError, ValueError):
            kind = hint.__name__ if isinstance(hint, type) else hint
            raise UsageError(f"option '{key}' of pass '{cls.name}' must be {kind}, got '{text}'") from None
    if missing := sorted(cls.required_fields() - set(values)):
        raise UsageError(f"pass '{cls.name}' needs the option '{_key(missing[0])}'")
    return cls(**values)


def _key(name: str) -> str:
    return name.replace("_", "-")


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def spell(name: str, options: list[tuple[str, Any]]) -> str:
    """The text that parses back to this pass and these options."""
    texts = [(_key(key), _text(value)) for key, value in options]
    parts = [
        f"{key}={text if re.fullmatch(r'[-+,./:=0-9A-Za-z_]+', text) else json.dumps(text)}" for key, text in texts
    ]
    return f"{name}{{{' '.join(parts)}}}" if parts else name
