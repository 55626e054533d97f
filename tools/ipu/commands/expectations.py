"""`--verify-diagnostics`: the `// expected-error {{text}}` comments of a file, held against what was reported."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ipu_dialects.base import Diagnostic

_COMMENT = re.compile(
    r"//.*?expected-(error|warning|remark)(-re)?\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    pattern: str
    text: str
    line: int | None
    written_at: int

    def matches(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.position[1] if diagnostic.position else None
        same_kind = (self.severity, self.line) == (diagnostic.severity, line)
        return same_kind and re.search(self.pattern, diagnostic.message) is not None


def _pattern(text: str, regular: bool) -> str:
    """In the `-re` form, the parts between double braces are regular expressions."""
    parts = re.split(r"\{\{(.*?)\}\}", text) if regular else [text]
    pattern = "".join(part if index % 2 else re.escape(part) for index, part in enumerate(parts))
    try:
        return re.compile(pattern).pattern
    except re.error:
        return re.escape(text)


def _expectations(text: str, first_line: int) -> list[_Expectation]:
    found = {number: m for number, line in enumerate(text.split("\n"), first_line) if (m := _COMMENT.search(line))}
    expectations = []
    for number, match in found.items():
        severity, regular, where, message = match.groups()
        if step := {"above": -1, "below": 1}.get(where):
            line = number + step
            while line in found:
                line += step
        else:
            line = None if where == "unknown" else number + int(where or 0)
        expectations.append(_Expectation(severity, _pattern(message, bool(regular)), message, line, number))
    return expectations


def mismatches(text: str, name: str, first_line: int, reported: Sequence[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that was not expected, and for each expected one that was not reported."""
    waiting = _expectations(text, first_line)
    errors = []
    for diagnostic in reported:
        if expectation := next((e for e in waiting if e.matches(diagnostic)), None):
            waiting.remove(expectation)
        else:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic(diagnostic.place, diagnostic.position, message))
    for missed in waiting:
        message = f'expected {missed.severity} "{missed.text}" was not produced'
        errors.append(Diagnostic(f"{name}:{missed.written_at}:1", (name, missed.written_at, 1), message))
    return errors
