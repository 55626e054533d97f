"""Compiling, loading and running from Python."""

import functools
import time
import warnings
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from ipu.extension import loading
from ipu_target.cost_model import CostModel
from ipu_target.errors import IpuError, UsageError, printable
from ipu_target.files import PathLike
from ipu_target.package import Package, read_package, write_package

if TYPE_CHECKING:
    from ipu.frontends.models import Model
    from ipu_device.simulator import Run, Simulator
    from ipu_passes.manager import PassManager

OVERFLOW_ADVICE = "the outputs may be wrong: check them, then calibrate on real inputs or use precision f32"


def without_empty(arrays: Mapping[str, Any], inputs: Container[str]) -> dict[str, Any]:
    """An ONNX input with no elements, such as an empty cache, is not among the `inputs` of the graph."""
    return {name: array for name, array in arrays.items() if name in inputs or getattr(array, "size", 1)}


@dataclass(frozen=True)
class Executable:
    """A compiled package. It is loaded onto the simulator once, and can then run many times."""

    package: Package
    compile_seconds: float = 0.0
    engine: str = "code"
    boot: bool = False

    def __repr__(self) -> str:
        return f"Executable({self.package.target}, {len(self.package.tiles)} tiles)"

    @functools.cached_property
    def simulator(self) -> "Simulator":
        from ipu_device.simulator import Simulator

        loading.load_installed()
        return Simulator(self.package, self.engine, self.boot)

    def using(self, engine: str = "code", *, boot: bool = False) -> "Executable":
        """The same package on another simulator, as with `ipu run --engine` and `--boot`."""
        return replace(self, engine=engine, boot=boot)

    @property
    def figures(self) -> dict[str, Any]:
        """What the compiler predicts, under the keys of `ipu compile --json`."""
        from ipu.profile.analysis import share_of_peak
        from ipu_device.runtime import HOST_BYTES_PER_SECOND

        if (summary := (package := self.package).summary) is None:
            raise IpuError("this package was written by another compiler, and cannot be simulated; try 'ipu inspect'")
        keys = ("cycles", "compute_cycles", "exchange_cycles", "flops", "estimated_share", "max_tile_bytes")
        figures = {key: getattr(summary, key) for key in ("target", "precision", "clock_hz", *keys)}
        figures["corrected"] = CostModel.from_json(summary.cost_model) != CostModel()
        figures["host_seconds"] = sum(each.size for each in package.inputs + package.outputs) / HOST_BYTES_PER_SECOND
        figures["share_of_peak"] = share_of_peak(summary.flops, summary.precision, len(package.tiles), summary.cycles)
        return {"tiles": len(package.tiles), **figures, "compile_seconds": self.compile_seconds}

    def run(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> "Run":
        """Simulates one inference. Inputs go by keyword, or in a mapping if their names are not identifiers.

        An overflow, a clipping cast or a NaN gives a `RuntimeWarning`.
        """
        return self._run("main", inputs, named)

    @property
    def programs(self) -> list[str]:
        """The names that `call` takes."""
        return [program.name for program in self.package.programs] or ["main"]

    def call(self, program: str, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> "Run":
        """Simulates one of several programs, as `run` does the only one, on the state that earlier calls left."""
        return self._run(program, inputs, named)

    def reset(self) -> None:
        """Puts zeros in all state, as at first."""
        self.simulator.reset()

    def _run(self, program: str, inputs: Mapping[str, Any] | None, named: Mapping[str, Any]) -> "Run":
        ports = self.simulator.program(program).inputs
        if not isinstance(inputs, Mapping | None):
            raise UsageError(f"inputs go by name, as in run({next(iter(ports), 'x')}=array)")
        run = self.simulator.run(without_empty({**(inputs or {}), **named}, ports), program=program, profile=True)
        if run.first_nonfinite is not None:
            warnings.warn(printable(f"{run.first_nonfinite}; {OVERFLOW_ADVICE}"), RuntimeWarning, stacklevel=3)
        return run

    def save(self, path: PathLike) -> None:
        write_package(self.package, path)


def build(model: "Model", options: Mapping[str, Any], manager: "PassManager", start: float) -> Executable:
    """Lowers `model.module` in place, and emits it. `start` is when the compile began, on `time.perf_counter`."""
    from ipu_passes.pipelines import named
    from ipu_passes.target.emit import emit

    manager.run_hopefully(model.module, [named("compile", **options)])
    package = emit(model.module, model.weights, progress=manager.progress)
    return Executable(package, time.perf_counter() - start)


def compile(
    model: Any,
    *,
    dims: Mapping[str, int] | None = None,
    example_inputs: Any = None,
    work_limit: int | None = None,
    **options: Any,
) -> Executable:
    """Compiles an `ipu.Graph`, an `onnx.ModelProto`, a PyTorch model, a path, `example:NAME` or `hf:OWNER/NAME`.

    A `torch.nn.Module` needs `example_inputs`: a tuple or a dict of tensors for its `forward`. For an ONNX model or a
    checkpoint they are arrays by name, which bind its dimensions as `--inputs` does.

    `options` are the flags of `ipu compile`, with underscores: `tiles=64, precision="f32", pin=["up:grid=4x4x4"]`.
    """
    from ipu.frontends.models import load_model
    from ipu_passes.manager import PassManager
    from ipu_passes.options import check_options

    start, options = time.perf_counter(), check_options(options)
    if not isinstance(dims, Mapping | None) or not all(isinstance(size, Integral) for size in (dims or {}).values()):
        raise UsageError(f"dims must map names to whole numbers, got {dims!r}")
    loading.load_installed()
    loaded = load_model(model, dims, options.get("weights"), example_inputs=example_inputs)
    return build(loaded, options, PassManager(loaded.weights, work_limit), start)


def load(path: PathLike) -> Executable:
    """Opens a package. This never imports code: load any plug-ins that it needs with `load_plugin`."""
    return Executable(read_package(path))
