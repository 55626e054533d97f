"""The ledger as text, for `--work-report` and `--timing`."""

from collections.abc import Sequence

from ipu_passes.manager.ledger import Account, Ledger


def _grouped(ledger: Ledger) -> dict[tuple[str, str], list[Account]]:
    groups: dict[tuple[str, str], list[Account]] = {}
    for run in ledger.runs:
        groups.setdefault((run.kind, run.name), []).append(run)
    return groups


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]


def work_report(ledger: Ledger) -> str:
    """A pass's hits and misses are for the analyses it asked for; an analysis's are for the times it was asked for."""
    rows: list[Sequence[object]] = [("work", "runs", "bound", "actual", "workspace bound", "seconds", "hits", "misses")]
    for (kind, name), runs in _grouped(ledger).items():
        bound, actual = sum(run.bound.charge for run in runs), sum(run.actual.charge for run in runs)
        workspace, seconds = max(run.bound.workspace for run in runs), sum(run.seconds for run in runs)
        asked = sum(run.hits for run in runs), sum(run.analyses for run in runs)
        lookups = (ledger.hits.get(name, 0), len(runs)) if kind == "analysis" else asked
        rows.append((f"{kind} {name}", len(runs), bound, actual, workspace, f"{seconds:.4f}", *lookups))
    return "\n".join([*_table(rows), f"total charged: {ledger.charged}"])


def timing_report(ledger: Ledger, others: dict[str, float]) -> str:
    """Wall time for each pass, and for the `others` such as parsing."""
    times = {
        name: sum(run.seconds for run in runs) for (kind, name), runs in _grouped(ledger).items() if kind == "pass"
    }
    times |= others
    times["total"] = total = sum(times.values())
    rows = [(name, f"{seconds:.4f}", f"{seconds / (total or 1):.1%}") for name, seconds in times.items()]
    return "\n".join(_table([("Execution time report", "seconds", "share"), *rows]))
