"""What `ipu compile` and `ipu run` share: a compile at the terminal, and its figures in words."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ipu.api import Executable, build
from ipu.commands.arguments import given_options, manager_for
from ipu.frontends.models import Model
from ipu_passes.manager import Observer
from ipu_passes.manager.reports import work_report
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES
from ipu_target.memory_map import OutOfMemoryError


def is_package(path: str) -> bool:
    if path.endswith((".ipuexe", ".mlir", ".onnx", ".pt2")) or not os.path.isfile(path):
        return path.endswith(".ipuexe")
    with open(path, "rb") as file:
        return b"\0\0" in file.read(16)  # No text has that, not even UTF-16.


@contextmanager
def naming(model: str) -> Iterator[None]:
    """Puts the model's name before an error that has no place of its own."""
    try:
        yield
    except IpuError as error:
        if type(error) is IpuError and not str(error).startswith((model, os.sep)):
            raise IpuError(f"{model}: {error}") from None
        raise


def compile_model(
    args: argparse.Namespace, model: Model, start: float, observers: Sequence[Observer] = ()
) -> Executable:
    manager = manager_for(args, model, observers)
    try:
        with naming(model.name):
            return build(model, given_options(args), manager, start)
    except OutOfMemoryError as error:
        if args.report:
            from ipu.report import write_memory_report

            write_memory_report(error, args.report)
            print(f"wrote the memory pages to {args.report}", file=sys.stderr)
        raise
    finally:
        if args.work_report:
            print(work_report(manager.ledger), file=sys.stderr)


def describe(figures: dict[str, Any], kind: str) -> list[tuple[str, str]]:
    """The lines about a package. `kind` says where its cycles come from."""
    cycles, used = figures["cycles"], figures["max_tile_bytes"]
    seconds = cycles / figures["clock_hz"]
    split = f"{figures['compute_cycles']:,} compute, {figures['exchange_cycles']:,} exchange"
    rate = f", {figures['flops'] / seconds / 1e12:.4g} TFLOP/s" if figures["flops"] and cycles else ""
    rate += f", {figures['share_of_peak']:.1%} of the matrix peak" if rate and figures["share_of_peak"] else ""
    kind += ", corrected by --cost-model" if figures["corrected"] else ""
    return [
        ("target", f"{figures['target']}, {figures['tiles']:,} tiles, {figures['precision']}"),
        ("cycles", f"{cycles:,} {kind} ({split}); {figures['estimated_share']:.0%} rest on estimated laws"),
        ("time", f"{seconds * 1e6:,.1f} us at {figures['clock_hz'] / 1e9:g} GHz{rate}"),
        ("host", f"{figures['host_seconds'] * 1e6:,.1f} us of modelled transfers, not in the cycles"),
        ("memory", f"{used:,} of {SRAM_BYTES:,} bytes of the fullest tile are used at some time"),
    ]
