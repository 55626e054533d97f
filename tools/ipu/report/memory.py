"""The sections about memory: every tile's peak, and one tile's buffers over time."""

import base64
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from ipu.report.page import Section, canvas, note, number_input, sentence, table
from ipu_target import memory, topology
from ipu_target.holdings import holdings, main_cause, tensor_names
from ipu_target.memory_map import FIXED_ROLES, ROLES, UNPLACED, Buffer, Shortfall, describe_limit, usage


@dataclass(frozen=True)
class Memory:
    """A program that was placed has a `footprint`: the bytes of its fullest tile that are used at some time."""

    buffers: list[Buffer]
    step_ops: list[str]
    tiles: int
    verdict: Shortfall
    footprint: int = 0


def _buffer_data(shown: Memory, last_step: int) -> dict[str, Any]:
    """Each buffer as a row. Buffers on the same tiles share one bitmap of them."""
    bitmaps, rows = dict[str, int](), list[list[object]]()
    for buffer, name in zip(shown.buffers, tensor_names(shown.buffers), strict=True):
        filled = np.zeros(shown.tiles, np.int64)
        filled[buffer.tiles] = buffer.filled
        bitmap = bitmaps.setdefault(base64.b64encode(np.packbits(filled > 0).tobytes()).decode(), len(bitmaps))
        row = [name, buffer.op, ROLES.index(buffer.role), buffer.address, buffer.size, buffer.first_step]
        rows.append([*row, min(buffer.last_step, last_step), bitmap, filled.tolist() if len(buffer.used) else None])
    return {"buffers": rows, "bitmaps": list(bitmaps)}


def _headline(shown: Memory, tile: int, step: int) -> str:
    verdict, held = shown.verdict, holdings(shown.buffers, tile, step)
    (limit, limit_text), total = describe_limit(verdict.budget), sum(holding.size for holding in held)
    op = shown.step_ops[step] if step < len(shown.step_ops) else ""
    when = f" at step {step}" if len(shown.step_ops) > 1 else ""
    when += f" (op <b>{escape(op)}</b>)" if op else ""
    html = f'<p id="fullest">Tile {tile} has the most live at once: <b>{total:,}</b> bytes{when}, against {limit_text}.'
    if shown.footprint:
        html += (
            f" Counting every byte that is used at some time, the fullest tile has <b>{shown.footprint:,}</b>."
            " That is the figure which the terminal gives, and which a budget caps."
        )
    html += f'</p><p id="cause">{sentence(verdict.cause or main_cause(held, limit))}</p>'
    if verdict.unplaced is not None:
        buffer = shown.buffers[verdict.unplaced]
        html += f'<p>No room was found for the {buffer.role} <b id="failed">{escape(buffer.name)}</b>.</p>'
    return html + (f'<p id="caveat" class="caveat">{sentence(verdict.caveat)}</p>' if verdict.caveat else "")


def _one_tile(shown: Memory, tile: int, step: int, last_step: int) -> str:
    """A chart is left out if it would say nothing: over time with one step, or of addresses with no tensor placed."""
    placed = any(buffer.address != UNPLACED and buffer.role not in FIXED_ROLES for buffer in shown.buffers)
    over_time, by_address = ("" if wanted else "hidden" for wanted in (last_step, placed))
    steps = "Steps run left to right, and a loop's body appears once. A click or an arrow key chooses a step."
    return f"""<div class="controls">{number_input("tile-choice", "Tile", shown.tiles - 1, tile)}
<span {over_time}>{number_input("step-choice", "Step", last_step, step)}</span>
<span id="tile-total" aria-live="polite"></span></div>
<div {over_time}><h3>Live bytes over time</h3>{canvas("live", 200, "Live bytes at each step")}{note(steps)}</div>
<div {by_address}><h3>Address map</h3>{canvas("address", 380, "Addresses in use at each step")}
{note("A hatched band stands for a long stretch of addresses that this tile never uses.")}</div>
{table("live-table", ["tensor", "role", "ops", "bytes", "pieces", "address", "steps"], [])}"""


def sections(shown: Memory) -> list[Section]:
    used, last_step = usage(shown.buffers, shown.tiles), max(len(shown.step_ops) - 1, 0)
    tile, step = shown.verdict.worst or (used.fullest_tile, int(used.peak_steps[used.fullest_tile]))
    limit, limit_text = describe_limit(shown.verdict.budget)
    overview = _headline(shown, tile, step) + canvas("tiles", 220, "Live bytes of each tile at its fullest step")
    overview += '<div id="memory-legend" class="legend"></div>'
    overview += note("Each tile at its own fullest step, in bytes. A click or an arrow key chooses a tile.")
    data = _buffer_data(shown, last_step) | {
        "roles": ROLES,
        "byRole": used.by_role.tolist(),
        "peakSteps": used.peak_steps.tolist(),
        "stepOps": shown.step_ops or [""],
        "physical": topology.PHYSICAL[: shown.tiles].tolist(),
        "failed": shown.verdict.unplaced,
        "unplaced": UNPLACED,
        "limit": limit,
        "limitText": limit_text,
        "interleaved": memory.INTERLEAVED_START,
    }
    detail = _one_tile(shown, tile, step, last_step)
    return [Section("memory", "Memory", overview, data), Section("tile", "One tile", detail)]
