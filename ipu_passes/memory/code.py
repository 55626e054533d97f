"""The machine code that a program calls, assembled far enough to know its size."""

from collections.abc import Iterable
from functools import lru_cache

from xdsl.dialects.func import FuncOp

from ipu_device import runtime
from ipu_device.kernels import Body, Specialisation, Unit
from ipu_dialects import low
from ipu_dialects.base import located
from ipu_passes.codegen import body_of
from ipu_passes.cost.steps import specialisation
from ipu_target import isa
from ipu_target.errors import IpuError

Callee = Specialisation | runtime.Routine
ROUTINES = (runtime.WORKER_BARRIER, runtime.PATCH_ROW, runtime.PATCH_ROW_WORKERS, runtime.COMPLETE)
"""Those that the code between kernels calls."""


def callee_of(op: low.CallOp | low.CopyOp | low.FillOp) -> Callee:
    return runtime.FILL_ZERO if isinstance(op, low.FillOp) else specialisation(op)


def body_for(callee: Callee) -> Body | None:
    return (runtime.UNIT,) if isinstance(callee, runtime.Routine) else body_of(callee)


def stand_in(symbol: str) -> Unit:
    """What lies at the address of a kernel with no code. A simulator runs the model instead, and a card would stop."""
    return Unit(symbol, f".supervisor\n.p2align 2\n.globl {symbol}\n{symbol}: trap 2\nbr $m10\n")


@lru_cache(maxsize=4096)
def object_of(unit: Unit, flags: isa.AmpFlags) -> isa.Object:
    """Trials of one program share most of their units, so each is assembled once."""
    if isinstance(unit.source, str):
        return isa.assemble(unit.source, unit.name, amp_flags=flags)
    from ipu_target.isa.elf import read_object  # It loads pyelftools.

    return read_object(unit.source, unit.name)


def join_units(units: Iterable[Unit], symbols: Iterable[str], flags: isa.AmpFlags) -> isa.Linker:
    """The sections that `symbols` and the runtime need."""
    named: dict[str, Unit] = {}
    for unit in units:
        if named.setdefault(unit.name, unit) != unit:
            raise IpuError(f"two different units of kernel code are named '{unit.name}'; rename one")
    roots = [*(routine.symbol for routine in ROUTINES), *symbols]
    return isa.Linker([object_of(unit, flags) for unit in named.values()], roots)


def sections_of(function: FuncOp, flags: isa.AmpFlags) -> list[isa.Section]:
    """The code and constants that a low program will need on every tile."""
    units, symbols = [runtime.UNIT], set[str]()
    for op in function.walk():
        if isinstance(op, low.CallOp | low.CopyOp | low.FillOp) and (callee := callee_of(op)).symbol not in symbols:
            symbols.add(callee.symbol)
            try:
                body = body_for(callee) or (stand_in(callee.symbol),)
                for unit in body:
                    object_of(unit, flags)
            except IpuError as error:
                raise located(op, error) from None
            units += body
    return join_units(units, sorted(symbols), flags).sections
