"""The base of every op, and errors that carry the place in the user's source."""

from collections.abc import Sequence
from typing import NoReturn

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.traits import OpTrait
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.edits import CountsEdits
from ipu_target.errors import IpuError

Position = tuple[str, int, int]
"""A file, and a line and column counted from 1."""


def _leaves(location: Attribute | None) -> list[Attribute]:
    match location:
        case NameLoc():
            return [location, *_leaves(location.location)]
        case CallSiteLoc():
            return _leaves(location.callee)
        case FusedLoc():
            return [leaf for part in getattr(location.locations, "data", ()) for leaf in _leaves(part)]
    return [location] if isinstance(location, FileLineColLoc) else []


def position_of(op: Operation) -> Position | None:
    for leaf in _leaves(op.location):
        if isinstance(leaf, FileLineColLoc):
            return leaf.filename.data, leaf.line.data, leaf.column.data
    return None


def place_of(op: Operation) -> str:
    """Where the user would look for `op`: its position in a file, or else its name in the model."""
    if position := position_of(op):
        return "{}:{}:{}".format(*position)
    names = [leaf.desc for leaf in _leaves(op.location) if isinstance(leaf, NameLoc)]
    name = names[0] if names else op.get_attr_or_prop("label")
    return f"{op.name} '{name.data}'" if isinstance(name, StringAttr) else op.name


class Diagnostic(IpuError):
    """A located error, warning or remark. It prints as `place: severity: message`."""

    def __init__(
        self, place: str, position: Position | None, message: str, severity: str = "error", notes: Sequence[str] = ()
    ):
        super().__init__(place, position, message, severity, notes)
        self.place, self.position, self.message, self.severity, self.notes = place, position, message, severity, notes

    def __str__(self) -> str:
        return "\n".join([f"{self.place}: {self.severity}: {self.message}", *(f"note: {note}" for note in self.notes)])


def error_at(op: Operation, message: str, *notes: str) -> Diagnostic:
    """An error to raise about `op`."""
    return Diagnostic(place_of(op), position_of(op), message, notes=notes)


def located(op: Operation, error: Exception) -> Exception:
    """`error` with the place of `op`, if it is a user's error that has none yet."""
    if isinstance(error, VerifyException):
        return error_at(op, f"'{op.name}' op {str(error).removeprefix('Operation does not verify: ')}")
    return error_at(op, str(error)) if type(error) is IpuError else error


class CostlyToKeep(OpTrait):
    """The op's results take tile memory while they live, so an old one is made again rather than reused."""


class BeginsProgram(OpTrait):
    """The op begins one of several programs. Nothing that was computed before it can be used after it."""

    def verify(self, op: Operation) -> None:
        if (parent := op.parent_op()) is not None and parent.name != "func.func":
            raise VerifyException("expected to be directly inside a function")


class Op(CountsEdits, IRDLOperation):
    """An op whose verifier and pattern failures are located errors. xDSL would print the whole module."""

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        raise located(self, underlying_error)
