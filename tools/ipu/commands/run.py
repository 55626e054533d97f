"""Compiles a model if need be, and runs the package on the simulator. Without --inputs it uses seeded random ones.

On a target with no back end it evaluates the legalised graph under that target's numerics instead.

Example:
  ipu run example:siglip-mlp --check --report mlp.html
"""

import argparse

from ipu.commands import arguments


def _cosine(text: str) -> float:
    if not -1 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from -1 to 1, got '{text}'")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser, ", or a package")
    add = parser.add_argument
    add("--inputs", metavar="IN.npz", help="arrays by input name, or one .npy for a model with one input")
    add("--outputs", metavar="OUT.npz", help="write the outputs by name")
    add("--seed", type=int, default=0, metavar="N", help="the seed of the random inputs")
    add("--check", action="store_true", help="compare the outputs with the f32 reference")
    add("--reference", metavar="MODEL", help="the model to check a package or lowered IR against")
    add("--min-cosine", type=_cosine, metavar="C", help="the lowest cosine that passes (default: by precision)")
    add("--check-ops", action="store_true", help="check every graph op's value, and name the first that strays")
    add("--verify-numerics", action="store_true", help="run the IR after each pass, and name the first to change it")
    stages = ("own", "graph", "mid", "low")
    add("--stage", nargs="?", const="own", choices=stages, help="execute the IR at this stage (default: its own)")
    engines = "execute the package's instructions, or run numpy models of its kernels (default: code)"
    add("--engine", choices=("code", "models"), help=engines)
    add("--boot", action="store_true", help="start every tile from reset, and move tensors only in host packets")
    add("--profile", metavar="P.ipuprofile", help="write a profile of every tile")
    add("--report", metavar="R.html", help="write the report, or the memory pages if the model does not fit")
    arguments.add_json(parser)
    arguments.add_options(parser)


def run(args: argparse.Namespace) -> int:
    from ipu.commands.running import run_command

    return run_command(args)
