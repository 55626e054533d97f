"""Reads IR, runs passes on it and prints the result.

Example:
  ipu-opt examples/siglip-mlp.mlir --pass-pipeline='builtin.module(graph-to-mid{tiles=64},mid-to-low)'
"""

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu import console
from ipu.commands.arguments import add_ledger
from ipu.commands.expectations import mismatches
from ipu.commands.reproducer import Reproducer
from ipu.extension import loading
from ipu_dialects.base import Diagnostic
from ipu_dialects.parsing import find_weights, parse_module, print_module
from ipu_dialects.registry import DIALECTS
from ipu_passes import registry
from ipu_passes.manager import Observer, PassManager
from ipu_passes.manager.reports import timing_report, work_report
from ipu_passes.pipelines import NAMED, parse_pipeline
from ipu_target import files
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest

SEPARATOR = "// -----"


def _parser() -> argparse.ArgumentParser:
    parser = console.new_parser("ipu-opt", __doc__)

    def flag(name: str, help: str) -> None:
        parser.add_argument(f"--{name}", f"--mlir-{name}", action="store_true", help=help)

    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="the IR to read (default: stdin)")
    parser.add_argument("-o", dest="output", default="-", metavar="OUT", help="where to print (default: stdout)")
    parser.add_argument(
        "-p", "--pass-pipeline", default="", metavar="TEXT", help="builtin.module(a,b{k=v}) or a,b{k=v}"
    )
    flag("split-input-file", f"treat each part between '{SEPARATOR}' lines as a file of its own")
    flag("verify-diagnostics", "check errors, warnings and remarks against the expected-* comments")
    flag("print-ir-after-all", "print the IR to stderr after every pass")
    spellings = ("--print-ir-after", "--mlir-print-ir-after")
    parser.add_argument(*spellings, action="append", default=[], metavar="PASS", help="or after these passes")
    flag("print-op-generic", "print ops in the generic form")
    flag("print-debuginfo", "print each op's location")
    flag("timing", "report the time of each pass to stderr")
    flag("list-passes", "list the passes and named pipelines")
    flag("show-dialects", "list the dialects")
    loading.add_argument(parser)
    add_ledger(parser)
    return parser


class _Dumps(Observer):
    def __init__(self, args: argparse.Namespace):
        self.args = args
        self.names = [name for names in args.print_ir_after for name in names.split(",")]
        for name in self.names:
            if name not in (known := registry.pass_names()):
                raise UsageError(f"--print-ir-after: unknown pass '{name}'; {suggest(name, known)}")

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None:
        if self.args.print_ir_after_all or step.name in self.names:
            print(f"// -----// IR Dump After {step.name} //----- //\n{_text(module, self.args)}", file=sys.stderr)


def _text(module: ModuleOp, args: argparse.Namespace) -> str:
    return print_module(module, args.print_op_generic, args.print_debuginfo)


def _read(file: str) -> tuple[str, str]:
    if file != "-":
        return file, files.read_text(file)
    data = sys.stdin.buffer.read(files.MAX_TEXT_BYTES + 1)
    if len(data) > files.MAX_TEXT_BYTES:
        raise IpuError(f"<stdin>: the input is larger than the limit of {files.MAX_TEXT_BYTES:,} bytes")
    return "<stdin>", files.decode_text(data, "<stdin>")


def _parts(text: str, split: bool) -> Iterator[tuple[str, int]]:
    """Each part of the input, with the number of its first line."""
    line = 1
    for part in re.split(rf"(?m)^[ \t]*{SEPARATOR}[ \t]*$", text) if split else [text]:
        yield part, line
        line += part.count("\n")


def _list_passes() -> None:
    rows = [(name, registry.summary(registry.pass_type(name))) for name in registry.pass_names()]
    width = max(len(name) for name, _ in rows)
    for title, entries in ("Passes", rows), ("Pipelines", NAMED.items()):
        print(f"{title}:", *(f"  {name:{width}}  {text}" for name, text in entries), sep="\n")


class _Driver:
    """Runs the pipeline on each part of the input, against one ledger."""

    def __init__(self, args: argparse.Namespace):
        self.args, self.pipeline = args, parse_pipeline(args.pass_pipeline)
        observers = [_Dumps(args), Reproducer(args.load_plugin)]
        self.manager = PassManager(None, args.work_limit, args.check_analyses, observers=observers)
        self.manager.progress = console.progress
        self.seconds = {"parsing": 0.0, "printing": 0.0}
        self.failed = False

    def _transform(self, text: str, name: str, first_line: int) -> str:
        start = time.perf_counter()
        module = parse_module(text, name, first_line)
        if self.args.file != "-":
            find_weights(module, name)
        self.seconds["parsing"] += time.perf_counter() - start
        self.manager.run(module, self.pipeline)
        start = time.perf_counter()
        printed = _text(module, self.args)
        self.seconds["printing"] += time.perf_counter() - start
        return printed

    def process(self, text: str, name: str, first_line: int) -> str:
        reported: list[Diagnostic] = []
        self.manager.report = reported.append if self.args.verify_diagnostics else console.show
        printed, errors = "", []
        try:
            printed = self._transform(text, name, first_line)
        except UsageError:
            raise
        except IpuError as error:
            errors = [error if isinstance(error, Diagnostic) else Diagnostic(name, None, str(error))]
        if self.args.verify_diagnostics:
            errors = mismatches(text, name, first_line, reported + errors)
        for error in errors:
            console.show(error)
            self.failed = True
        return printed


def _run(argv: Sequence[str] | None) -> int:
    args = _parser().parse_args(argv)
    loading.load_all(args.load_plugin)
    if args.list_passes:
        _list_passes()
    if args.show_dialects:
        print(f"Available Dialects: {','.join(DIALECTS)}")
    if args.list_passes or args.show_dialects:
        return 0
    driver = _Driver(args)
    name, text = _read(args.file)
    console.SOURCES[name] = text
    printed = []
    for part, line in _parts(text, args.split_input_file):
        printed.append((f"{SEPARATOR}\n" if printed else "") + driver.process(part, name, line))
        if args.output == "-":
            sys.stdout.write(printed[-1])
    if args.output != "-" and not driver.failed:
        files.write_text(args.output, "".join(printed))
    sys.stdout.flush()
    if args.timing:
        others = driver.seconds | {"verifying": driver.manager.verify_seconds}
        print(timing_report(driver.manager.ledger, others), file=sys.stderr)
    if args.work_report:
        print(work_report(driver.manager.ledger), file=sys.stderr)
    return int(driver.failed)


def main(argv: Sequence[str] | None = None) -> int:
    return console.exit_status(lambda: _run(argv))
