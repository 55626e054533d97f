"""Compiles a model to a self-contained package, weights included. The cycles shown are the compiler's prediction.

Example:
  ipu compile example:siglip-mlp --tiles 1472 -o mlp.ipuexe
"""

import argparse
import time

from ipu import console
from ipu.commands import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("-o", "--output", metavar="M.ipuexe", help="the package to write (default: only report)")
    parser.add_argument("--report", metavar="R.html", help="if the model does not fit, write the memory pages")
    arguments.add_json(parser)
    arguments.add_options(parser)


def run(args: argparse.Namespace) -> int:
    from ipu.commands.compiling import compile_model, describe
    from ipu.frontends.models import load_model

    start, options = time.perf_counter(), arguments.given_options(args)
    arguments.check_destinations(args, args.output, args.report, args.save_plan, args.exchange_snapshot)
    executable = compile_model(args, load_model(args.model, arguments.given_dims(args), options.get("weights")), start)
    if args.output:
        executable.save(args.output)
    if args.json:
        console.print_json(executable.figures)
    else:
        wrote = f"wrote {args.output}" if args.output else "wrote nothing (pass -o M.ipuexe)"
        compiled = ("compile", f"{executable.compile_seconds:.1f} s; {wrote}")
        programs = [
            ("program", f"{each.name}: {each.cycles:,} of those cycles") for each in executable.package.programs
        ]
        console.print_fields([*describe(executable.figures, "predicted for the simulator"), *programs, compiled])
    return 0
