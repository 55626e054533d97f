"""Shows a package's bindings, memory and symbols, or disassembles one tile.

Example:
  ipu inspect mlp.ipuexe --tile 0
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="M.ipuexe")
    parser.add_argument("--tile", type=int, metavar="N", help="disassemble this logical tile")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from ipu.inspecting import inspect_package

    inspect_package(args.file, args.tile, args.json)
    return 0
