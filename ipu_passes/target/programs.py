"""The programs of a target function that has several."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation

from ipu_dialects import target
from ipu_dialects.base import error_at


def programs_of(body: Block) -> dict[target.ProgramOp, list[Operation]]:
    """The ops from each marker up to the next."""
    programs: dict[target.ProgramOp, list[Operation]] = {}
    ops: list[Operation] = []
    for op in body.ops:
        if isinstance(op, target.ProgramOp):
            if any(op.label == other.label for other in programs):
                raise error_at(op, f"there are two programs called '{op.label.data}'")
            ops = programs[op] = []
        else:
            ops.append(op)
    return programs


def ports_of(program: target.ProgramOp, names: Sequence[str]) -> list[str]:
    return [name for name in names if name.startswith(f"{program.label.data}/")]
