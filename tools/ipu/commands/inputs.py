"""The inputs of `ipu run`: the user's arrays, or seeded ones."""

import math
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from ipu.api import without_empty
from ipu.commands.compiling import naming
from ipu.frontends.models import Model
from ipu_device.simulator.host import convert_inputs, random_inputs
from ipu_dialects import low, mid
from ipu_dialects.graph import Array, inputs_of
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.stages import stage_of
from ipu_passes.target.bindings import host_layout
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout

Arrays = dict[str, Array]
MAX_SEEDED_ELEMENTS = 1 << 29
"""More than a chip holds."""


def _input_layouts(module: ModuleOp) -> dict[str, HostLayout]:
    """The inputs of mid or low IR."""
    layouts = {op.label.data: op.host_layout for op in module.walk() if isinstance(op, mid.InputOp)}
    binds = [op for op in module.walk() if isinstance(op, low.BindOp) and op.role.data == low.Role.INPUT]
    return layouts | {op.label.data: host_layout(op) for op in binds}


class Inputs:
    """Given arrays are checked against `graph` at once, before a long compile. Seeded ones are drawn only when they
    are needed, so that a model far too large is refused first."""

    def __init__(self, path: str | None, arrays: Arrays | None, seed: int, graph: Model | None):
        self.path, self.arrays, self.seed = path, arrays, seed
        self.graph = graph.module.clone() if graph else None
        if graph:
            with naming(graph.name):
                shapes = {name: port.shape for name, port in inputs_of(graph.module).items()}
            self._match(shapes)

    def _match(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        if self.arrays is None:
            return
        if "" in self.arrays:  # The one array of an .npy file.
            if len(shapes) != 1:
                raise IpuError(f"{self.path}: the inputs are {', '.join(shapes)}; save them by name with numpy.savez")
            self.arrays = dict.fromkeys(shapes, self.arrays[""])
        self.arrays = without_empty(self.arrays, shapes)
        if set(self.arrays) != set(shapes):
            has, wants = (", ".join(f"'{name}'" for name in names) or "nothing" for names in (self.arrays, shapes))
            raise IpuError(f"{self.path}: the model's inputs are {wants}, but the file holds {has}")
        for name, expected in shapes.items():
            if (shape := self.arrays[name].shape) != expected:
                raise IpuError(f"{self.path}: input '{name}' has shape {list(shape)}; expected {list(expected)}")

    def _of_graph(self, graph: ModuleOp) -> Arrays:
        if self.arrays is None:
            if (count := sum(math.prod(port.shape) for port in inputs_of(graph).values())) > MAX_SEEDED_ELEMENTS:
                raise IpuError(f"the inputs have {count:,} elements, and at most {MAX_SEEDED_ELEMENTS:,} are seeded")
            self.arrays = seeded_inputs(graph, self.seed)
        return self.arrays

    def for_layouts(self, layouts: Mapping[str, HostLayout]) -> Arrays:
        if self.graph is not None:
            return self._of_graph(self.graph)
        self._match({name: layout.shape for name, layout in layouts.items()})
        return random_inputs(layouts, self.seed) if self.arrays is None else self.arrays

    def for_module(self, module: ModuleOp) -> Arrays:
        if stage_of(module) == "graph":
            return self._of_graph(module)
        layouts = _input_layouts(module)
        return convert_inputs(self.for_layouts(layouts), layouts)
