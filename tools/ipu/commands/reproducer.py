"""Leaves the IR from before a pass that crashes, and the command that runs the pass on it."""

import os
import shlex
import tempfile
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu_dialects.parsing import print_module
from ipu_dialects.settings import store_settings
from ipu_passes.manager import Observer, PassManager
from ipu_passes.manager.cache import StaleAnalysis
from ipu_passes.pipelines import pass_text
from ipu_target.errors import IpuError
from ipu_target.files import write_text

if TYPE_CHECKING:
    from ipu_dialects.weights import Weights

COPY_SHARE = 0.02
"""The share of the time that may go on copying the module. Passes since the last copy are run again after a crash."""


class Reproducer(Observer):
    """A stale analysis needs the passes that filled the cache too, so its reproducer starts from the first."""

    def __init__(self, plugins: Sequence[str] = (), weights: "Weights | None" = None):
        self.plugins, self.weights = plugins, weights
        self.module: ModuleOp | None = None
        self.first = self.copy = ModuleOp([])
        self.next_copy = 0.0
        self.since_first: list[ModulePass] = []
        self.since_copy: list[ModulePass] = []

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if (now := time.perf_counter()) >= self.next_copy or module is not self.module:
            self.copy, self.since_copy = module.clone(), []
            self.next_copy = now + (time.perf_counter() - now) / COPY_SHARE
        if module is not self.module:
            self.module, self.first, self.since_first = module, self.copy, []
        self.since_first.append(step)

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        if changed:
            self.since_copy.append(step)

    def crashed(self, step: ModulePass, error: Exception) -> None:
        if isinstance(error, IpuError | MemoryError | OSError):
            return
        if isinstance(error, StaleAnalysis):
            command = self._write(self.first, self.since_first, "--check-analyses")
            return error.add_note(f"to see it again, with the passes that filled the cache:\n  {command}")
        PassManager(self.weights, report=lambda _: None, output=lambda _: None).run(self.copy, self.since_copy)
        command = self._write(self.copy, [step])
        error.add_note(f"pass '{step.name}' crashed; to run it again on the same IR:\n  {command}")

    def _write(self, module: ModuleOp, steps: Sequence[ModulePass], *flags: str) -> str:
        """Saves the module, and returns the command that runs `steps` on it."""
        folder = tempfile.mkdtemp(prefix="ipu-reproducer-")
        if self.weights is not None and self.weights.arrays:
            self.weights.save(os.path.join(folder, "before.safetensors"))
            store_settings(module, weights="before.safetensors")
        path = os.path.join(folder, "before.mlir")
        plugins = [f"--load-plugin={plugin}" for plugin in self.plugins]
        command = shlex.join(["ipu-opt", path, *plugins, *flags, f"--pass-pipeline={','.join(map(pass_text, steps))}"])
        write_text(path, f"// {command}\n{print_module(module, locations=True)}")
        return command
