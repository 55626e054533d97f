"""Reads IR, runs passes on it and prints the result.

Example:
  ipu-opt examples/siglip-mlp.mlir --pass-pipeline='builtin.module(graph-to-mid{tiles=64},mid-to-low)'

Passes may be given as flags, in order, in place of a pipeline:
  ipu-opt model.mlir --canonicalize --cse --graph-to-mid='tiles=64 precision=f32'
"""

import argparse
import itertools
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu import __version__, console
from ipu.commands.arguments import add_ledger
from ipu.commands.expectations import mismatches
from ipu.commands.reproducer import Reproducer
from ipu.commands.watching import Dumps, Statistics
from ipu.extension import loading
from ipu_dialects.base import Diagnostic, error_at
from ipu_dialects.parsing import parse_module, print_module
from ipu_dialects.paths import find_files, relative_paths
from ipu_dialects.registry import DIALECTS
from ipu_passes import registry
from ipu_passes.manager import PassManager
from ipu_passes.manager.reports import timing_report, work_report
from ipu_passes.pipelines import NAMED, Nested, expand, parse_pipeline, pass_text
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
    flag("verify-roundtrip", "check that the input and the result parse back from what is printed, in both forms")
    flag("allow-unregistered-dialect", "accept ops of unknown dialects, in the generic form")
    for when in ("before", "after"):
        flag(f"print-ir-{when}-all", f"print the IR to stderr {when} every pass")
        spellings, help = (
            (f"--print-ir-{when}", f"--mlir-print-ir-{when}"),
            f"or {when} these passes or named pipelines",
        )
        parser.add_argument(*spellings, action="append", default=[], metavar="PASS", help=help)
    flag("print-ir-after-change", "print the IR after a pass only if the pass changed it")
    flag("print-ir-after-failure", "print the IR that a failed pass leaves")
    parser.add_argument(
        "--print-tables", choices=("packed", "rows"), default="packed", help="rows: write out long tables too"
    )
    flag("print-op-generic", "print ops in the generic form")
    flag("print-debuginfo", "print each op's location")
    flag("timing", "report the time of each pass to stderr")
    flag("pass-statistics", "report to stderr the ops that each pass added and removed")
    flag("dump-pass-pipeline", "print to stderr the passes that will run, as a pipeline")
    parser.add_argument("--version", action="version", version=f"ipu-compiler {__version__}")
    flag("list-passes", "list the passes and named pipelines")
    flag("show-dialects", "list the dialects")
    loading.add_argument(parser)
    add_ledger(parser)
    return parser


def _split_passes(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """The arguments for `parser`, and the flags that it does not know. As in MLIR, one dash does as well as two."""
    options = parser._option_string_actions
    own, others = [], []
    for argument in argv:
        name = "--" + argument.lstrip("-").partition("=")[0]
        is_value = bool(own) and own[-1] in options and options[own[-1]].nargs != 0
        if is_value or not re.match(r"--?[a-zA-Z]", argument):
            own.append(argument)
        elif name in options:
            own.append("--" + argument.lstrip("-"))
        else:
            (own if argument[:2] in options else others).append(argument)
    return own, others


def _pipeline_text(args: argparse.Namespace, flags: Sequence[str], options: Iterable[str]) -> str:
    items = []
    for flag in flags:
        name, _, given = flag.lstrip("-").partition("=")
        if registry.canonical(name) not in (known := [*registry.pass_names(), *NAMED]):
            close = suggest(f"--{name}", [*options, *(f"--{each}" for each in known)])
            advice = close if close.endswith("?") else "see --help and --list-passes"
            raise UsageError(f"'{flag}' is neither an option nor a pass; {advice}")
        items.append(f"{name}{{{given}}}")
    if items and args.pass_pipeline:
        raise UsageError(f"give passes as flags or in --pass-pipeline, not both; '{flags[0]}' is a pass")
    return args.pass_pipeline or ",".join(items)


def _spelled(steps: Sequence[Any], anchor: str = "builtin.module") -> str:
    texts = [_spelled(step.steps, step.anchor) if isinstance(step, Nested) else pass_text(step) for step in steps]
    return f"{anchor}({','.join(texts)})"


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


def _outlines(module: ModuleOp) -> Iterator[object]:
    """What each op is, apart from names, locations and the order of its attributes."""
    numbers: dict[SSAValue, int] = {}
    for op in module.walk():
        values = [*op.operands, *op.results, *(arg for r in op.regions for block in r.blocks for arg in block.args)]
        named = [{key: str(value) for key, value in each.items()} for each in (op.properties, op.attributes)]
        yield op.name, named, [(numbers.setdefault(value, len(numbers)), str(value.type)) for value in values]


class _Driver:
    """Runs the pipeline on each part of the input, against one ledger."""

    def __init__(self, args: argparse.Namespace, pipeline: str):
        self.args, self.pipeline, self.statistics = args, parse_pipeline(pipeline), Statistics()
        observers = [Dumps(args, self._text), Reproducer(args.load_plugin)]
        if args.pass_statistics:
            observers.append(self.statistics)
        self.manager = PassManager(None, args.work_limit, args.check_analyses, observers=observers)
        self.manager.progress = console.progress
        self.seconds = {"parsing": 0.0, "printing": 0.0}
        self.failed = False

    def _text(self, module: ModuleOp, generic: bool = False, destination: str = "/dev/stderr") -> str:
        args, all_rows = self.args, self.args.print_tables == "rows"
        with relative_paths(module, destination):
            return print_module(module, generic or args.print_op_generic, args.print_debuginfo, all_rows)

    def _check_roundtrip(self, module: ModuleOp) -> None:
        for form in ("custom", "generic") if self.args.verify_roundtrip else ():
            text = print_module(module, form == "generic", all_rows=self.args.print_tables == "rows")
            try:
                again = parse_module(text, f"<{form} form>", allow_unregistered=self.args.allow_unregistered_dialect)
            except Diagnostic as error:
                raise error_at(module, f"the {form} form does not parse back", str(error)) from None
            for op, old, new in itertools.zip_longest(module.walk(), _outlines(module), _outlines(again)):
                if old != new:
                    raise error_at(op or module, f"the {form} form of this op parses back as something else")

    def _transform(self, text: str, name: str, first_line: int) -> str:
        start = time.perf_counter()
        module = parse_module(text, name, first_line, self.args.allow_unregistered_dialect)
        find_files(module, name)
        self.seconds["parsing"] += time.perf_counter() - start
        self._check_roundtrip(module)
        if self.args.dump_pass_pipeline:
            steps = expand(self.pipeline, module)
            print(f"Pass Manager with {len(steps)} passes:\n{_spelled(steps)}", file=sys.stderr)
        if self.pipeline:
            self.manager.run(module, self.pipeline)
            self._check_roundtrip(module)
        start = time.perf_counter()
        printed = self._text(module, destination="/dev/stdout" if self.args.output == "-" else self.args.output)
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
    parser = _parser()
    own, flags = _split_passes(parser, sys.argv[1:] if argv is None else argv)
    args = parser.parse_args(own)
    loading.load_all(args.load_plugin)
    if args.list_passes:
        _list_passes()
    if args.show_dialects:
        print(f"Available Dialects: {','.join(DIALECTS)}")
    if args.list_passes or args.show_dialects:
        return 0
    driver = _Driver(args, _pipeline_text(args, flags, parser._option_string_actions))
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
    if args.pass_statistics:
        print(driver.statistics.report(), file=sys.stderr)
    if args.work_report:
        print(work_report(driver.manager.ledger), file=sys.stderr)
    return int(driver.failed)


def main(argv: Sequence[str] | None = None) -> int:
    return console.exit_status(lambda: _run(argv))
