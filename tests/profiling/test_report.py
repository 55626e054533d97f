from dataclasses import replace

import numpy as np
import pytest
from profiling.browser import CHROMIUM, browser

from ipu.report import write_memory_report, write_report
from ipu_target.memory_map import ROLES, UNPLACED, Buffer, OutOfMemoryError, usage

HOSTILE = """</script><img src=x onerror="document.title='run'"><!-- & \u2028"""


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with browser() as page:
        yield page


@pytest.fixture
def page(chromium):
    yield chromium
    assert not chromium.errors()
    assert len(chromium.seen("Network.requestWillBeSent")) == 1  # The page itself.


def colours(page, canvas):
    context = f"document.getElementById('{canvas}').getContext('2d')"
    return page.evaluate(f"[...new Set(new Uint32Array({context}.getImageData(0, 0, 2000, 500).data.buffer))]")


def test_the_report_shows_the_run(page, simulate, tmp_path):
    run = simulate(repeats=0)
    write_report(run.profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert f"{run.cycles:,}simulated cycles" in page.text(".cards")
    assert page.text("#slowest") == page.text("#op-table td") == "first"
    assert page.evaluate("document.querySelectorAll('#losses li').length") == 3
    assert {0xFFD06F2F, 0xFF268AE8} <= set(colours(page, "timeline-canvas"))  # Compute and exchange.

    page.mouse("#timeline-canvas", 0.5, 0.6)
    assert page.text("#tip").endswith("tile 2, iteration 0\n3,000 cycles from 0")
    page.mouse("#timeline-canvas", 0.5, 0.2)
    assert page.text("#tip").startswith("swap\nsynchronization: wait\ntile 0")


def test_the_timeline_zooms_and_tables_sort(page, simulate, tmp_path):
    write_report(simulate(repeats=0).profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    page.mouse("#zoom-in", click=True)
    assert not page.text("#timeline-range").startswith("cycles 0 ")
    page.mouse("#op-table th:nth-child(5)", click=True)
    assert page.text("#op-table td") == "swap"
    page.mouse("#op-table th:nth-child(5)", click=True)
    assert page.text("#op-table tr:last-child td") == "swap"
    page.mouse("#op-table tr:last-child td", click=True)
    assert page.text("#timeline-range").startswith("cycles 2,8")


def test_memory_follows_the_chosen_tile(page, simulate, tmp_path):
    write_report(simulate().profile, tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert page.text("#largest") == page.text("#live-table td") == "wide"
    page.mouse("#address-canvas", 0.15, 0.5)
    assert page.text("#tip").endswith("50,000 B at 0x90000")
    page.mouse("#tiles-canvas", 0.9, click=True)
    assert page.evaluate("document.getElementById('tile-choice').value") == "3"
    assert page.text("#live-table td") == "code"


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


def test_an_out_of_memory_report_names_the_tensor(page, tmp_path):
    buffers = [
        Buffer("w", "up", "weight", 0x80000, 300_000, np.arange(8)),
        Buffer(HOSTILE, "up", "temporary", UNPLACED, 500_000, np.array([5]), 1, 2),
    ]
    write_memory_report(OutOfMemoryError(HOSTILE, buffers, ["", "up", "down", ""], 8, HOSTILE), tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert "fullest tile is 5, with 800,000 of 638,976 bytes live at step 1 (op up)" in page.text("#memory")
    assert page.text("pre") == page.text("#failed") == page.text("tr.failed td") == HOSTILE
    assert "not placed" in page.text("tr.failed")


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
