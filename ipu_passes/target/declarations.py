"""The units, kernels and words that a target program declares ahead of its steps."""

from xdsl.ir import Operation

from ipu_device import runtime
from ipu_device.kernels import Specialisation, Unit
from ipu_dialects import target
from ipu_dialects.table import Table
from ipu_passes.memory.code import Callee, body_for


class Declarations:
    """Each is made when it is first asked for, so equal ones are stored once."""

    def __init__(self) -> None:
        self._units: dict[Unit, target.UnitOp] = {}
        self._kernels: dict[Callee, target.KernelOp] = {}
        self._words: dict[Table, target.WordsOp] = {}
        self._unit(runtime.UNIT)

    def _unit(self, unit: Unit) -> target.UnitOp:
        if unit not in self._units:
            self._units[unit] = target.UnitOp(*unit)
        return self._units[unit]

    def kernel(self, callee: Callee) -> target.KernelOp:
        if callee not in self._kernels:
            units = [self._unit(unit) for unit in body_for(callee) or ()]
            spec = callee if isinstance(callee, Specialisation) else None
            self._kernels[callee] = target.KernelOp(callee.symbol, units, spec)
        return self._kernels[callee]

    def words(self, words: Table) -> target.WordsOp:
        if words not in self._words:
            self._words[words] = target.WordsOp(words)
        return self._words[words]

    def ops(self) -> list[Operation]:
        return [*self._units.values(), *self._kernels.values(), *self._words.values()]
