"""Lists the kernels, each with its cycle law and the evidence for it.

Example:
  ipu kernels --load-plugin examples/plugins/swiglu.py
"""

import argparse

from ipu import console
from ipu.commands import arguments
from ipu.extension import loading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_json(parser)
    loading.add_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ipu_device.kernels import kernels
    from ipu_passes.registry import summary

    columns = ("name", "kind", "description", "law")
    rows = [(name, kernel.kind, summary(kernel), kernel.law) for name, kernel in sorted(kernels().items())]
    if args.json:
        console.print_json({"kernels": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        console.print_table(columns, rows)
    return 0
