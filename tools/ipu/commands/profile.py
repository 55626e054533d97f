"""Reads the profiles that `ipu run --profile` writes, and those of osmarks/ipu-stack. Tiles are logical.

Example:
  ipu profile query mlp.ipuprofile --kind exchange --group operation --format csv
"""

import argparse
import re
from functools import partial

from ipu_target.errors import UsageError
from ipu_target.profile.model import KINDS
from ipu_target.topology import TILES


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, got '{text}'")
    return int(text)


def _tiles(text: str) -> list[int]:
    tiles: list[int] = []
    for part in text.split(","):
        first, last = map(_count, part.split("-", 1) if "-" in part else (part, part))
        if not first <= last < TILES:
            raise argparse.ArgumentTypeError(f"expected tiles from 0 to {TILES - 1}, as in 0-63,100, got '{text}'")
        tiles += range(first, last + 1)
    return tiles


def _add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters (repeat one to allow several values)")
    add = partial(group.add_argument, action="append", default=[])
    add("--kind", choices=KINDS)
    add("--kernel", metavar="PATTERN", help="a kernel's name, a symbol, or a pattern such as '*_f8_*'")
    add("--operation", "--op", metavar="PATTERN", help="a graph op's name, or a pattern")
    add("--op-kind", metavar="PATTERN", help="a kind of graph op, such as gemm or attention")
    add("--tile", type=_tiles, metavar="LIST", help="tiles, as in 0-63,100")
    add("--phase", metavar="P", help="a step's number, or xN for exchange N")
    add("--iteration", type=_count, metavar="N", help="a loop iteration, from 0")
    group.add_argument("--from", dest="start", type=_count, metavar="CYCLE", help="keep the cycles from this one")
    group.add_argument("--to", dest="end", type=_count, metavar="CYCLE", help="keep the cycles before this one")
    group.add_argument("--at", type=_count, metavar="CYCLE", help="keep only this cycle")


def _add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("table", "csv", "json"), default="table")
    for name in ("csv", "json"):
        parser.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=f"--format {name}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        description = f"{summary.capitalize()}.\n\nExample:\n  ipu profile {name} {example}"
        child = actions.add_parser(name, help=summary, description=description, formatter_class=parser.formatter_class)
        child.add_argument("profile", metavar="P.ipuprofile")
        return child

    inspect = action("inspect", "summarise a profile", "mlp.ipuprofile")
    query = action("query", "filter, group and sort samples", "mlp.ipuprofile --op up --group kind,kernel")
    _add_filters(query)
    keys = "from kind, kernel, operation, op-kind, tile, phase and iteration (default: operation)"
    query.add_argument("--group", "--group-by", action="append", metavar="KEYS", help=keys)
    query.add_argument("--sort", "--sort-by", default="wall_cycles", metavar="COLUMN", help="default: wall_cycles")
    query.add_argument("--limit", type=_count, metavar="N", help="print only the first N rows")
    _add_format(query)
    render = action("render", "write the report, or a trace if the name ends in .json", "mlp.ipuprofile -o mlp.html")
    render.add_argument("-o", "--output", required=True, metavar="R.html")
    trace = action("trace", "write a trace for ui.perfetto.dev", "mlp.ipuprofile --tile 0-63 -o mlp.json")
    trace.add_argument("-o", "--output", required=True, metavar="T.json")
    _add_filters(trace)
    diff = action("diff", "compare two runs op by op", "before.ipuprofile after.ipuprofile")
    diff.add_argument("other", metavar="Q.ipuprofile")
    _add_format(diff)
    calibrate = action("calibrate", "derive corrections to our laws from a card's profile", "card.ipuprofile -o c.json")
    calibrate.add_argument("-o", "--output", metavar="C.json", help="write the corrections, for --cost-model")
    help = "our profile of the same package, for a card's profile whose samples do not name their laws"
    calibrate.add_argument("--simulated", metavar="S.ipuprofile", help=help)
    for child in (inspect, calibrate):
        child.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from ipu.commands import profile_actions as actions

    if getattr(args, "at", None) is not None and (args.start, args.end) != (None, None):
        raise UsageError("--at names one cycle, so it cannot go with --from or --to")
    getattr(actions, args.action)(args)
    return 0
