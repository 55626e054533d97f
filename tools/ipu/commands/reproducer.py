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
from ipu_passes.pipelines import pass_text
from ipu_target.errors import IpuError
from ipu_target.files import write_text

if TYPE_CHECKING:
    from ipu_dialects.weights import Weights

COPY_SHARE = 0.02
"""The share of the time that may go on copying the module. Passes since the last copy are run again after a crash."""


class Reproducer(Observer):
    def __init__(self, plugins: Sequence[str] = (), weights: "Weights | None" = None):
        self.plugins, self.weights = plugins, weights
        self.module: ModuleOp | None = None
        self.copy, self.next_copy = ModuleOp([]), 0.0
        self.since_copy: list[ModulePass] = []

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        if (now := time.perf_counter()) >= self.next_copy or module is not self.module:
            self.module, self.copy, self.since_copy = module, module.clone(), []
            self.next_copy = now + (time.perf_counter() - now) / COPY_SHARE

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        if changed:
            self.since_copy.append(step)

    def crashed(self, step: ModulePass, error: Exception) -> None:
        if isinstance(error, IpuError | MemoryError | OSError):
            return
        PassManager(self.weights, report=lambda _: None, output=lambda _: None).run(self.copy, self.since_copy)
        folder = tempfile.mkdtemp(prefix="ipu-reproducer-")
        if self.weights is not None and self.weights.arrays:
            self.weights.save(os.path.join(folder, "before.safetensors"))
            store_settings(self.copy, weights="before.safetensors")
        path = os.path.join(folder, "before.mlir")
        plugins = [f"--load-plugin={plugin}" for plugin in self.plugins]
        command = shlex.join(["ipu-opt", path, *plugins, f"--pass-pipeline={pass_text(step)}"])
        write_text(path, f"// {command}\n{print_module(self.copy, locations=True)}")
        error.add_note(f"pass '{step.name}' crashed; to run it again on the same IR:\n  {command}")
