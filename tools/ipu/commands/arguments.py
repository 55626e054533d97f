"""The arguments that the commands on models share."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ipu import console
from ipu.extension import loading
from ipu_passes.options import OPTIONS, check_options
from ipu_target.errors import IpuError, UsageError

if TYPE_CHECKING:
    from ipu.frontends.models import Model
    from ipu_passes.manager import Observer, PassManager


def add_model(parser: argparse.ArgumentParser, also: str = "") -> None:
    parser.add_argument(
        "model", metavar="MODEL", help=f"a .mlir, .onnx or .pt2 file, a folder, hf:OWNER/NAME or example:NAME{also}"
    )
    help = "a symbolic ONNX dimension, or a size of an example (repeatable)"
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE", help=help)
    loading.add_argument(parser)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for every compile option, and those of the work ledger."""
    group = parser.add_argument_group("compile options")
    for option in OPTIONS.values():
        if isinstance(option.default, bool):
            details: dict[str, Any] = {"action": argparse.BooleanOptionalAction if option.default else "store_true"}
        else:
            metavar = option.metavar or "|".join(option.choices)
            details = {"action": "append" if isinstance(option.default, tuple) else "store", "metavar": metavar}
        default = f" (default: {'on' if option.default is True else option.default})" if option.default else ""
        group.add_argument(f"--{option.flag}", default=None, help=option.help + default, **details)
    add_ledger(group)


def _work_limit(text: str) -> int:
    if not re.fullmatch("[0-9]{1,30}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number that is not negative, got '{text}'")
    return int(text)


def add_ledger(parser: Any) -> None:
    parser.add_argument("--work-limit", type=_work_limit, metavar="N", help="refuse work past N units, before it runs")
    parser.add_argument("--work-report", action="store_true", help="report bound and actual work to stderr")
    parser.add_argument("--check-analyses", action="store_true", help="recompute each cached analysis and compare")


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    return check_options({name: getattr(args, name, None) for name in OPTIONS})


def given_dims(args: argparse.Namespace) -> dict[str, int]:
    dims = {}
    for text in args.dim:
        if not (match := re.fullmatch(r"(.+)=([-+]?[0-9]{1,18})", text)):
            raise UsageError(f"--dim takes NAME=SIZE, with a whole number for the size; got '{text}'")
        dims[match[1]] = int(match[2])
    return dims


def check_destinations(args: argparse.Namespace, *paths: str | None) -> None:
    """Refuses, before any long work, a file that plainly cannot be written or that the command reads."""
    sources = [getattr(args, name, None) for name in ("model", "reference", "inputs", "weights", "calibrate")]
    for path in filter(None, paths):
        for source in filter(None, sources):
            if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
                raise UsageError(f"{path} would overwrite the input {source}; choose another name")
        if os.path.isdir(path):
            raise IpuError(f"{path}: cannot write: it is a folder")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise IpuError(f"{path}: cannot write: there is no folder {folder}")


def manager_for(args: argparse.Namespace, model: "Model", observers: "Sequence[Observer]" = ()) -> "PassManager":
    """A manager that speaks to the terminal, and keeps stdout clear under --json."""
    from ipu.commands.reproducer import Reproducer
    from ipu_passes.manager import PassManager

    return PassManager(
        model.weights,
        args.work_limit,
        args.check_analyses,
        observers=[Reproducer(args.load_plugin, model.weights), *observers],
        report=console.show,
        output=lambda text: print(text, file=sys.stderr if args.json else sys.stdout),
        progress=console.progress,
    )
