"""What `ipu-opt` can show of a running pipeline: the IR around passes, and what each pass changed."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu_dialects.verification import verify
from ipu_passes import registry
from ipu_passes.manager import Observer
from ipu_passes.pipelines import NAMED
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest


def _names(flag: str, given: Sequence[str]) -> list[str]:
    names = [registry.canonical(name) for names in given for name in names.split(",")]
    for name in names:
        if name not in (known := [*registry.pass_names(), *NAMED]):
            raise UsageError(f"--{flag}: unknown pass '{name}'; {suggest(name, known)}")
    return names


def _is_valid(module: ModuleOp) -> bool:
    try:
        verify(module)
    except IpuError:
        return False
    return True


class Dumps(Observer):
    """The `--print-ir-*` flags. As in MLIR, `after-change` narrows the dumps after passes; alone, it applies to all."""

    def __init__(self, args: argparse.Namespace, text: Callable[[ModuleOp, bool], str]):
        self.args, self.text = args, text
        self.befores = _names("print-ir-before", args.print_ir_before)
        self.afters = _names("print-ir-after", args.print_ir_after)
        self.after_all = args.print_ir_after_all or (args.print_ir_after_change and not self.afters)
        self.changes = 0
        self.changes_at: dict[str, int] = {}

    def _dump(self, title: str, module: ModuleOp, generic: bool = False) -> None:
        print(f"// -----// IR Dump {title} //----- //\n{self.text(module, generic)}", file=sys.stderr)

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        self.module = module
        if self.args.print_ir_before_all or step.name in self.befores:
            self._dump(f"Before {step.name}", module)

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        self.changes += changed
        if (self.after_all or step.name in self.afters) and (changed or not self.args.print_ir_after_change):
            self._dump(f"After {step.name}", module)

    def crashed(self, step: ModulePass, error: Exception) -> None:
        if self.args.print_ir_after_failure:
            # An op's own syntax relies on its rules, which a failed pass may have left broken.
            self._dump(f"After {step.name} Failed", self.module, generic=not _is_valid(self.module))

    def entered(self, pipeline: str, module: ModuleOp) -> None:
        self.changes_at[pipeline] = self.changes
        if pipeline in self.befores:
            self._dump(f"Before {pipeline}", module)

    def left(self, pipeline: str, module: ModuleOp) -> None:
        changed = self.changes > self.changes_at[pipeline]
        if pipeline in self.afters and (changed or not self.args.print_ir_after_change):
            self._dump(f"After {pipeline}", module)


class Statistics(Observer):
    """For each pass, how often it ran and changed the IR, and how many ops of each kind it added or removed."""

    def __init__(self) -> None:
        self.runs: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self.growth: dict[str, Counter[str]] = {}

    def before(self, step: ModulePass, module: ModuleOp) -> None:
        self.ops = Counter(op.name for op in module.walk())

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        self.runs[step.name] += 1
        self.changes[step.name] += changed
        growth = self.growth.setdefault(step.name, Counter())
        growth.update(op.name for op in module.walk())
        growth.subtract(self.ops)

    def report(self) -> str:
        lines = ["Pass statistics report"]
        for name, growth in self.growth.items():
            lines.append(f"{name}: ran {self.runs[name]}, changed the IR {self.changes[name]}")
            lines += [f"  {count:+6} {op}" for op, count in sorted(growth.items()) if count]
        return "\n".join(lines)
