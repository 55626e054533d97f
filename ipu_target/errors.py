"""The errors a user can cause. Commands print them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class IpuError(Exception):
    """The input was refused or a check failed. The message names the place and the cause."""


class UsageError(IpuError):
    """A command, pass or function was given options it does not take."""


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Puts `place` in front of any refusal."""
    try:
        yield
    except IpuError as error:
        raise IpuError(f"{place}: {error}") from None
