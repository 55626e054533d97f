"""What each action of `ipu profile` reads and prints."""

import argparse
import csv
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from ipu import console
from ipu.profile import analysis, calibration
from ipu.profile.analysis import Analysis
from ipu.profile.query import KEYS, MEASURES, Filter, Row, op_kinds, select, sort_rows
from ipu.profile.trace import write_trace
from ipu.report import write_report
from ipu_target import topology
from ipu_target.errors import UsageError, prefixed
from ipu_target.files import write_text
from ipu_target.options import suggest
from ipu_target.profile import Profile, read_profile
from ipu_target.profile.model import EXCHANGE_PHASE

OPS_SHOWN = 10
_SYNONYMS = {"op": "operation", "cycles": "wall_cycles"}


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _csv_cell(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula, unless a quote comes first."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-+=@]|[\t\r]", value) else value


def _print_rows(rows: list[Row], columns: Sequence[str], format: str = "table") -> None:
    if format == "csv":
        cells = ([_csv_cell(row[column]) for column in columns] for row in rows)
        csv.writer(sys.stdout).writerows([columns, *cells])
    else:
        cells = ([row[column] if column == "tile" else _shown(row[column]) for column in columns] for row in rows)
        console.print_table(columns, cells)


def _unit(simulated: bool) -> str:
    return "simulated cycles" if simulated else "cycles"


def _phase(text: str) -> int:
    if not (found := re.fullmatch(r"(x?)([0-9]{1,10})", text)):
        raise UsageError(f"--phase takes a step's number, or xN for exchange N; got '{text}'")
    return int(found[2]) + EXCHANGE_PHASE * bool(found[1])


def _filter(args: argparse.Namespace) -> Filter:
    start, end = (args.start or 0, args.end) if args.at is None else (args.at, args.at + 1)
    if end is not None and end <= start:
        raise UsageError(f"--to must come after --from, got {start} to {end}")
    tiles, phases = [tile for tiles in args.tile for tile in tiles], list(map(_phase, args.phase))
    names = args.kind, args.kernel, args.operation
    return Filter(*names, tiles, phases, args.iteration, start, end or Filter.end, args.op_kind)


def _column(flag: str, name: str, known: Sequence[str]) -> str:
    if (column := _SYNONYMS.get(name, name.replace("-", "_"))) not in known:
        raise UsageError(f"{flag} does not take '{name}'; {suggest(name, known)}")
    return column


def _summary_lines(figures: dict[str, Any]) -> list[tuple[str, str]]:
    split = f"{figures['compute_cycles']:,} compute, {figures['exchange_cycles']:,} exchange"
    lines = [
        ("tiles", f"{figures['tiles']:,}, with {figures['samples']:,} samples"),
        ("cycles", f"{figures['cycles']:,} {_unit(figures['simulated'])}: {split}"),
        ("time", f"{figures['seconds'] * 1e6:,.1f} us at {figures['clock_hz'] / 1e9:g} GHz"),
    ]
    if figures["simulated"]:
        lines.append(("rate", f"{figures['tflops']:.4g} TFLOP/s, {figures['share_of_peak'] or 0:.1%} of matrix peak"))
        lines.append(("estimated", f"{figures['estimated_share']:.1%} of the critical path rests on estimated laws"))
    return lines + [("loss", loss["text"]) for loss in figures["losses"]]


def inspect(args: argparse.Namespace) -> None:
    run = Analysis(read_profile(args.profile))
    if args.json:
        tables = {key: getattr(run, key) for key in ("operations", "op_kinds", "loops", "exchanges")}
        return console.print_json(run.summary() | tables)
    loops = [("loop", analysis.describe_loop(run.entry(row["loop"]))) for row in run.loops]
    console.print_fields(_summary_lines(run.summary()) + loops)
    print()
    _print_rows(run.operations[:OPS_SHOWN], ["operation", "cycles", "share", "compute_cycles", "exchange_cycles"])
    if len(run.operations) > OPS_SHOWN:
        print(f"and {len(run.operations) - OPS_SHOWN} more ops; `ipu profile query` lists them all")


def _why_empty(profile: Profile, wanted: Filter) -> str:
    if wanted.tiles and not set(wanted.tiles) & set(topology.logical(profile.tiles).tolist()):
        return f"; the profile has {len(profile.tiles):,} tiles, and none of these"
    for name in wanted.operations:
        if not any(known == name or fnmatchcase(known, name) for known in profile.operations):
            return f"; no op is labelled '{name}'; {suggest(name, list(filter(None, profile.operations)))}"
    for name in wanted.op_kinds:
        if not any(fnmatchcase(known, name) for known in op_kinds(profile)):
            return f"; no op is of the kind '{name}'; {suggest(name, sorted(set(op_kinds(profile))))}"
    return ""


def query(args: argparse.Namespace) -> None:
    names = [name for names in args.group or ["operation"] for name in names.split(",")]
    keys = list(dict.fromkeys(_column("--group", name, KEYS) for name in names))
    order, wanted = _column("--sort", args.sort, [*keys, *MEASURES]), _filter(args)
    profile = read_profile(args.profile)
    rows, total = select(profile, wanted, keys)
    if not rows:
        print(console.printable(f"note: no sample matches{_why_empty(profile, wanted)}"), file=sys.stderr)
    matched, simulated = sum(row["wall_cycles"] for row in rows), profile.program is not None
    rows = sort_rows(rows, order)[: args.limit]
    if args.format == "json":
        return console.print_json({"simulated": simulated, "cycles": total, "matched_cycles": matched, "rows": rows})
    _print_rows(rows, [*keys, *MEASURES], args.format)
    if args.format == "table":
        print(f"{matched:,} of {total:,} {_unit(simulated)} of wall time")


def _write_trace(args: argparse.Namespace, wanted: Filter) -> None:
    kept, tiles = write_trace(read_profile(args.profile), wanted, args.output)
    if kept < tiles:
        advice = "choose others with the filters of `ipu profile trace`"
        print(f"note: to stay small enough to open, the trace has {kept} of {tiles} tiles; {advice}", file=sys.stderr)


def trace(args: argparse.Namespace) -> None:
    _write_trace(args, _filter(args))


def render(args: argparse.Namespace) -> None:
    if args.output.endswith(".json"):
        return _write_trace(args, Filter())
    write_report(read_profile(args.profile), args.output)


def diff(args: argparse.Namespace) -> None:
    before, after = Analysis(read_profile(args.profile)), Analysis(read_profile(args.other))
    rows, change = analysis.diff(before, after), after.cycles - before.cycles
    if args.format == "json":
        return console.print_json({"before": before.cycles, "after": after.cycles, "change": change, "rows": rows})
    _print_rows(
        rows, ["operation", "before", "after", "change", "compute_change", "exchange_change", "plan"], args.format
    )
    if args.format == "table":
        old, new = (f"{run.cycles:,} {_unit(run.profile.program is not None)}" for run in (before, after))
        print(f"{old} before, {new} after: {change:+,} ({change / max(before.cycles, 1):+.1%})")


def calibrate(args: argparse.Namespace) -> None:
    card, simulated = read_profile(args.profile), read_profile(args.simulated) if args.simulated else None
    with prefixed(args.profile):
        model, comparison = calibration.calibrate(card, simulated)
    if args.output:
        write_text(args.output, model.to_json() + "\n")
    if args.json:
        return console.print_json(comparison)
    rows = [row | {"factor": f"{row['factor']:.4f}"} for row in comparison["kernels"]]
    if rows:
        _print_rows(rows, list(rows[0]))
    print(f"a phase costs {model.phase_cycles} cycles beyond its schedule, by the median of {comparison['phases']}")
    if comparison["unmatched"]:
        console.print_fields([("no law is known for", ", ".join(comparison["unmatched"]))])
