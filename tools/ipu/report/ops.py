"""The ops section: each op or kind of op, its kernels, their code, and the loops that ops run in."""

from typing import Any

from ipu.profile.analysis import Analysis, describe_loop
from ipu.profile.code import KernelCode, Symbols, kernel_code
from ipu.profile.query import Row
from ipu.report.page import Button, Section, Share, note, table

_FIGURES = ["cycles", "share", "compute", "exchange", "tiles busy", "starts at"]
HELP = (
    "Wall cycles along the critical path, over all iterations. They add up to the total. Tiles busy is the share of "
    "all tiles at work while an op computes. Choose a name to find it in the timeline, or its arrow to open it."
)


def _figures(row: Row) -> list[object]:
    cycles = [row["cycles"], Share(row["share"]), row["compute_cycles"], row["exchange_cycles"]]
    return [*cycles, Share(row["busy"]), row["start"]]


def _code_data(code: KernelCode, symbols: Symbols) -> dict[str, Any]:
    """The text of an address is the same for every op, so the page has it once."""
    addresses = sorted(code.groups)
    return {
        "tiles": sorted(code.tiles),
        "calls": code.calls,
        "cycles": code.cycles,
        "addresses": addresses,
        "counts": [code.counts[address] for address in addresses],
        "loops": code.loops(symbols),
    }


def _data(analysis: Analysis) -> dict[str, Any]:
    program = analysis.profile.program
    code, symbols = (kernel_code(program), Symbols(program)) if program else ({}, None)
    details: list[dict[str, Any]] = []
    for row in analysis.operations:
        kernels = []
        for part in analysis.parts[row["operation"]]:
            found = code.get((row["operation"], part["kernel"]))
            figures = [part[key] for key in ("kernel", "wall_cycles", "tiles", "samples", "max_cycles")]
            kernels.append([*figures, part["kind"], _code_data(found, symbols) if found and symbols else None])
        loop = describe_loop(analysis.entry(row["loop"])) if row["loop"] else ""
        known = {"name": row["operation"], "kind": row["op_kind"], "plan": row["plan"].replace(",", ", ")}
        details.append(known | {"loop": loop, "kernels": kernels})
    lines = {
        address: [group.text, group.size, group.turns, *symbols.around(address)]
        for each in code.values()
        for address, group in each.groups.items()
        if symbols
    }
    return {"ops": details, "lines": lines}


def _loops(analysis: Analysis) -> str:
    rows = [
        [row["loop"], row["iterations"], row["cycles"], Share(row["share"]), ", ".join(row["layers"]) or "-"]
        for row in analysis.loops
    ]
    header = ["loop", "iterations", "cycles", "share", "stands for"]
    return f"<h3>Loops</h3>{table('loop-table', header, rows)}" if rows else ""


def section(analysis: Analysis) -> Section:
    def kind(row: Row) -> str:
        count = analysis.entry(row["loop"]).iterations
        return f"{row['op_kind']} \N{MULTIPLICATION SIGN}{count}" if count else row["op_kind"]

    ops = [[Button(row["operation"], opens=True), kind(row), *_figures(row)] for row in analysis.operations]
    kinds = [[Button(row["op_kind"]), row["ops"], *_figures(row)] for row in analysis.op_kinds]
    html = f"""{note(HELP)}<div class="controls">
<label>Sum by <select id="op-grouping" autocomplete="off"><option>op</option><option>kind</option></select></label>
</div>
<div id="by-op">{table("op-table", ["op", "kind", *_FIGURES], ops)}</div>
<div id="by-kind" hidden>{table("kind-table", ["kind", "ops", *_FIGURES], kinds)}</div>{_loops(analysis)}"""
    return Section("ops", "Ops", html, _data(analysis))
