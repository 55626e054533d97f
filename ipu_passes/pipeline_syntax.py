"""The text of a pipeline: `anchor(pass, pass{key=value key="a value"})`."""

import dataclasses
import json
import re
import typing
from typing import Any, NamedTuple, NoReturn

from xdsl.passes import ModulePass

from ipu_target.errors import UsageError
from ipu_target.options import Option, suggest

MAX_NESTING = 16
MAX_LENGTH = 1 << 20
_NAME = r"[A-Za-z_][\w.-]*"


class PipelineItem(NamedTuple):
    """A pass with its options, or an anchor with its children."""

    name: str
    options: list[tuple[str, str]]
    children: "list[PipelineItem] | None"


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

    def items(self, depth: int) -> list[PipelineItem]:
        end = r"\)" if depth else r"\Z"
        items: list[PipelineItem] = []
        if depth > MAX_NESTING:
            self.fail(f"at most {MAX_NESTING} levels of nesting")
        while self.take(end) is None:
            if items and not self.take(","):
                self.fail("',' or ')'" if depth else "','")
            name = self.take(_NAME) or self.fail("the name of a pass")
            if self.take(r"\("):
                items.append(PipelineItem(name, [], self.items(depth + 1)))
            else:
                items.append(PipelineItem(name, self.options() if self.take(r"\{") else [], None))
        return items


def parse_items(text: str) -> list[PipelineItem]:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a pass pipeline may have at most {MAX_LENGTH:,} characters")
    return _Reader(text).items(0)


def build_pass(cls: type[ModulePass], options: list[tuple[str, str]]) -> ModulePass:
    fields = [field.name for field in dataclasses.fields(cls) if field.init]
    values = {}
    for key, text in options:
        if (name := key.replace("-", "_")) not in fields:
            raise UsageError(f"pass '{cls.name}' has no option '{key}'; {suggest(key, map(_key, fields))}")
        option = Option.for_field(name, typing.get_type_hints(cls)[name])
        try:
            empty = not text and option.kind is str and option.default is None
            values[name] = text if empty else option.convert(text.split(",") if option.default == () else text)
        except UsageError as error:
            raise UsageError(f"pass '{cls.name}': {error}") from None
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
