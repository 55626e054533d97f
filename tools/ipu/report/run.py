"""The sections about time. The summary and the exchange phases are written here."""

from html import escape

from ipu.profile.analysis import Analysis
from ipu.report import ops, timeline
from ipu.report.page import Button, Section, Share, note, table
from ipu_target.profile import Profile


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
        html += f'<h3>The slowest op</h3><p><b id="slowest">{escape(slowest["operation"])}</b> takes {cost}.</p>'
    if losses := "".join(f"<li>{escape(loss['text'])}</li>" for loss in figures["losses"]):
        html += f'<h3>The largest losses of the whole run</h3><ol id="losses">{losses}</ol>'
    return Section("summary", "Summary", html)


def _exchanges(analysis: Analysis) -> Section:
    header = ["phase", "op", "runs", "cycles", "schedule", "lower bound", "bound ÷ schedule"]
    rows = [
        [
            Button(row["phase"]),
            *(row[key] for key in ("operation", "runs", "cycles", "horizon")),
            *([row["lower_bound"], Share(row["lower_bound"] / max(row["horizon"], 1))] if row["lower_bound"] else "--"),
        ]
        for row in analysis.exchanges
    ]
    text = (
        "Cycles run from the last tile's arrival, over all runs. The schedule and its bound are for one run. "
        "Choose a phase to find it in the timeline."
    )
    return Section("exchanges", "Exchanges", note(text) + table("exchange-table", header, rows))


def sections(profile: Profile) -> list[Section]:
    analysis = Analysis(profile)
    return [_summary(analysis), timeline.section(analysis), ops.section(analysis), _exchanges(analysis)]
