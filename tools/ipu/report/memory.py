"""The sections about memory: every tile's peak, and one tile's buffers over time."""

import base64
from html import escape
from typing import Any

import numpy as np

from ipu.report.page import Section, note, table
from ipu_target import memory, topology
from ipu_target.memory_map import ROLES, UNPLACED, Buffer, usage


def _buffer_data(buffers: list[Buffer], tiles: int, last_step: int) -> dict[str, Any]:
    """Each buffer as a row. Buffers on the same tiles share one bitmap of them."""
    bitmaps, rows = dict[str, int](), list[list[object]]()
    for buffer in buffers:
        filled = np.zeros(tiles, np.int64)
        filled[buffer.tiles] = buffer.filled
        bitmap = bitmaps.setdefault(base64.b64encode(np.packbits(filled > 0).tobytes()).decode(), len(bitmaps))
        row = [buffer.name, buffer.op, ROLES.index(buffer.role), buffer.address, buffer.size, buffer.first_step]
        rows.append([*row, min(buffer.last_step, last_step), bitmap, filled.tolist() if len(buffer.used) else None])
    return {"buffers": rows, "bitmaps": list(bitmaps)}


def _headline(buffers: list[Buffer], step_ops: list[str], tile: int, step: int, total: int, failed: str) -> str:
    op = f" (op <b>{escape(step_ops[step])}</b>)" if step < len(step_ops) and step_ops[step] else ""
    text = f"The fullest tile is {tile}, with <b>{total:,}</b> of {memory.SRAM_BYTES:,} bytes live at step {step}{op}."
    live = [b for b in buffers if b.role not in ROLES[:3] and b.is_live(step) and tile in b.tiles]
    if largest := max(live, key=lambda buffer: buffer.size, default=None):
        text += f' Its largest tensor then is <b id="largest">{escape(largest.name)}</b>, of {largest.size:,} bytes.'
    return f"<p>{text}" + (f' No room was found for <b id="failed">{escape(failed)}</b>.' if failed else "") + "</p>"


def sections(buffers: list[Buffer], step_ops: list[str], tiles: int, failed: str = "") -> list[Section]:
    used = usage(buffers, tiles)
    tile, last_step = used.fullest_tile, max(len(step_ops) - 1, 0)
    overview = _headline(buffers, step_ops, tile, int(used.peak_steps[tile]), int(used.by_role[:, tile].sum()), failed)
    overview += (
        '<div class="controls"><span id="memory-legend"></span></div><canvas id="tiles-canvas" height="220"></canvas>'
    )
    overview += note("Each tile at its own fullest step. The line is the tile's capacity. Click a tile to choose it.")
    hidden = "hidden" * all(buffer.address == UNPLACED for buffer in buffers)
    detail = f"""<div class="controls">
<label>Tile <input id="tile-choice" type="number" min="0" max="{tiles - 1}" value="{tile}"></label>
<label>Step <input id="step-choice" type="number" min="0" max="{last_step}"></label><span id="tile-total"></span></div>
<h3>Live bytes over time</h3><canvas id="live-canvas" height="200"></canvas>
<div {hidden}><h3>Address map</h3><canvas id="address-canvas" height="380"></canvas></div>"""
    detail += note("Steps run left to right, and a loop's body appears once. Click a step to list what is live in it.")
    detail += table("live-table", ["buffer", "op", "role", "bytes", "address", "first step", "last step"], [])
    data = _buffer_data(buffers, tiles, last_step) | {
        "roles": ROLES,
        "byRole": used.by_role.tolist(),
        "peakSteps": used.peak_steps.tolist(),
        "stepOps": step_ops or [""],
        "physical": topology.PHYSICAL[:tiles].tolist(),
        "failed": failed,
        "unplaced": UNPLACED,
        "sram": [memory.SRAM_START, memory.INTERLEAVED_START, memory.SRAM_END],
    }
    return [Section("memory", "Memory", overview, data), Section("tile", "One tile", detail)]
