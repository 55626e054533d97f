"""Cuts source text into statements that know where they came from."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ipu_target.errors import IpuError

STRING = r'"(?:[^"\\\n]|\\.)*+"'
CHARACTER = r"'(?:[^\\\n]|\\.)'"
NAME = r"[A-Za-z_.$][\w.$]*+"
_COMMENT = re.compile(rf"{STRING}|{CHARACTER}|(/\*(?s:.*?)(?:\*/|\Z))|(//.*|#.*)")
_MARKER = re.compile(r'#(?:line)? (\d{1,9}) "([^"]*)"')
_PREPROCESSOR = re.compile(r'#(?:\s*include\s*["<]|(?:define|undef|if|ifdef|ifndef|else|elif|endif)\b)')
_STATEMENT = re.compile(
    rf"(?:[\w.$@]|\\(?:\(\))?)++\s*+:|[{{}}]|(?![\s;])(?:[^;{{}}\"']++|{STRING}|{CHARACTER}|[\"'])++"
)
_PIECE = re.compile(rf"{STRING}|{CHARACTER}|[(),]")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))")
_CONTROLS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"b": b"\b", b"f": b"\f"}
_SHOWN = 160


class SourceError(IpuError):
    """An error that already names its place."""


class Statement(NamedTuple):
    """A label with its colon, a brace, a directive or an instruction. `caller` is the macro call that made it."""

    text: str
    file: str
    line: int
    column: int
    caller: "Statement | None" = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def error(self, cause: object) -> SourceError:
        if isinstance(cause, SourceError):
            return cause
        if isinstance(cause, RecursionError):
            cause = "this is nested too deeply, or defined by itself"
        notes, caller = {}, self.caller
        while caller:
            notes[f"\n{caller.place}: note: expanded from here"] = None
            caller = caller.caller
        return SourceError(f"{self.place}: {cause}\n    {self.text[:_SHOWN]}{''.join(notes)}")


def split(line: str) -> Iterator[tuple[str, int]]:
    """The statements in a line that has no comment, each with its column."""
    return ((match[0].rstrip(), match.start() + 1) for match in _STATEMENT.finditer(line))


def statements(text: str, file: str) -> list[Statement]:
    """The line markers that the C preprocessor leaves are followed, so errors name the original line."""

    def blank(match: re.Match[str]) -> str:
        if match[1] and not match[1][2:].endswith("*/"):
            raise Statement("/*", file, text.count("\n", 0, match.start()) + 1, 1).error("this comment never ends")
        if match[1]:
            return re.sub(".", " ", match[1])
        starts_line = match[2] and not text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
        return "" if match[2] and not starts_line else match[0]

    found, number = [], 0
    for line in _COMMENT.sub(blank, text).split("\n"):
        number += 1
        if not (bare := line.lstrip()).startswith(("#", "//")):
            found += [Statement(piece, file, number, column) for piece, column in split(line)]
        elif marker := _MARKER.match(bare):
            number, file = int(marker[1]) - 1, marker[2]
        elif _PREPROCESSOR.match(bare):
            cause = "this line is for the C preprocessor; run `cpp -x assembler-with-cpp` on the file first"
            raise Statement(bare, file, number, 1).error(cause)
    return found


def arguments(text: str) -> list[str]:
    """The text between the commas that lie outside brackets and quotes."""
    if "(" not in text and '"' not in text and "'" not in text:
        return [piece.strip() for piece in text.split(",")] if text else []
    found, start, depth = [], 0, 0
    for match in _PIECE.finditer(text):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[0] == "," and not depth:
            found.append(text[start : match.start()].strip())
            start = match.end()
    return [*found, text[start:].strip()]


def unescape(text: str) -> bytes:
    def byte(match: re.Match[bytes]) -> bytes:
        if match[3]:
            return _CONTROLS.get(match[3], match[3])
        return bytes([int(match[1], 8) & 255 if match[1] else int(match[2], 16)])

    return _ESCAPE.sub(byte, text.encode())


def string(text: str) -> bytes:
    if not re.fullmatch(STRING, text):
        raise IpuError(f"expected a string in double quotes, got '{text}'")
    return unescape(text[1:-1])


def unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(STRING, text) else text


def identifier(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise IpuError(f"expected a name, got '{text}'")
    return text
