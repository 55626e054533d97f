"""Builds the page. Everything that comes from a model passes through `escape` or JSON, so a name is never markup."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib import resources
from typing import Any

from ipu_target.files import PathLike, write_text

SCRIPTS = ("common.js", "samples.js", "timeline.js", "ops.js", "memory.js", "controls.js")


@dataclass(frozen=True)
class Section:
    """`data` reaches the scripts as `DATA[name]`."""

    name: str
    title: str
    html: str
    data: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def preformatted(text: str) -> "Section":
        return Section("failure", "What failed", f"<pre>{escape(text)}</pre>")


@dataclass(frozen=True)
class Share:
    """A fraction, shown as a percentage over a bar."""

    value: float


@dataclass(frozen=True)
class Button:
    """A name that is found in the timeline when it is chosen. One that `opens` has a second button for that."""

    name: str
    opens: bool = False


def _cell(value: object) -> str:
    if isinstance(value, Button):
        name = escape(value.name or "no op")
        arrow = f'<button class="open" aria-expanded="false" aria-label="Open {name}"></button>' if value.opens else ""
        return f'<td><div class="named">{arrow}<button class="find">{name}</button></div></td>'
    if isinstance(value, Share):
        bar = f'<meter value="{value.value:.4f}"></meter>'
        return f'<td class="number" data-value="{value.value}">{value.value:.1%} {bar}</td>'
    if isinstance(value, int | float):
        return f'<td class="number" data-value="{value}">{value:{"," if isinstance(value, int) else ".2f"}}</td>'
    return f"<td>{escape(str(value))}</td>"


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table that sorts by the column that is clicked."""
    rows = list(rows)
    numeric = [not isinstance(value, str | Button) for value in rows[0]] if rows else [False] * len(header)
    head = "".join(
        f'<th class="{"number" * right}"><button>{escape(title)}</button></th>'
        for title, right in zip(header, numeric, strict=True)
    )
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f'<div class="scroll"><table id="{name}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def sentence(clause: str) -> str:
    return escape(f"{clause[:1].upper()}{clause[1:]}.")


def canvas(name: str, height: int, description: str) -> str:
    """A chart that can take the focus, and then keys."""
    reader = f'tabindex="0" role="application" aria-label="{description}"'
    return f'<canvas id="{name}-canvas" style="height: {height}px" {reader}></canvas>'


def number_input(name: str, label: str, most: int, value: int | str = "") -> str:
    """Without `autocomplete="off"`, Back restores an old value and does not tell the script."""
    limits = f'type="number" min="0" max="{most}" value="{value}"'
    return f'<label>{label} <input id="{name}" {limits} autocomplete="off"></label>'


def _asset(name: str) -> str:
    return resources.files("ipu.report").joinpath(name).read_text("utf-8")


def write_page(title: str, subtitle: str, sections: Sequence[Section], path: PathLike) -> None:
    script = "\n".join(map(_asset, SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps({section.name: section.data for section in sections if section.data}, separators=(",", ":"))
    data = data.replace("<", "\\u003c")
    links = "".join(f'<a href="#{section.name}">{section.title}</a>' for section in sections)
    body = "\n".join(f'<section id="{part.name}"><h2>{part.title}</h2>{part.html}</section>' for part in sections)
    write_text(
        path,
        f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{title}</title><style>{_asset("style.css")}</style></head>
<body><header><h1>{title}</h1><span>{subtitle}</span><nav>{links}</nav></header>
<main>{body}</main><div id="tip" hidden></div>
<script type="application/json" id="data">{data}</script>
<script>{script}</script></body></html>
""",
    )
