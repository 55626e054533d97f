"""The programs of a package, as the host calls them."""

from dataclasses import dataclass

import numpy as np

from ipu_device.simulator import host
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.package import Binding, Package

Bound = list[tuple[str, Binding, HostLayout]]


@dataclass(frozen=True)
class Entry:
    """`starts` has each tile's first address, and `cycles` is the compiler's prediction."""

    host_call: str
    sent: Bound
    received: Bound
    starts: np.ndarray
    cycles: int

    def __post_init__(self) -> None:
        inputs = self.inputs
        for name, _, layout in self.sent:
            if layout.shape != inputs[name].shape:
                raise IpuError(f"the package binds input '{name}' with two different shapes")

    @property
    def inputs(self) -> dict[str, HostLayout]:
        return {name: layout for name, _, layout in self.sent}

    @property
    def outputs(self) -> dict[str, HostLayout]:
        return {name: layout for name, _, layout in self.received}

    @property
    def host_bytes(self) -> int:
        return sum(binding.size for _, binding, _ in self.sent + self.received)


def _bound(bindings: list[Binding], prefix: str = "") -> Bound:
    return [((each.tensor or each.name).removeprefix(prefix), each, host.layout_of(each)) for each in bindings]


def entries_of(package: Package, starts: np.ndarray) -> dict[str, Entry]:
    """A package with one program, which begins at `starts`, calls it main."""
    if not package.programs:
        cycles = package.summary.cycles if package.summary else 0
        return {"main": Entry("run", _bound(package.inputs), _bound(package.outputs), starts, cycles)}
    entries = {}
    for program in package.programs:
        sent = _bound([each for each in package.inputs if each.name in program.inputs], f"{program.name}/")
        received = _bound([each for each in package.outputs if each.name in program.outputs], f"{program.name}/")
        starts = package.steps[program.step].starts
        entries[program.name] = Entry(f"run:{program.name}", sent, received, starts, program.cycles)
    return entries
