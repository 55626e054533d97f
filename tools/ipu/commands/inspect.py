"""Shows a package: its bindings, memory and symbols, whether it can boot, and what it assumes of a card.

Also disassembles one tile, shows a stage record, or compares two. Two records that differ give exit status 1.

Example:
  ipu inspect mlp.ipuexe --tile 0
"""

import argparse
from pathlib import Path

from ipu_target.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a package, or a record that `ipu compile --records` wrote")
    parser.add_argument("other", nargs="?", metavar="OTHER", help="a record to compare with the first")
    parser.add_argument("--tile", type=int, metavar="N", help="disassemble this logical tile of a package")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from ipu.commands.inspecting import inspect_package
    from ipu.commands.inspecting_records import compare_records, show_record
    from ipu_target.records import is_record

    if Path(args.file).is_dir() and (records := sorted(Path(args.file).glob("*.ipurecord"))):
        raise UsageError(f"{args.file} is a folder; name one of its records: {', '.join(map(str, records))}")
    if not args.other and not is_record(args.file):
        inspect_package(args.file, args.tile, args.json)
    elif args.tile is not None:
        raise UsageError("--tile applies to one package, not to records")
    elif args.other:
        return 0 if compare_records(args.file, args.other, args.json) else 1
    else:
        show_record(args.file, args.json)
    return 0
