"""Schedules exchange phases on their own, runs their rows on the simulated fabric, and disassembles them.

Example:
  ipu compile example:gemm -o gemm.ipuexe --exchange-snapshot phases.json
  ipu exchange schedule phases.json -o rows.json
  ipu exchange run rows.json
  ipu exchange disassemble rows.json --phase 0 --tile 5
"""

import argparse
import time
from typing import Any

from ipu import console
from ipu_target.errors import IpuError, UsageError, prefixed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, file: str, example: str) -> argparse.ArgumentParser:
        description = f"{summary}\n\nExample:\n  ipu exchange {name} {example}"
        added = actions.add_parser(name, help=summary, description=description, formatter_class=parser.formatter_class)
        added.add_argument("file", metavar=file)
        added.add_argument("--json", action="store_true", help="print one JSON object")
        return added

    schedule = action("schedule", "Schedules and encodes each phase.", "SNAPSHOT.json[.gz]", "phases.json -o rows.json")
    schedule.add_argument("-o", "--output", metavar="ROWS.json", help="write the rows here")
    schedule.add_argument("--effort", type=int, choices=range(4), default=1, help="how hard to search (default 1)")
    schedule.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default 1)")
    schedule.add_argument(
        "--conservative-exchange", action="store_true", help="no paired transfers, and a gap between receives"
    )
    action("run", "Executes the rows, and checks every word against the transfers.", "ROWS.json", "rows.json")
    disassemble = action("disassemble", "Shows each word's events and meaning.", "ROWS.json", "rows.json --tile 5")
    disassemble.add_argument("--phase", metavar="NAME", help="only this phase")
    disassemble.add_argument("--tile", type=int, metavar="N", help="only this logical tile")


def run(args: argparse.Namespace) -> int:
    return {"schedule": _schedule, "run": _run, "disassemble": _disassemble}[args.action](args)


def _schedule(args: argparse.Namespace) -> int:
    from ipu_target.exchange.snapshot import EncodedPhase, read_snapshot, write_rows
    from ipu_target.workers import ordered_map

    if args.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, got {args.jobs}")
    phases = read_snapshot(args.file)

    from ipu_target.exchange.scheduler import schedule, warm_up

    warm_up()
    bold, known = not args.conservative_exchange, {} if len(phases) > 1 else None

    def timed(phase: Any) -> Any:
        began = time.perf_counter()
        with prefixed(f"{args.file}: phase {phase[0]}"):
            result = schedule(phase[1], gapless=bold, paired=bold, effort=args.effort, known=known)
        return result, time.perf_counter() - began

    results = list(zip(phases, ordered_map(timed, phases, args.jobs), strict=True))
    if args.output:
        write_rows(
            args.output, [EncodedPhase.of(name, transfers, result) for (name, transfers), (result, _) in results]
        )
    fields = "horizon", "lower_bound", "max_row_bytes", "paired", "work"
    summaries = [
        {
            "name": name,
            "transfers": len(transfers),
            **{f: getattr(result, f) for f in fields},
            "seconds": round(took, 4),
        }
        for (name, transfers), (result, took) in results
    ]
    _print_phases(summaries, args.json)
    return 0


def _run(args: argparse.Namespace) -> int:
    from ipu_target.exchange.snapshot import read_rows

    summaries = [_check_phase(phase) for phase in console.progress(read_rows(args.file), "running")]
    for summary in summaries:
        for error in summary["errors"]:
            console.show(IpuError(f"{args.file}: phase {summary['name']}: {error}"))
    passed = not any(summary["errors"] for summary in summaries)
    if not args.json:
        summaries = [{**summary, "errors": "FAILED" if summary["errors"] else "none"} for summary in summaries]
    _print_phases(summaries, args.json, passed=passed)
    return 0 if passed else 1


def _check_phase(phase: Any) -> dict[str, Any]:
    from ipu_device.simulator.fabric.replay import Replay, replay

    try:
        result = replay(phase)
        errors = [str(mismatch) for mismatch in result.mismatches]
        if result.wrong_words > len(errors):
            errors.append(f"{result.wrong_words:,} words are wrong in all")
        if result.horizon != phase.horizon:
            errors.append(f"the rows take {result.horizon} events, but the file says {phase.horizon}")
    except IpuError as error:
        result, errors = Replay(0, 0, 0, []), [str(error)]
    counts = {"horizon": result.horizon, "words": result.words, "wrong_words": result.wrong_words}
    return {"name": phase.name, **counts, "errors": errors}


def _print_phases(phases: list[dict[str, Any]], as_json: bool, **more: Any) -> None:
    if as_json:
        console.print_json({"phases": phases, **more})
    elif phases:
        console.print_table([key.replace("_", " ") for key in phases[0]], [list(phase.values()) for phase in phases])
        print("Horizons and bounds are in simulated cycles, without the barrier.")
    else:
        print("The file has no phases.")


def _disassemble(args: argparse.Namespace) -> int:
    from ipu_target.exchange.disassembly import disassemble_row
    from ipu_target.exchange.snapshot import read_rows

    rows = [
        (phase.name, tile, phase.rows.row(tile).tolist())
        for phase in read_rows(args.file)
        for tile in phase.rows.row_bytes.nonzero()[0].tolist()
        if args.phase in (None, phase.name) and args.tile in (None, tile)
    ]
    if not rows:
        raise IpuError(f"{args.file}: no row matches; `ipu exchange run` lists the phases, and idle tiles have no row")
    listed = [
        {"phase": name, "tile": tile, "lines": [f"{w:08x} {s}" for w, s in zip(row, disassemble_row(row), strict=True)]}
        for name, tile, row in rows
    ]
    if args.json:
        console.print_json({"rows": listed})
        return 0
    for entry in listed:
        print(f"phase {entry['phase']}, tile {entry['tile']}:", *entry["lines"], sep="\n  ")
    return 0
