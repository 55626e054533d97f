"""Moves against plain numpy indexing, on random views between random layouts."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ipu_device.kernels.copy import move_boxes
from ipu_dialects.layout import PARTIAL, REPLICA, SHARE, Layout
from ipu_dialects.moves import Move, Take, places, segments
from ipu_dialects.moves import move as move_module
from ipu_dialects.moves.factors import constant_axes, filled_elements
from ipu_passes.cost.routes import Route, choose_route, price_move
from ipu_passes.movement.expand import expand
from ipu_target.block import left_order, right_order
from ipu_target.numbers import STORAGE, itemsize
from ipu_target.view import View

TILES = 400


def random_layout(rng, dtype, shape):
    digits, grains = [], []
    for axis in range(len(shape)):
        unit = int(rng.choice([1, 1, 2, 4, 16]))
        digits += [(axis, 1)] + [(axis, unit)] * (unit > 1)
        grains.append(unit * int(rng.choice([1, 1, 2])))
    order = tuple(digits[i] for i in (rng.permutation(len(digits)) if rng.random() < 0.5 else range(len(digits))))
    cuts = [
        (a, int(rng.integers(1, min(3, -(-n // g)) + 1))) for a, (n, g) in enumerate(zip(shape, grains, strict=True))
    ]
    cuts = [*cuts[-4:], (REPLICA, int(rng.choice([1, 1, 2, 3])))]
    layout = Layout.of(dtype, shape, [cuts[i] for i in rng.permutation(len(cuts))], order, grains)
    layout = replace(layout, zeroed=bool(rng.integers(2)), base=int(rng.choice([0, 0, 3])))
    layout.check()
    return layout if layout.nbytes < 200_000 else random_layout(rng, dtype, shape)


def random_view(rng, shape, most=3):
    view = View(shape)
    for kind in rng.integers(7, size=rng.integers(most + 1)):
        shape, rank = view.shape, len(view.shape)
        if kind == 0:
            view = view.transpose(rng.permutation(rank).tolist())
        elif kind == 1:
            size = math.prod(shape)
            first = int(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
            view = view.reshape([first, size // first, *[1] * int(rng.integers(2))])
        elif kind == 2:
            starts, steps = [int(rng.integers(n)) for n in shape], rng.choice([1, 1, 2, -1], rank).tolist()
            most = [len(range(n)[a::b]) for n, a, b in zip(shape, starts, steps, strict=True)]
            view = view.slice(starts, [int(rng.integers(1, n + 1)) for n in most], steps)
        elif kind == 3:
            view = view.pad(rng.integers(3, size=rank).tolist(), rng.integers(3, size=rank).tolist())
        elif kind == 4 and rank < 4:
            view = view.broadcast([2, *(n if n > 1 else 3 for n in shape)])
        elif kind == 5 and 0 < rank < 4 and shape[0] > 2:
            view = view.window([0], [2], [int(rng.integers(1, 3))], [int(rng.integers(1, 3))])
    return view


def random_values(rng, dtype, shape):
    return rng.integers(1, 1000, shape).astype(STORAGE[dtype])


def written(layout, values):
    """Tile memory holding `values`. Padding that is not promised to be zero is poison."""
    host, memory = layout.for_host(), np.full((TILES, layout.nbytes), 0xFF, np.uint8)
    memory[layout.tiles] = host.scatter(values)
    if not layout.zeroed:
        ones = np.full(values.shape, -1, f"i{itemsize(layout.dtype)}").view(values.dtype)
        memory[layout.tiles] |= ~host.scatter(ones)
    return memory


def copied(rows, source, target, items):
    if len(rows):
        memory, placed = np.hstack([source, target]), rows[:, 1:].copy()
        placed[:, 1] += source.shape[1]
        move_boxes(memory, rows[:, 0], placed, items)
        target[:] = memory[:, source.shape[1] :]


def carried_out(move, memories):
    if move.is_alias:
        return memories[0][:, : move.target.nbytes]
    expansion, items = expand(move), itemsize(move.target.dtype)
    target = np.full((TILES, move.target.nbytes), 0xFF, np.uint8)
    for tile, offset, size in expansion.fills:
        target[tile, offset : offset + size] = 0
    for tables, source in zip(expansion.pieces, memories, strict=True):
        outbox = np.zeros((TILES, tables.sender_bytes), np.uint8) if tables.sender_bytes else source
        inbox = np.zeros((TILES, tables.receiver_bytes), np.uint8) if tables.receiver_bytes else target
        copied(tables.pack, source, outbox, items)
        for _, sender, start, tile, offset, words in tables.transfers.tolist():
            assert sender != tile
            assert start % 4 == offset % 4 == 0
            assert start + 4 * words <= outbox.shape[1]
            inbox[tile, offset : offset + 4 * words] = outbox[sender, start : start + 4 * words]
        copied(tables.local, source, target, items)
        copied(tables.unpack, inbox, target, items)
    return target


def check(move, memories, expected):
    move.check()
    target, memory = move.target, carried_out(move, memories)
    host = target.for_host()
    for replica in range(target.parts(REPLICA)):
        slices = np.roll(memory[target.tiles], -replica, axis=0)
        np.testing.assert_array_equal(host.gather(slices), expected)
    if target.zeroed and not target.stack:
        padded = tuple(n + -n % grain for n, grain in zip(target.shape, target.grains, strict=True))
        whole = replace(target, shape=padded).for_host().gather(memory[target.tiles])
        np.testing.assert_array_equal(
            whole, View(target.shape).pad([0] * target.rank, np.subtract(padded, target.shape)).apply(expected)
        )
    assert price_move(move, True).cycles >= 0


@pytest.fixture(params=["listed", "in boxes"])
def either_way(request, monkeypatch):
    """Small factors are listed. This sends them the way of the large ones too."""
    caches = move_module._piece, segments._intersect, choose_route, price_move
    if request.param == "in boxes":
        monkeypatch.setattr(places, "MOST_LISTED", 0)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize("seed", range(8))
def test_random_moves_match_numpy(seed, either_way):
    rng, routes = np.random.default_rng(seed), set()
    for _ in range(60):
        dtype = str(rng.choice(["f16", "f16", "f32"]))
        shape = tuple(rng.choice([1, 2, 5, 8, 17, 32], rng.integers(4)).tolist())
        view, values = random_view(rng, shape), random_values(rng, dtype, shape)
        source = random_layout(rng, dtype, shape)
        move = Move(((source, view),), random_layout(rng, dtype, view.shape))
        check(move, [written(source, values)], view.apply(values))
        routes |= {choose_route(piece) for piece in move.pieces if piece}
    assert {Route(False, False), Route(True, True)} <= routes


@pytest.mark.parametrize("seed", range(20))
def test_pieces_join_like_concatenate(seed):
    rng = np.random.default_rng(seed)
    a, b = random_values(rng, "f16", (5, 9)), random_values(rng, "f16", (5, 14))
    layouts = [random_layout(rng, "f16", part.shape) for part in (a, b)]
    views = [View(a.shape).pad([0, 0], [0, 14]), View(b.shape).pad([0, 9], [0, 0])]
    move = Move(tuple(zip(layouts, views, strict=True)), random_layout(rng, "f16", (5, 23)))
    check(move, [written(layouts[0], a), written(layouts[1], b)], np.hstack([a, b]))


def test_shares_gather_into_replicas():
    target = Layout.of("f16", (40, 50), [(1, 2), (REPLICA, 7), (0, 2)], right_order(2, 16))
    source = replace(target.with_role(REPLICA, SHARE), zeroed=True)
    values = random_values(np.random.default_rng(0), "f16", (40, 50))
    check(Move(((source, View((40, 50))),), replace(target, zeroed=True)), [written(source, values)], values)


@pytest.mark.parametrize(
    ("take", "taken"), [(Take(1), [[1, 2], [0, 2], [0, 1]]), (Take(1, True), [[1, 2], [2, 0], [0, 1]])]
)
def test_each_owner_takes_the_other_partials(take, taken):
    source = Layout.of("f16", (3, 16), [(PARTIAL, 3)], left_order(2, 16))
    terms = random_values(np.random.default_rng(0), "f16", (3, 3, 16))
    memory = np.zeros((TILES, source.nbytes), np.uint8)
    memory[:3] = terms.reshape(3, -1).view(np.uint8)
    target = replace(source.subdivided(PARTIAL, [(0, 3)]), stack=2)
    expected = np.stack([terms[partials, row] for row, partials in enumerate(taken)], axis=1)
    check(Move(((source, View((3, 16))),), target, take), [memory], expected)


def test_a_reshape_that_keeps_every_byte_in_place_is_an_alias():
    source, target = Layout.of("f16", (8, 6, 4), [(0, 4)]), Layout.of("f16", (48, 4), [(0, 4)])
    assert Move(((source, View((8, 6, 4)).reshape((48, 4))),), target).is_alias
    assert not Move(((source, View((8, 6, 4)).transpose((1, 0, 2)).reshape((48, 4))),), target).is_alias


def test_whole_panels_travel_as_one_message_each():
    source = Layout.of("f16", (729, 1152), [(0, 4), (1, 72)], left_order(2, 16))
    target = Layout.of("f16", (729, 1152), [(0, 4), (1, 4), (REPLICA, 92)], left_order(2, 16))
    (tables,) = expand(Move(((source, View(source.shape)),), target)).pieces
    assert len(np.unique(tables.transfers[:, 0])) == 4 * 72
    assert not tables.sender_bytes
    assert not tables.receiver_bytes


def listed(boxes):
    """The rows of every element of the boxes, by tile and offset."""
    trips = [np.indices(counts).reshape(len(counts), math.prod(counts)) for counts in boxes.counts.T]
    rows = np.hstack([boxes.starts[:, :0], *(boxes.starts[:, [i]] + boxes.strides @ t for i, t in enumerate(trips))])
    return rows[:, np.lexsort(rows[[places.DESTINATION, places.TILE]])]


@pytest.mark.parametrize("seed", range(4))
def test_long_chains_of_views_agree_with_listing_their_elements(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        shape = tuple(rng.choice([1, 3, 6, 8, 17, 20], 1 + rng.integers(3)).tolist())
        view = random_view(rng, shape, 8)
        if math.prod(view.shape) > 20_000:
            continue
        index = view.apply(np.arange(math.prod(shape)).reshape(shape), -1)
        assert filled_elements(view) == (index >= 0).sum()
        assert not any(np.diff(index, axis=axis).any() for axis in constant_axes(view))
        ends = [places.axes_of(random_layout(rng, "f16", each)) for each in (shape, view.shape)]
        found = []
        for most in (0, 1 << 30):
            monkeypatch.setattr(places, "MOST_LISTED", most)
            found.append(listed(places.places(view, *ends)))
        np.testing.assert_array_equal(*found)


def test_a_broadcast_stays_constant_through_a_reshape():
    view = View((1, 6)).broadcast((4, 6))
    assert constant_axes(view.reshape((2, 12))) == [0]
    assert constant_axes(view.transpose((1, 0)).reshape((12, 2))) == [1]
    assert constant_axes(view.reshape((3, 8))) == []


MERGES = {
    "flatten": lambda side: View((2, side, side, 64)).reshape((2, side * side * 64)),
    "groups": lambda side: View((2, side, side, 64)).transpose((0, 3, 1, 2)).reshape((16, 8 * side * side)),
    "space to depth": lambda side: (
        View((2, side, side, 64))
        .reshape((2, side // 2, 2, side // 2, 2, 64))
        .transpose((0, 1, 3, 2, 4, 5))
        .reshape((side * side // 2, 256))
    ),
}


@pytest.mark.parametrize("name", MERGES)
def test_the_boxes_of_merged_axes_follow_the_tiles_and_not_the_pixels(name):
    """The larger image has 2,000 million elements, which could not be listed."""
    counts = []
    for side in (256, 4096):
        view = MERGES[name](side)
        source = Layout.of("f16", view.source, [(1, 5), (2, 3), (3, 2)], left_order(4, 16))
        (piece,) = Move(((source, view),), Layout.of("f16", view.shape, [(0, 2), (1, 13)], grains=(1, 16))).pieces
        assert piece.totals(piece.loops).total == math.prod(view.shape)
        counts.append(piece.totals(()).total)
    assert counts[1] <= 1.25 * counts[0] < 5000
