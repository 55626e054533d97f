"""Shrinks a graph for as long as a command still fails on it.

The command gets each candidate in place of {} or of FILE, or else as its last argument. A candidate counts if the
command ends with the same status and the same kind of error as on FILE, or with --match, if it fails and prints that.

Example:
  ipu reduce model.mlir -o small.mlir -- ipu run {} --tiles 8 --check
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Hashable
from subprocess import DEVNULL, PIPE, STDOUT

from xdsl.dialects.builtin import ModuleOp

from ipu import console
from ipu.checking.shrinking import op_count, shrink
from ipu.commands import arguments
from ipu.extension import loading
from ipu.frontends.models import load_model
from ipu_dialects.parsing import print_module
from ipu_dialects.paths import relative_paths
from ipu_target.errors import IpuError, UsageError
from ipu_target.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="FILE", help="graph IR or StableHLO")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the command that fails, after --")
    parser.add_argument("-o", "--output", metavar="OUT", help="where to keep the smallest graph (default: stdout)")
    parser.add_argument("--match", metavar="REGEX", help="what the failing command must print")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="stop a run after this, as a failure")
    loading.add_argument(parser)


def _execute(command: list[str], timeout: float | None) -> tuple[int | str, str]:
    """The status, and all that was printed."""
    with subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, process_group=0) as process:
        try:
            output = process.communicate(timeout=timeout)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            return "timeout", ""
        finally:
            if process.returncode is None:  # A script's children would otherwise outlive it.
                os.killpg(process.pid, signal.SIGKILL)
    return process.wait(), output


def _symptom(args: argparse.Namespace, path: str) -> Hashable:
    """How the command fails on the file at `path`, or None if it does not."""
    command = [path if word == args.model else word.replace("{}", path) for word in args.command]
    status, output = _execute(command if command != args.command else [*command, path], args.timeout)
    if status == 0 or args.match is not None:
        return "matches" if status != 0 and re.search(args.match or "", output) else None
    # Names, places and numbers change as the graph shrinks. The first plain words of an error do not.
    error = re.search(r"\b(\w*[Ee]rror): (.*)", output)
    return status, error and (error[1], *re.findall(r"(?<!\S)[A-Za-z]+(?=:?(?:\s|$))", error[2])[:2])


def _text(module: ModuleOp, destination: str) -> str:
    with relative_paths(module, destination):
        return print_module(module)


def run(args: argparse.Namespace) -> int:
    if not args.model.endswith(".mlir"):
        raise UsageError(f"{args.model} is not a .mlir file; 'ipu import' writes one")
    try:
        re.compile(args.match or "")
    except re.error as error:
        raise UsageError(f"--match is not a regular expression: {error}") from None
    arguments.check_destinations(args, args.output)
    model = load_model(args.model)
    if model.reference is None:
        raise IpuError(f"{args.model} is lowered IR, and only a graph can be reduced")
    with tempfile.TemporaryDirectory(prefix="ipu-reduce-") as folder, console.meter("reducing") as advance:
        path, symptoms = os.path.join(folder, os.path.basename(args.model)), dict[str, Hashable]()

        def symptom(module: ModuleOp) -> Hashable:
            if (text := print_module(module)) not in symptoms:
                write_text(path, text)
                symptoms[text] = _symptom(args, path)
                advance(len(symptoms), None)
            return symptoms[text]

        if (wanted := symptom(model.module)) is None:
            how = "" if args.match is None else f" with '{args.match}' in its output"
            raise IpuError(f"the command does not fail on {args.model}{how}, so there is nothing to reduce")
        smallest = model.module
        for smallest in shrink(model.module, lambda module: symptom(module) == wanted):
            if args.output:  # At every step, so that an interrupted run leaves its best.
                write_text(args.output, _text(smallest, args.output))
    if not args.output:
        sys.stdout.write(_text(smallest, "/dev/stdout"))
    print(f"reduced {op_count(model.module)} ops to {op_count(smallest)} in {len(symptoms)} runs", file=sys.stderr)
    return 0
