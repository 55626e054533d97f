"""Lists the example models, with the sizes that --dim can change. Their weights are seeded random numbers.

Example:
  ipu examples
"""

import argparse

from ipu import console
from ipu.commands import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ipu.frontends.examples import EXAMPLES

    entries = [
        {"name": name, "description": example.description, "precision": example.precision, "dims": dict(example.dims)}
        for name, example in EXAMPLES.items()
    ]
    if args.json:
        console.print_json({"examples": entries})
        return 0
    rows = [
        (f"example:{name}", e.description, e.precision, " ".join(f"{dim}={size}" for dim, size in e.dims.items()))
        for name, e in EXAMPLES.items()
    ]
    console.print_table(("model", "graph", "precision", "sizes"), rows)
    return 0
