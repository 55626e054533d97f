"""The timeline section: every tile's samples, packed for the script that paints them."""

import base64
import zlib
from typing import Any

import numpy as np

from ipu.profile.analysis import Analysis
from ipu.profile.query import phase_name
from ipu.report.page import Section, canvas, note, number_input
from ipu_target import topology
from ipu_target.profile.model import KINDS

HELP = (
    "Ctrl + wheel zooms time, Shift + wheel zooms tiles, dragging pans, and a click shows a sample's details. "
    "With the chart in focus, the arrow keys move between samples and tiles, Shift + arrows pan, + and - zoom time, "
    "] and [ zoom tiles, Enter chooses the sample's op, and 0 resets."
)


def _packed(column: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(column.astype("<u4").tobytes(), 6)).decode()


def _labels(analysis: Analysis) -> tuple[list[list[object]], np.ndarray]:
    """The distinct ops, kernels, kinds and phases of the steps, and which of them each step has."""
    profile, steps = analysis.profile, analysis.profile.steps
    key = (steps["operation"].astype(np.int64) * len(profile.kernels) + steps["kernel"]) * len(KINDS) + steps["kind"]
    key = np.unique(key, return_inverse=True)[1] << 32 | steps["phase"]
    _, first, codes = np.unique(key, return_index=True, return_inverse=True)
    rows = steps[first][["operation", "kernel", "kind", "phase"]].tolist()
    return [[op, kernel, kind, phase_name(phase)] for op, kernel, kind, phase in rows], codes


def _data(analysis: Analysis) -> dict[str, Any]:
    """Samples go tile by tile as lengths and gaps. A loop then repeats, and compresses to about one iteration."""
    profile, samples, path = analysis.profile, analysis.samples, analysis.path
    labels, codes = _labels(analysis)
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
        "loops": [analysis.entry(name).loop for name in profile.operations],
        "layers": [analysis.entry(analysis.entry(name).loop).layers for name in profile.operations],
        "kernels": profile.kernels,
        "labels": labels,
        "columns": {
            "gap": _packed(starts - np.roll(ends, 1) * follows),
            "length": _packed(ends - starts),
            "label": _packed(codes[described]),
            "iteration": _packed(np.diff(profile.steps["iteration"][described].astype(np.int64), prepend=0)),
            "critical": _packed(samples["tile"][path["sample"]]),
        },
    }


def section(analysis: Analysis) -> Section:
    data = _data(analysis)
    html = f"""<div class="controls">
<label>Colour by
<select id="timeline-colour" autocomplete="off"><option>kind</option><option>op</option></select></label>
{number_input("timeline-tile", "Go to tile", max(data["tiles"]))}
<button id="zoom-in">Zoom in</button><button id="zoom-out">Zoom out</button><button id="zoom-reset">Reset</button>
<span id="timeline-range"></span></div>{canvas("timeline", 440, "Timeline of every tile")}
<div id="timeline-legend" class="legend"></div><p id="timeline-details" aria-live="polite"></p>{note(HELP)}"""
    return Section("timeline", "Timeline", html, data)
