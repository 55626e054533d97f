"""The errors a user can cause. Commands print them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class IpuError(Exception):
    """The input was refused or a check failed. The message names the place and the cause."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class UsageError(IpuError):
    """A command, pass or function was given options it does not take."""


def printable(text: str) -> str:
    """Names come from models, and must not carry escape codes to the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Puts `place` in front of any refusal."""
    try:
        yield
    except IpuError as error:
        raise IpuError(f"{place}: {error}") from None
