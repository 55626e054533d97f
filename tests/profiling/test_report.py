import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from simulator.assembly import WIDTH, Assembly, T, X, declare_square

from ipu.profile.analysis import Analysis
from ipu.report import write_report
from ipu_device.simulator import Simulator
from ipu_target.profile import read_profile

HOSTILE = """</script><img src=x onerror="document.title='run'"><!-- & \u2028"""


def number(text):
    return int(text.replace(",", ""))


def shown_cycles(page):
    return [number(text) for text in page.text("#timeline-range").split()[1::2]]


def colours(page, canvas):
    context = f"document.getElementById('{canvas}').getContext('2d')"
    return page.evaluate(f"[...new Set(new Uint32Array({context}.getImageData(0, 0, 2800, 880).data.buffer))]")


def test_the_report_shows_the_run(page, simulate, tmp_path):
    run = simulate(repeats=0)
    write_report(run.profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert f"{run.cycles:,}simulated cycles" in page.text(".cards")
    assert page.text("#slowest") == page.text("#op-table td") == "first"
    assert page.evaluate("document.querySelectorAll('#losses li').length") == 3
    assert {0xFFD06F2F, 0xFF268AE8} <= set(colours(page, "timeline-canvas"))  # Compute and exchange.

    page.mouse("#timeline-canvas", 0.5, 0.6)
    assert page.text("#tip").endswith("phase 0\ntile 2, critical tile 2\n3,000 cycles from 0")
    page.mouse("#timeline-canvas", 0.5, 0.2)
    assert page.text("#tip").startswith("swap\nsynchronization: wait\nphase x0\ntile 0, critical tile 2")


def test_the_timeline_zooms_and_tables_sort(page, simulate, tmp_path):
    write_report(simulate(repeats=0).profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    page.mouse("#zoom-in", click=True)
    assert not page.text("#timeline-range").startswith("cycles 0 ")
    page.mouse("#op-table th:nth-child(6)", click=True)
    assert page.text("#op-table td") == "swap"
    page.mouse("#op-table th:nth-child(6)", click=True)
    assert page.text("#op-table tr:last-child td") == "swap"
    page.mouse("#op-table tr:last-child td", click=True)
    assert page.text("#timeline-range").startswith("cycles 2,8")


def test_names_stay_text(page, simulate, tmp_path):
    write_report(simulate(first=HOSTILE).profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    page.mouse("#timeline-canvas", 0.1)
    assert page.text("#slowest") == page.text("#op-table td") == page.text("#tip").split("\n")[0] == HOSTILE
    assert page.evaluate("[document.title, document.images.length]") == ["IPU profile", 0]


def test_a_profile_from_a_card_has_no_memory_pages(page, simulate, tmp_path):
    write_report(replace(simulate().profile, program=None), tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert "simulated" not in page.text("main")
    assert page.text("nav") == "SummaryTimelineOpsExchanges"


@pytest.mark.parametrize(("width", "scale", "theme"), [(800, 1, "light"), (800, 2, "dark"), (1400, 2, "light")])
def test_the_page_reads_at_any_size_and_theme(page, layered, width, scale, theme):
    page.screen(width, scale, theme)
    page.open(layered / "r.html")
    page.mouse("#op-table .open", click=True)
    page.mouse(".kernels .open", click=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not any(page.each(".scroll", "e.scrollWidth > e.clientWidth"))
    names = page.each("#op-table .find", "[e.parentNode.offsetWidth, e.textContent.length / (e.offsetHeight / 19)]")
    assert len(names) > 5 and all(wide >= 190 for wide, _ in names)
    assert max(per_line for _, per_line in names) > 25
    assert page.each("canvas", "e.width / e.clientWidth") == [scale] * 4

    def lightness(selector, style):
        return np.mean(list(map(int, re.findall(r"\d+", page.each(selector, f"getComputedStyle(e).{style}")[0]))))

    dark = theme == "dark"
    assert (lightness("section", "backgroundColor") < 60) == (lightness("#op-table td", "color") > 200) == dark
    assert (0xFFF0E8E3 in colours(page, "timeline-canvas")) == dark  # The light ink of the axes.


def test_the_timeline_works_by_keyboard(page, simulate, tmp_path):
    write_report(simulate(repeats=0).profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    page.tab_to("#timeline-tile")
    page.press("2", "Enter")
    assert "tile 2, critical tile 2 · 3,000 cycles from 0" in page.text("#timeline-details")
    page.tab_to("#timeline-canvas")
    page.press("ArrowUp", "ArrowRight", "ArrowRight")
    assert page.text("#timeline-details").startswith("swap · exchange: exchange · phase x0 · tile 1,")
    page.press("Enter")
    assert page.text("tr.chosen td") == "swap"

    page.press("0", "+", "+")
    first, last = shown_cycles(page)
    page.press("ArrowRight", shift=True)
    assert shown_cycles(page)[0] == pytest.approx(first + (last - first) / 4, abs=1)
    page.press("]", "]", *["ArrowDown"] * 12, shift=True)
    assert [text for text in page.drawn("timeline") if text.startswith("tile")] == ["tile 3"]

    page.tab_to("#op-table tr:nth-child(2) .find")
    page.press("Enter")
    assert page.text("tr.chosen td") == page.text("#timeline-details").split(" · ")[0] == "second"


def test_a_zoomed_tile_is_always_labelled(page, layered):
    page.open(layered / "r.html")
    page.tab_to("#timeline-canvas")
    page.press(*"]]]]", *["ArrowUp"] * 20, shift=True)
    for quarter in range(1, 13):
        page.press("ArrowDown", shift=True)
        labels = {text: y for text, y in page.drawn("timeline").items() if text.startswith("tile")}
        assert f"tile {quarter // 4}" in labels and all(24 < y < 418 for y in labels.values())


def test_a_click_on_a_phase_finds_it(page, layered):
    page.open(layered / "r.html")
    phase = Analysis(read_profile(layered / "p")).exchanges[1]
    page.mouse("#exchange-table tr:nth-child(2) td:nth-child(4)", click=True)
    assert sum(shown_cycles(page)) / 2 == pytest.approx(phase["start"] + phase["cycles"] / phase["runs"] / 2, abs=2)
    page.mouse("#timeline-canvas", 0.53, 0.02)
    assert re.search(rf"phase {phase['phase']}\ncritical path, critical tile \d", page.text("#tip"))


def test_an_op_off_the_critical_path_is_as_busy_as_its_tiles(page, monkeypatch, tmp_path):
    declare_square(monkeypatch)
    program = Assembly(64)
    program.square("slow", T, X, dict.fromkeys(range(2, 64), 1))
    program.square("aside", T, X, {0: 0, 1: 0})
    run = Simulator(program.package()).run({"x": np.ones(64 * WIDTH)}, profile=True)
    write_report(run.profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert {row[0]: row[6].strip() for row in page.rows("#op-table")} == {"slow": "96.9%", "aside": "3.1%"}
    assert "62 cycles (2%) are lost while tiles wait" in page.text("#losses")


def test_the_legend_follows_the_colouring(page, simulate, tmp_path):
    write_report(simulate(repeats=0).profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert page.each("#timeline-legend span") == ["exchange", "compute", "synchronization", "idle"]
    page.tab_to("#timeline-colour")
    page.press("ArrowDown")
    assert page.each("#timeline-legend span") == ["first", "second", "swap", "synchronization", "idle"]
    for swatch in page.each("#timeline-legend span", "e.style.borderColor"):
        red, green, blue = map(int, re.findall(r"\d+", swatch))
        assert 0xFF << 24 | blue << 16 | green << 8 | red in colours(page, "timeline-canvas")


def test_the_losses_are_headed_as_the_whole_runs(page, layered):
    page.open(layered / "r.html")
    assert page.text("h3:has(+ #losses)") == "The largest losses of the whole run"
    assert "loss" not in page.text("p:has(#slowest)")


def test_an_op_opens_to_its_kernels_and_a_kernel_to_its_loops(page, layered):
    page.open(layered / "r.html")
    at, row = next((at, row) for at, row in enumerate(page.rows("#op-table")) if row[1].startswith("gemm"))
    page.tab_to(f"#op-table > tbody > tr:nth-child({at + 1}) .open")
    page.press("Enter")
    kernels = page.rows(".kernels")
    assert sum(number(kernel[1]) for kernel in kernels) == number(row[2])
    page.tab_to('.kernels .open[aria-label*="gemm"]')
    page.press("Enter")
    loops, lines = page.rows(".loops"), [line for line in page.rows(".code table") if len(line) == 4]
    assert any(loop[0].startswith("rpt at") and number(loop[3]) > 0 for loop in loops)
    assert sum(number(line[0]) for line in lines) + number(loops[-1][3]) == number(page.text(".counted").split()[0])
    assert "hihov4amp" in "".join(page.each(".code .inside"))
    page.mouse("#op-table th:nth-child(8)", click=True)
    assert page.text("#op-table tr:has(+ .detail) .find") == row[0]


def test_ops_are_summed_by_kind_and_a_loop_names_its_layers(page, layered):
    page.open(layered / "r.html")
    page.tab_to("#op-grouping")
    page.press("ArrowDown")
    assert page.each("#by-op, #by-kind", "e.hidden") == [True, False]
    kinds, ops = {row[0]: number(row[2]) for row in page.rows("#kind-table")}, page.rows("#op-table")
    assert kinds["gemm"] == sum(number(row[2]) for row in ops if row[1].startswith("gemm"))
    assert sum(kinds.values()) == read_profile(layered / "p").cycles
    assert ["/encoder/layers.0/self_attn/attention", "attention \N{MULTIPLICATION SIGN}3"] in [row[:2] for row in ops]
    assert page.rows("#loop-table")[0][4] == ", ".join(f"/encoder/layers.{layer}" for layer in range(3))
    page.mouse("#timeline-canvas", 0.9, 0.02)
    assert "iteration 2: /encoder/layers.2" in page.text("#tip")


def test_a_version_1_profile_still_makes_a_report(page, tmp_path):
    write_report(read_profile(Path(__file__).parents[1] / "formats/fixtures/v1.ipuprofile"), tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    page.mouse("#op-table .open", click=True)
    page.mouse(".kernels .open", click=True)
    assert "no code" in page.text(".kernels .detail") and page.rows("#kind-table")[0][0] == "unknown"
