"""Compiles models for the Graphcore IPU21, and runs them on a simulator. All cycle counts are simulated.

MODEL is a .mlir file at any stage, an .onnx file, hf:OWNER/NAME, or example:NAME.

Example:
  ipu run example:siglip-mlp --check
"""

import importlib
import keyword
import sys
from collections.abc import Sequence

from ipu import __version__, console
from ipu_target.errors import UsageError
from ipu_target.options import suggest

COMMANDS = {
    "compile": "write a self-contained package",
    "run": "compile if need be, then simulate",
    "generate": "generate text with a decoder, whose cache stays on the chip",
    "import": "write a model as graph IR, with its weights beside it",
    "reduce": "shrink a graph while a command still fails on it",
    "fit": "say from shapes alone whether a model fits",
    "inspect": "show a package's bindings, memory and code, or a record",
    "profile": "inspect, query, render, compare or calibrate profiles",
    "exchange": "schedule a snapshot of transfers, or run encoded rows",
    "asm": "assemble tile code into an ELF object",
    "disasm": "disassemble an object, or single words",
    "exec": "call assembly code on one simulated tile",
    "examples": "list the example models",
    "targets": "list the targets, or show one",
    "kernels": "list the kernels",
}
"""Only the command that is run is imported."""


def _run(argv: list[str]) -> int:
    if not argv or argv[0].startswith("-"):
        parser = console.new_parser("ipu", __doc__)
        parser.add_argument("--version", action="version", version=f"ipu-compiler {__version__}")
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary, add_help=False)
        parser.parse_known_args(argv)
        raise UsageError("the command comes first, and its options after it")
    name, *arguments = argv
    if name not in COMMANDS:
        raise UsageError(f"unknown command '{name}'; {suggest(name, COMMANDS)}")
    command = importlib.import_module(f"ipu.commands.{name}{'_' * keyword.iskeyword(name)}")
    parser = console.new_parser(f"ipu {name}", command.__doc__)
    command.add_arguments(parser)
    args = parser.parse_args(arguments)
    if hasattr(args, "load_plugin"):
        importlib.import_module("ipu.extension.loading").load_all(args.load_plugin)
    return command.run(args)


def main(argv: Sequence[str] | None = None) -> int:
    return console.exit_status(lambda: _run(list(sys.argv[1:] if argv is None else argv)))
