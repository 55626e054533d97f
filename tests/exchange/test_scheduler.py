import os
from dataclasses import replace

import numpy as np
import pytest

from ipu_device.simulator.fabric.replay import replay
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.exchange import instructions as isa
from ipu_target.exchange import scheduler
from ipu_target.exchange.cache import ScheduleCache
from ipu_target.exchange.controls import derive_controls
from ipu_target.exchange.dependencies import find_dependencies
from ipu_target.exchange.messages import Messages, Timing
from ipu_target.exchange.rewrites import to_messages
from ipu_target.exchange.scheduler import schedule
from ipu_target.exchange.snapshot import EncodedPhase
from ipu_target.exchange.transfers import Transfers
from ipu_target.exchange.validator import find_violation

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 1))
A, B = 0x64000, 0x90000


def delivered(transfers, **options):
    """The schedule, once its rows have been seen to do what a copy loop does."""
    result = schedule(transfers, **options)
    outcome = replay(EncodedPhase.of("", transfers, result))
    assert list(map(str, outcome.mismatches)) == []
    assert result.lower_bound <= result.horizon == outcome.horizon
    return result


def count(result, op, tile=None):
    listing = result.listing()
    return int(((listing.instructions.op == op) & ((listing.row == tile) | (tile is None))).sum())


def all_gather(groups, words, source=A, target=B):
    return [
        (sender, source, words, [(tile, target + 4 * words * place) for tile in group if tile != sender])
        for group in groups
        for place, sender in enumerate(group)
    ]


def all_to_all(group, words, source=A, target=B):
    places = list(enumerate(group))
    return [
        (s, source + 4 * words * j, words, [(t, target + 4 * words * i)])
        for i, s in places
        for j, t in places
        if s != t
    ]


def random_phase(random):
    """Few tiles and little memory, so that transfers overlap, relay and share elements."""
    pairs = random.choice(topology.TILES // 2, random.integers(2, 9), replace=False)
    tiles = np.concatenate((2 * pairs, 2 * pairs + 1))
    sizes = [(1, 2, 3), (4, 5, 8), range(50, 100), (200, 256, 300, 402), (1, 7, 52, 64, 65, 256, 700, 4149, 9000)]
    sizes, iterations = sizes[random.integers(len(sizes))], random.choice((1, 1, 3))
    room, unit = random.choice((1, 4, 40)) * max(sizes), random.choice((4, 8, 8))
    room, cursors = min(room, 20000), dict.fromkeys(tiles.tolist(), B)
    source_area, target_area = [(A, B), (0x7FF00, 0x7FF00), (B + 0x7000, B)][random.integers(3)]
    appending, transfers = random.random() < 0.4, []
    for _ in range(random.integers(1, 120)):
        source, words = int(random.choice(tiles)), int(random.choice(sizes))
        addresses = source_area + unit * random.integers(room, size=iterations if random.random() < 0.5 else 1)
        receivers = random.choice(tiles, random.choice((1, 1, 1, 2, 5))).tolist()
        receivers = [(tile, target_area + unit * int(random.integers(room))) for tile in receivers]
        if appending:
            receivers = [(tile, cursors[tile]) for tile, _ in receivers]
            cursors.update({tile: B + (at - B + 4 * words) % 0x40000 for tile, at in receivers})
        if random.random() < 0.5:
            receivers += [(tile ^ 1, address) for tile, address in receivers]
        if any(tile != source for tile, _ in receivers):
            transfers.append((source, addresses.tolist(), words, receivers))
    return Transfers.of(transfers)


@pytest.mark.parametrize("batch", range(4))
def test_random_phases_match_a_copy_loop(batch):
    results = []
    for seed in range(batch, 160 * ROUNDS, 4):
        random = np.random.default_rng(seed)
        options = {"gapless": seed % 5 != 0, "paired": seed % 7 != 0, "effort": seed % 3}
        results.append(delivered(random_phase(random), **options))
    assert any(result.paired for result in results)
    assert any(len(result.patches.tile) for result in results)
    assert any(count(result, isa.SENDPICP) for result in results)


def test_multicasts_to_the_whole_chip():
    transfers = Transfers.of(
        [(s, A, 256, [(t, B + 4 * s) for t in range(1472) if t != s]) for s in range(0, 1472, 300)]
        + all_to_all(range(0, 1472, 97), 9, A, 0x70000)
    )
    assert (delivered(transfers).row_bytes > 0).all()


def test_an_empty_phase_has_no_rows():
    result = delivered(Transfers.of([]))
    assert (result.horizon, result.max_row_bytes) == (0, 0)


def test_a_gather_meets_the_bound_with_one_pointer():
    transfers = Transfers.of([(sender, A, 100, [(0, B + 400 * sender)]) for sender in range(1, 9)])
    result = delivered(transfers)
    assert result.horizon <= result.lower_bound + 40
    assert (result.listing().instructions.pic != isa.NONE).sum() <= 2


def test_a_reduce_scatter_runs_in_full_duplex():
    result = delivered(Transfers.of(all_to_all(range(12), 300)))
    assert result.horizon <= 1.02 * result.lower_bound


def test_one_element_cannot_be_sent_and_received_at_once():
    result = delivered(Transfers.of(all_to_all(range(2), 1000, B, B + 0x4000)))
    assert result.horizon > 2000


def test_the_two_gathers_of_a_grid_do_not_obstruct_each_other():
    grid = np.arange(144).reshape(12, 12)
    result = delivered(Transfers.of(all_gather(grid.tolist(), 150) + all_gather(grid.T.tolist(), 150, A, 0xC0000)))
    assert result.horizon <= 1.15 * 24 * 150


def test_repair_shortens_an_irregular_phase():
    transfers = Transfers.of(all_to_all(range(0, 1472, 46), 8))
    quick, thorough = delivered(transfers, effort=0), delivered(transfers, effort=2)
    assert thorough.horizon < quick.horizon
    assert thorough.work > quick.work


def test_pairing_is_used_where_it_wins():
    even, odd = (Transfers.of(all_gather([range(size)], 1000)) for size in (16, 15))
    assert delivered(even).horizon < 0.7 * delivered(even, paired=False).horizon
    assert not delivered(odd).paired


def test_a_tile_that_the_program_may_lack_is_not_borrowed():
    assert delivered(Transfers.of([(2, A, 1000, [(0, B), (1, B)])])).row_bytes[3] == 0


def test_conservative_rows_close_the_mux_for_two_events():
    transfers = Transfers.of([(sender, A, 10, [(0, B + 40 * sender)]) for sender in range(1, 9)])
    listing = delivered(transfers, gapless=False).listing()
    op, duration, _, _, xpic, _ = listing.instructions
    events = (listing.clock + np.where(op == isa.DELAYXPIC, duration, 1))[xpic != isa.NONE]
    assert (xpic[xpic != isa.NONE][1::2] == isa.NEUTRAL).all()
    assert (events[2::2] - events[1:-1:2] >= 2).all()


def test_adjacent_runs_are_joined_and_long_ones_split():
    pieces = [(0, A + 400 * piece, 100, [(5, B + 400 * piece), (9, B + 400 * piece)]) for piece in (2, 0, 1)]
    assert to_messages(Transfers.of(pieces)).items.tolist() == [300]
    assert to_messages(Transfers.of([(0, A, 8297, [(5, B)])])).items.tolist() == [2766, 2766, 2765]


def test_a_moving_source_needs_one_patch():
    transfers = [(s, [at, at + 0x4000, at + 0x800], words, to) for s, at, words, to in all_to_all(range(6), 52)]
    assert len(delivered(Transfers.of(transfers)).patches.tile) == len(transfers)


def test_a_row_too_dense_for_sendpicp_is_scheduled_again(monkeypatch):
    monkeypatch.setattr(scheduler, "_SHORTEST_BESIDE_SENDPICP", 0)
    problems, search = [], scheduler.search
    monkeypatch.setattr(scheduler, "search", lambda problem: problems.append(problem) or search(problem))
    random = np.random.default_rng(0)
    delivered(Transfers.of([(s, A, 1, [(0, B + 4 * int(random.integers(3)) + 8 * s)]) for s in range(1, 400)]))
    assert [problem.one_control[0] for problem in problems] == [False, True]


def test_phases_past_the_limits_are_refused():
    everyone = [(tile, 0x4C000) for tile in range(1, topology.TILES)]
    with pytest.raises(IpuError, match="8,388,608 receives"):
        schedule(Transfers.of([(0, 0x4C000, 150_000, everyone)] * 160))
    with pytest.raises(IpuError, match="overlap in more than"):
        schedule(Transfers.of([(0, A, 4000, [(1, B + 4 * step)]) for step in range(5000)]))


def same(left, right):
    return np.array_equal(left.words, right.words) and (left.work, left.horizon) == (right.work, right.horizon)


def test_a_shape_is_searched_once_and_gives_the_rows_of_a_cold_start(monkeypatch):
    here, there, clashing = (
        Transfers.of(all_to_all(range(0, 90, 9), 20, *at)) for at in ((A, B), (0xA0040, 0x70000), (B + 0x1000, B))
    )
    cold = [schedule(transfers) for transfers in (here, there, clashing)]
    problems, search = [], scheduler.search
    monkeypatch.setattr(scheduler, "search", lambda problem: problems.append(problem) or search(problem))
    assert all(map(same, cold, ScheduleCache().schedule_all([here, there, clashing])))
    assert len(problems) == 2


def test_random_phases_moved_in_memory_get_the_same_rows_with_and_without_the_cache():
    cache = ScheduleCache()
    for seed in range(12 * ROUNDS):
        here = random_phase(np.random.default_rng(seed))
        phases = [replace(here, address=here.address + step) for step in (0, 8, 0x3FF8, 0x8000)]
        assert all(map(same, cache.schedule_all(phases), map(schedule, phases)))


def test_a_known_timing_that_breaks_a_hazard_is_not_reused():
    apart, clashing = (Transfers.of(all_to_all(range(2), 500, source, B)) for source in (A, B + 0x1000))
    duplex, wrong = {}, {}
    schedule(apart, known=duplex)
    right = schedule(clashing, known=wrong)
    wrong[next(iter(wrong))] = next(iter(duplex.values()))
    assert same(delivered(clashing, known=wrong), right)


def test_jobs_change_nothing():
    phases = [random_phase(np.random.default_rng(seed)) for seed in (1, 2, 3, 1)]
    cache = ScheduleCache()
    assert all(map(same, cache.schedule_all(phases, jobs=2), map(schedule, phases)))
    assert len(cache.known) >= 3


@pytest.mark.parametrize(
    ("transfers", "starts", "rule"),
    [
        ([(0, A, 5000, [(2, B)])], [100], "too long"),
        ([(0, A, 9, [(2, B)])], [0], "starts before the barrier"),
        ([(0, A, 9, [(2, B)])], [5], "mux opens before the barrier"),
        ([(0, A, 9, [(2, B)]), (2, B, 9, [(4, B)])], [300, 100], "overtakes"),
        ([(0, A, 9, [(2, B)]), (0, A, 9, [(4, B)])], [100, 108], "outgoing wire"),
        ([(0, A, 9, [(4, B)]), (2, A, 9, [(4, B + 64)])], [100, 100], "too soon"),
        ([(0, A, 200, [(2, B), (3, B)]), (4, A, 9, [(2, A)])], [100, 220], "paired receive overlaps"),
        ([(0, A, 200, [(2, B), (3, B)]), (4, A, 9, [(1, B)])], [100, 130], "borrows"),
        ([(0, A, 90, [(2, B)]), (2, B + 4000, 90, [(4, B)])], [100, 130], "being written"),
        ([(0, A, 9, [(2, B)]), (2, A, 9, [(4, B)])], [100, 70], "start of a send"),
        ([(0, A, 54, [(2, B)])], [100], "no sendpicp"),
    ],
)
def test_the_validator_names_each_broken_rule(transfers, starts, rule):
    transfers = Transfers.of(transfers)
    messages = Messages(transfers, transfers.fan_out == 2)
    timing = Timing(np.array(starts), np.ones(topology.TILES, bool))
    controls = derive_controls(messages, replace(timing, one_control=~timing.one_control), trim_mux=False)
    assert rule in find_violation(messages, find_dependencies(messages), timing, controls, gapless=True)
