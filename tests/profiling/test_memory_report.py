"""The memory pages, of runs and of programs that do not fit."""

import re

import numpy as np
import pytest
from profiling.test_report import HOSTILE, number

from ipu.cli import main
from ipu.report import write_memory_report, write_report
from ipu_target.holdings import Holding, holdings, main_cause
from ipu_target.memory_map import ROLES, UNPLACED, Buffer, OutOfMemoryError, Shortfall, usage
from ipu_target.profile import read_profile

SIZES = ["--dim", "tokens=16", "--dim", "width=32", "--dim", "hidden=64"]
SMALL = ["example:siglip-mlp", *SIZES, "--tiles", "2", "--effort", "0"]
EVERYWHERE = np.arange(8)


@pytest.fixture
def refused(page, capsys, tmp_path):
    """Opens the page of a compile that fails, and gives its error."""

    def run(*arguments):
        assert main(["run", *arguments, "--report", str(tmp_path / "r.html")]) == 1
        page.open(tmp_path / "r.html")
        return capsys.readouterr().err

    return run


def limit_line(page):
    """The bytes at which the chart of tiles has a line right across it, read off its axis."""
    row = "e.getContext('2d').getImageData(90, 0, 1, 200).data"
    pixels = np.array(page.each("#tiles-canvas", f"[...{row}]")[0]).reshape(-1, 4)
    axis = {y: number(text[:-2]) for text, y in page.drawn("tiles").items() if text.endswith(" B")}
    return np.polyval(np.polyfit([*axis], [*axis.values()], 1), np.flatnonzero(pixels[:, 0] == 0xC0).min())


def test_a_budget_is_drawn_and_code_is_blamed_when_it_fills_the_tile(page, refused):
    error = refused(*SMALL, "--memory-budget", "30000")
    tile, needed = re.search(r"tile (\d+) needs ([\d,]+) bytes", error).groups()
    assert page.text("#fullest").startswith(f"Tile {tile} has the most live at once: {needed} bytes")
    assert f"has {needed} bytes live" in page.text("#tile-total")
    for text in (error, page.text("#fullest"), " ".join(page.drawn("tiles")), " ".join(page.drawn("live"))):
        assert "the memory budget of 30,000 bytes" in text
    assert limit_line(page) == pytest.approx(30_000, rel=0.03)
    assert max(number(text[:-2]) for text in page.drawn("tiles") if text.endswith(" B")) < 1.1 * number(needed)
    assert "cause: code, tables and the runtime alone take" in error
    assert page.text("#cause").startswith("Code, tables and the runtime alone take")
    assert "are estimates, and placement never ran" in page.text("#caveat")
    assert page.each("#failed, tr.failed") == [] and page.each("#address-canvas", "e.offsetParent") == [None]
    weights = [(row[0], number(row[3])) for row in page.rows("#live-table") if row[1] == "weight"]
    assert sorted(name for name, _ in weights) == ["down", "up"]
    assert all(f"{size:,}  weight '{name}'" in error for name, size in weights)


def test_a_graph_too_large_to_plan_gives_lower_bounds(page, refused):
    error = refused("example:siglip-mlp", "--tiles", "8")
    needed = re.search(r"each tile needs at least ([\d,]+) bytes, against a tile's 638,976 bytes", error)[1]
    assert f"{needed} bytes at step 1, against a tile's 638,976 bytes" in page.text("#fullest")
    assert page.text("#cause").startswith("Weights take the most")
    assert "lower bounds, as planning and placement never ran" in page.text("#caveat")
    assert [row[1] for row in page.rows("#live-table") if row[0] == "up"] == ["weight", "temporary"]
    assert limit_line(page) == pytest.approx(638_976, rel=0.05)


def test_a_budget_below_the_runtime_blames_it_even_before_planning(page, refused):
    error = refused("example:siglip-mlp", "--dim", "tokens=64", "--tiles", "512", "--memory-budget", "30000")
    assert "lower bounds" in page.text("#caveat") and "the memory budget of 30,000 bytes" in error
    assert page.text("#cause").startswith("Code, tables and the runtime alone take") and "more --tiles" not in error


def test_only_the_buffer_that_found_no_room_is_marked(page, tmp_path):
    buffers = [
        Buffer(f"up.{HOSTILE}", "up", "weight", 0x80000, 100_000, EVERYWHERE),
        Buffer(f"down.{HOSTILE}", "down", "weight", UNPLACED, 200_000, EVERYWHERE),
        Buffer(HOSTILE, "up", "temporary", UNPLACED, 500_000, np.array([5]), 1, 2),
    ]
    error = OutOfMemoryError(HOSTILE, buffers, ["", "up", "down", ""], 8, HOSTILE, Shortfall(unplaced=2))
    write_memory_report(error, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert "Tile 5 has the most live at once: 800,000 bytes at step 1 (op up)" in page.text("#fullest")
    assert (page.text("pre"), page.text("#failed")) == (str(error), HOSTILE)
    assert [row[:6] for row in page.rows("#live-table")] == [
        [HOSTILE, "temporary", "up", "500,000", "1", "not placed"],
        [HOSTILE, "weight", "up, down", "300,000", "2", "not placed"],
    ]
    assert page.each("#live-table tbody tr", "e.className") == ["failed", ""]


def test_a_run_labels_both_figures_and_draws_its_budget(page, capsys, tmp_path):
    files = ["--report", str(tmp_path / "r.html"), "--profile", str(tmp_path / "p")]
    assert main(["run", *SMALL, "--memory-budget", "90000", *files]) == 0
    used = re.search(r"([\d,]+) of 638,976 bytes of the fullest tile are used at some time", capsys.readouterr().out)[1]
    live = usage(read_profile(tmp_path / "p").program.buffers, 2).by_role.sum(axis=0).max()
    page.open(tmp_path / "r.html")
    assert f"live at once: {live:,} bytes" in page.text("#fullest")
    assert f"used at some time, the fullest tile has {used}." in page.text("#fullest")
    assert limit_line(page) == pytest.approx(90_000, rel=0.03)


def test_memory_follows_the_chosen_tile(page, simulate, tmp_path):
    write_report(simulate().profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert "temporary 'wide'" in page.text("#cause") and page.text("#live-table td") == "wide"
    assert "limit: a tile's 638,976 bytes, above this chart" in page.drawn("tiles")
    page.mouse("#address-canvas", 0.15, 0.5)
    assert page.text("#tip").endswith("50,000 B at 0x90000, interleaved")
    page.mouse("#tiles-canvas", 0.9, click=True)
    assert page.each("#tile-choice", "e.value") == ["3"] and page.text("#live-table td") == "code"
    page.press("ArrowLeft", "ArrowLeft")
    page.tab_to("#live-canvas")
    page.press("ArrowRight")
    assert re.fullmatch(r"Tile 1 \(physical 2\) has 50,\d+ bytes live at step 1 \(first\)", page.text("#tile-total"))


def test_after_back_the_memory_shown_is_that_of_the_tile_named(page, simulate, tmp_path):
    for name in ("a.html", "b.html"):
        write_report(simulate().profile, tmp_path / name)
    page.open(tmp_path / "a.html")
    page.tab_to("#tile-choice")
    page.press("3", "Enter")
    assert page.text("#tile-total").startswith("Tile 3 ")
    page.open(tmp_path / "b.html")
    page.back()
    assert page.text("#tile-total").startswith(f"Tile {page.each('#tile-choice', 'e.value')[0]} ")


def test_the_cause_is_what_takes_the_most():
    held = [Holding("runtime", "stacks", 40_000, 1), Holding("code", "rows", 20_000, 1), Holding("input", "x", 800, 1)]
    assert main_cause(held, 60_500) == "code, tables and the runtime take the most, 60,000 bytes (99%)"
    assert "alone take 60,000 bytes" in main_cause(held, 59_999)
    pieces = [Buffer(f"{op}.w.bias", op, "weight", UNPLACED, 8, EVERYWHERE) for op in ("a", "a", "a.b")]
    assert holdings(pieces, 0, 0) == [Holding("weight", "w.bias", 24, 3)]


def test_usage_matches_a_count_at_every_step():
    random = np.random.default_rng(0)
    buffers, live = [], np.zeros((len(ROLES), 12, 6), int)
    for _ in range(40):
        role, size, tiles = random.integers(len(ROLES)), int(random.integers(1, 999)), random.permutation(6)[:3]
        first, last = sorted(random.integers(12, size=2).tolist())
        buffers.append(Buffer("b", "", ROLES[role], 0x80000, size, tiles, first, last))
        live[role, first : last + 1, tiles] += size
    used = usage(buffers, 6)
    np.testing.assert_array_equal(used.peak_steps, live.sum(axis=0).argmax(axis=0))
    np.testing.assert_array_equal(used.by_role, live[:, used.peak_steps, np.arange(6)])
