"""A package loaded into simulated tiles, ready for any number of inferences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ipu_device import runtime
from ipu_device.simulator import host
from ipu_device.simulator.boot import Loader
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import CodeMap, Place
from ipu_device.simulator.entries import Entry, entries_of
from ipu_device.simulator.execution import Execution, Watchers
from ipu_device.simulator.faults import NonFinite
from ipu_device.simulator.recorder import Recorder
from ipu_target.cost_model import CostModel
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.package import Binding, Checkpoint, Package, shard_slices
from ipu_target.package.boot import obstacles
from ipu_target.package.rules import in_sram
from ipu_target.profile import Profile

# A run that lasts this many times its predicted cycles, plus the slack, is taken to loop for ever.
RUNAWAY_FACTOR, RUNAWAY_SLACK = 4, 100_000
_UNPREDICTED_LIMIT = 100_000_000
_MOST_CORRECTED = 100
"""A cost model may shrink a prediction by this factor, and the code engine then ignores it."""


@dataclass(frozen=True)
class Run:
    """One inference. Cycles are simulated, and leave out the host's transfers, which `host_seconds` estimates.

    `instructions` counts those that were executed, on all tiles, and `groups` the issue groups that they formed.
    """

    outputs: dict[str, np.ndarray]
    cycles: int
    compute_cycles: int
    exchange_cycles: int
    estimated_share: float
    host_seconds: float
    first_nonfinite: NonFinite | None
    engine: str
    instructions: int
    groups: int
    host_bytes: int
    _make_profile: Callable[[], Profile | None] = field(repr=False)

    @cached_property
    def profile(self) -> Profile | None:
        """None unless the run was asked for one. It is put together when it is first read."""
        return self._make_profile()


def _data_of(weight: Binding) -> np.ndarray:
    if weight.data is None:
        raise IpuError(f"the package has no data for the weight {weight.name!r}")
    return weight.data


class Simulator:
    """Code and weights are loaded once. Each run finds memory as the one before left it, as on a card.

    `inputs` and `outputs` give the layout of each tensor by name, as each of several `programs` does for its own.
    The `code` engine executes every instruction, and the `models` engine runs numpy in the place of kernels. With
    `boot` the tiles start from reset, and tensors move only in host packets.
    """

    def __init__(self, package: Package, engine: str = "code", boot: bool = False):
        if package.summary is None:
            raise IpuError(
                f"the package was written by another compiler (version {package.compiler_version!r}) and does not say "
                "what its kernels compute; `ipu inspect` can show it, but it cannot be simulated"
            )
        self.package, self._summary = package, package.summary
        self._code, corrections = CodeMap(package, engine), CostModel.from_json(package.summary.cost_model)
        self.engine = self._code.engine
        self._costs = corrections if self.engine == "models" else CostModel()
        factor = RUNAWAY_FACTOR * (1 if self._costs == corrections else _MOST_CORRECTED)
        self._limit = factor * self._summary.cycles + RUNAWAY_SLACK if self._summary.cycles else _UNPREDICTED_LIMIT
        if boot and (reasons := obstacles(package)):
            raise IpuError(f"the package cannot boot: {'; '.join(reasons)}")
        self.chip = Chip(package, self._code.callees, package.padding if boot else ())
        self._boots, self._loader = boot, None
        # From version 2 on, the entry point leads to the host's code, and the program begins with its first step.
        starts = package.steps[0].starts if package.steps and not self.chip.untimed else self.chip.entry_points
        self.programs = entries_of(package, starts)
        self._load(package.weights)

    def _load(self, weights: list[Binding]) -> None:
        for binding in () if self._boots else weights:
            host.write_slices(self.chip.memory, binding.slices, _data_of(binding))

    def reset(self) -> None:
        """Loads the state's first values again. A booted chip starts afresh."""
        self._load([binding for binding in self.package.weights if binding.name in self.package.state])
        self._loader = None

    def program(self, name: str = "main") -> Entry:
        if name not in self.programs:
            advice = "call one from Python with Executable.call, or use 'ipu generate' for a decoder"
            raise IpuError(f"there is no program '{name}', only {', '.join(self.programs)}; {advice}")
        return self.programs[name]

    @property
    def inputs(self) -> dict[str, HostLayout]:
        return self.program().inputs

    @property
    def outputs(self) -> dict[str, HostLayout]:
        return self.program().outputs

    def random_inputs(self, seed: int = 0) -> dict[str, np.ndarray]:
        return host.random_inputs(self.inputs, seed)

    def _read_checkpoint(self, checkpoint: Checkpoint) -> np.ndarray:
        layout = HostLayout.from_json(checkpoint.layout)
        if len(checkpoint.tiles) != layout.shard_count or not in_sram(checkpoint.address, layout.shard_bytes):
            raise IpuError(f"the checkpoint of '{checkpoint.op}' does not match its layout")
        slices = shard_slices(checkpoint.tiles, checkpoint.address, layout.shard_bytes)
        return host.gather(host.read_slices(self.chip.memory, slices), layout)

    def _execute(self, watchers: Watchers, finish: np.ndarray | int = 0) -> Execution:
        self.chip.machine.run["limit"] = min(self._limit, 1 << 62)
        execution = Execution(self.chip, self._code, self._costs, watchers, finish)
        execution.run()
        return execution

    def _invoke_directly(
        self, entry: Entry, sent: list[np.ndarray], watchers: Watchers
    ) -> tuple[Execution, list[np.ndarray]]:
        chip = self.chip
        for (_, binding, _), data in zip(entry.sent, sent, strict=True):
            host.write_slices(chip.memory, binding.slices, data)
        chip.machine.reset()
        chip.pc[:] = entry.starts
        execution = self._execute(watchers)
        return execution, [host.read_slices(chip.memory, binding.slices) for _, binding, _ in entry.received]

    def _invoke_booted(
        self, entry: Entry, sent: list[np.ndarray], watchers: Watchers
    ) -> tuple[Execution, list[np.ndarray]]:
        """A run that fails leaves the tiles halfway, so the next one boots again."""
        loader, self._loader, executions = self._loader, None, list[Execution]()
        if loader is None:
            loader = Loader(self.chip, self._code)
            if self.package.weights:
                loader.call("initialize", [_data_of(binding) for binding in self.package.weights], [])
        watchers.barrier = loader.keep_padding_in_step
        program = entry.starts, lambda finish: executions.append(self._execute(watchers, finish))
        received = loader.call(entry.host_call, sent, [binding.size for _, binding, _ in entry.received], program)
        self._loader = loader
        return executions[0], received

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        program: str = "main",
        profile: bool = False,
        on_checkpoint: Callable[[Checkpoint, int, np.ndarray], None] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Run:
        """`on_checkpoint` gets the loop iteration and the value; `progress` the cycles so far and those predicted."""
        entry = self.program(program)
        predicted, arrays = entry.cycles, host.convert_inputs(inputs, entry.inputs)
        # No kernel is to blame for a NaN that came in.
        nan_input = next((NonFinite(name) for name, array in arrays.items() if np.isnan(array).any()), None)

        def on_trap(place: Place) -> None:
            for checkpoint in self.package.checkpoints:
                if on_checkpoint and checkpoint.step == place.step:
                    on_checkpoint(checkpoint, place.iteration, self._read_checkpoint(checkpoint))

        def on_progress(cycles: int) -> None:
            if progress:
                progress(cycles, predicted)

        recorder = Recorder(self.package) if profile else None
        sent = [layout.scatter(arrays[name]) for name, _, layout in entry.sent]
        invoke = self._invoke_booted if self._boots else self._invoke_directly
        execution, received = invoke(entry, sent, Watchers(recorder, on_trap, on_progress))
        counted = replace(
            self._summary,
            cycles=execution.cycles,
            compute_cycles=execution.cycles - execution.exchange_cycles,
            exchange_cycles=execution.exchange_cycles,
            estimated_share=execution.estimated_share,
        )
        return Run(
            {name: host.gather(data, layout) for (name, _, layout), data in zip(entry.received, received, strict=True)},
            counted.cycles,
            counted.compute_cycles,
            counted.exchange_cycles,
            counted.estimated_share,
            entry.host_bytes / runtime.HOST_BYTES_PER_SECOND,
            nan_input or execution.calls.first_nonfinite,
            self.engine,
            execution.instructions,
            execution.groups,
            entry.host_bytes,
            lambda: recorder.finish(counted) if recorder else None,
        )
