"""The sections about time: the summary, the timeline, the ops and the exchange phases."""

import base64
import zlib
from html import escape
from typing import Any

import numpy as np

from ipu.profile.analysis import Analysis
from ipu.report.page import Section, Share, note, table
from ipu_target import topology
from ipu_target.profile import Profile
from ipu_target.profile.model import KINDS

MAX_KERNELS_SHOWN = 3


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.3f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:,.1f} µs"


def _summary(analysis: Analysis) -> Section:
    figures = analysis.summary()
    cards = [
        (f"{figures['cycles']:,}", f"{'simulated ' * figures['simulated']}cycles on {figures['tiles']:,} tiles"),
        (_duration(figures["seconds"]), f"at {figures['clock_hz'] / 1e9:g} GHz"),
        (f"{figures['exchange_cycles'] / max(figures['cycles'], 1):.0%}", "of the time in exchange"),
    ]
    if figures["simulated"]:
        cards.append((f"{figures['tflops']:,.{1 if figures['tflops'] >= 1 else 4}f}", "TFLOP/s"))
        cards.append((f"{figures['share_of_peak'] or 0:.1%}", f"of these tiles' {figures['precision']} matrix peak"))
        cards.append((f"{figures['estimated_share']:.1%}", "of the critical path rests on estimates"))
    html = "".join(f"<div><b>{value}</b>{escape(label)}</div>" for value, label in cards)
    html = f'<div class="cards">{html}</div>'
    if analysis.operations:
        slowest = analysis.operations[0]
        cost = f"{slowest['cycles']:,} cycles, {slowest['share']:.0%} of the run"
        html += (
            f'<p>The slowest op is <b id="slowest">{escape(slowest["operation"])}</b>: {cost}. The largest losses:</p>'
        )
    losses = "".join(f"<li>{escape(loss['text'])}</li>" for loss in figures["losses"])
    return Section("summary", "Summary", f'{html}<ol id="losses">{losses}</ol>')


def _packed(column: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(column.astype("<u4").tobytes(), 6)).decode()


def _timeline_data(analysis: Analysis) -> dict[str, Any]:
    """Samples go tile by tile as lengths and gaps. A loop then repeats, and compresses to about one iteration."""
    profile, samples, path = analysis.profile, analysis.samples, analysis.path
    steps = profile.steps
    key = (steps["operation"].astype(np.int64) * len(profile.kernels) + steps["kernel"]) * len(KINDS) + steps["kind"]
    _, first, labels = np.unique(key, return_index=True, return_inverse=True)
    # The critical path is drawn as one more tile.
    rows = np.r_[samples["tile"], np.full(len(path), len(profile.tiles))]
    starts, ends = np.r_[samples["start"], path["start"]], np.r_[samples["end"], path["end"]]
    described = np.r_[samples["step"], samples["step"][path["sample"]]]
    follows = np.diff(rows, prepend=-1) == 0
    return {
        "cycles": analysis.cycles,
        "tiles": topology.logical(profile.tiles).tolist(),
        "counts": np.bincount(rows, minlength=len(profile.tiles) + 1).tolist(),
        "kinds": KINDS,
        "operations": profile.operations,
        "kernels": profile.kernels,
        "labels": steps[first][["operation", "kernel", "kind"]].tolist(),
        "columns": {
            "gap": _packed(starts - np.roll(ends, 1) * follows),
            "length": _packed(ends - starts),
            "label": _packed(labels[described]),
            "iteration": _packed(np.diff(steps["iteration"][described].astype(np.int64), prepend=0)),
        },
    }


def _timeline(analysis: Analysis) -> Section:
    html = """<div class="controls"><span id="timeline-legend"></span>
<label>Colour by <select id="timeline-colour"><option>kind</option><option>op</option></select></label>
<button id="zoom-in">Zoom in</button><button id="zoom-out">Zoom out</button><button id="zoom-reset">Reset</button>
<span id="timeline-range"></span></div><canvas id="timeline-canvas" height="440"></canvas>"""
    html += note("Ctrl + wheel zooms time, Shift + wheel zooms tiles, and dragging pans. Click an op below to find it.")
    return Section("timeline", "Timeline", html, _timeline_data(analysis))


def _operations(analysis: Analysis) -> Section:
    header = ["op", "cycles", "share", "compute", "exchange", "tiles busy", "starts at", "kernels", "plan"]
    rows = [
        [
            *(row["operation"], row["cycles"], Share(row["share"]), row["compute_cycles"], row["exchange_cycles"]),
            *(Share(row["busy"]), row["start"]),
            ", ".join(row["kernels"][:MAX_KERNELS_SHOWN]) + ", …" * (len(row["kernels"]) > MAX_KERNELS_SHOWN),
            row["plan"].replace(",", ", "),
        ]
        for row in analysis.operations
    ]
    text = "Wall cycles along the critical path, over all iterations. They add up to the total."
    return Section("ops", "Ops", note(text) + table("op-table", header, rows))


def _exchanges(analysis: Analysis) -> Section:
    header = ["phase", "op", "runs", "cycles", "schedule", "lower bound", "bound ÷ schedule"]
    rows = [
        [
            *(row[key] for key in ("phase", "operation", "runs", "cycles", "horizon")),
            *([row["lower_bound"], Share(row["lower_bound"] / max(row["horizon"], 1))] if row["lower_bound"] else "--"),
        ]
        for row in analysis.exchanges
    ]
    text = "Cycles run from the last tile's arrival, over all runs. The schedule and its bound are for one run."
    return Section("exchanges", "Exchanges", note(text) + table("exchange-table", header, rows))


def sections(profile: Profile) -> list[Section]:
    analysis = Analysis(profile)
    return [_summary(analysis), _timeline(analysis), _operations(analysis), _exchanges(analysis)]
