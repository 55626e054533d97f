"""Expands a move into the tables of the steps that carry it out."""

from dataclasses import dataclass, field, replace

import numpy as np

from ipu_dialects.layout import PARTIAL, REPLICA, Layout, tile_offsets
from ipu_dialects.moves import Move, Piece
from ipu_passes.cost.routes import by_source, choose_route, fill_span
from ipu_passes.movement.boxes import Boxes, dense_strides, staging_offsets

_NO_ROWS = np.zeros((0, 0), np.int64)


@dataclass
class PieceTables:
    """In order of execution. Staging bytes are 0 where that end of the wire is the source or the target itself."""

    pack: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    transfers: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    """A row for each receiver: transfer, source tile, source offset, tile, offset, words."""
    local: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    unpack: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    sender_bytes: int = 0
    receiver_bytes: int = 0


@dataclass
class Expansion:
    fills: np.ndarray
    """Rows of tile, offset and bytes, cleared before all else."""
    pieces: list[PieceTables]


def _index_among(tiles: np.ndarray, firsts: np.ndarray, offsets: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Where each tile is among `first + offsets`."""
    table = np.full(int(offsets.max()) + 2, -1)
    table[offsets] = np.arange(len(offsets))
    found = table[np.clip(tiles - firsts, -1, len(table) - 1)]
    return np.where(found < 0, otherwise, found)


def _with_partials(boxes: Boxes, source: Layout, move: Move) -> Boxes:
    assert move.take
    offsets = tile_offsets(source.axes(PARTIAL))
    boxes, _ = boxes.replicated(np.zeros(max(move.target.stack, 1), np.int64))
    entry = np.arange(len(boxes)) % max(move.target.stack, 1)
    own, turn = _index_among(boxes.tile, boxes.source_tile, offsets, np.array(0)), move.take.first + entry
    ascending = np.where(turn == 0, own, turn - (turn <= own))
    partial = (own + turn) % len(offsets) if move.take.rotated else ascending
    destination = boxes.destination + entry * move.target.entry_bytes
    return replace(boxes, source_tile=boxes.source_tile + offsets[partial], destination=destination)


def _from_nearest_replica(boxes: Boxes, source: Layout) -> Boxes:
    offsets = tile_offsets(source.axes(REPLICA))
    chosen = _index_among(boxes.tile, boxes.source_tile, offsets, boxes.tile % len(offsets))
    return replace(boxes, source_tile=boxes.source_tile + offsets[chosen])


def _transfers(wire: Boxes, replicas: np.ndarray, itemsize: int, repeats: bool) -> np.ndarray:
    """`repeats` says that several tiles may want the same run, which then becomes one multicast."""
    runs = wire.as_runs(itemsize)
    words = -(-runs.counts[0] * itemsize // 4)
    number = np.arange(len(runs))
    if repeats:
        keys = np.stack([runs.source_tile, runs.source, runs.destination, words])
        order = np.lexsort(keys[::-1])
        runs, words, keys = runs[order], words[order], keys[:, order]
        number = np.cumsum(np.concatenate([[0], (keys[:, 1:] != keys[:, :-1]).any(axis=0)]))
    rows = np.stack([number, runs.source_tile, runs.source, runs.tile, runs.destination, words], axis=1)
    rows = np.repeat(rows.astype(np.int32), len(replicas), axis=0)
    rows[:, 3] += np.tile(replicas, len(runs)).astype(np.int32)
    return rows[rows[:, 1] != rows[:, 3]]


def _expand_piece(piece: Piece, move: Move) -> PieceTables:
    boxes, replicas = Boxes.of(piece), tile_offsets(piece.target.axes(REPLICA))
    repeats = any(step.kind in ("broadcast", "window") for _, view in move.sources for step in view.steps)
    if move.take or piece.source.parts(REPLICA) > 1:
        boxes, replicas, repeats = boxes.replicated(replicas)[0], replicas[:1], repeats or len(replicas) > 1
        boxes = _with_partials(boxes, piece.source, move) if move.take else boxes
        boxes = _from_nearest_replica(boxes, piece.source)
    at_home = np.isin(boxes.source_tile - boxes.tile, replicas)
    tables = PieceTables(local=replace(boxes, tile=boxes.source_tile)[at_home].copy_rows())
    wire = boxes = boxes[~at_home] if len(replicas) == 1 else boxes
    if not len(boxes):
        return tables
    route, loops, items = choose_route(piece), piece.loops, piece.itemsize
    if any(route):
        nesting = loops if route.pack else by_source(loops)
        strides, sizes = dense_strides(boxes, loops, nesting, items, whole_words=not route.pack)
        if route.pack:
            offsets, tables.sender_bytes = staging_offsets(boxes.source_tile, boxes.tile, sizes)
            tables.pack = replace(boxes, tile=boxes.source_tile, destination=offsets, strides=strides).copy_rows()
            wire = replace(wire, source=offsets, source_strides=strides)
        if route.unpack:
            offsets, tables.receiver_bytes = staging_offsets(boxes.tile, boxes.source_tile, sizes)
            arrived, _ = replace(boxes, source=offsets, source_strides=strides).replicated(replicas)
            tables.unpack = arrived[arrived.tile != arrived.source_tile].copy_rows()
            wire = replace(wire, destination=offsets, strides=strides)
        order = [loops.index(loop) for loop in nesting]
        wire = wire.with_loops(wire.counts[order], wire.source_strides[order], wire.strides[order])
    tables.transfers = _transfers(wire, replicas, items, repeats)
    return tables


def _fills(move: Move) -> np.ndarray:
    target, (start, end) = move.target, fill_span(move)
    chosen = np.full(target.tile_count, move.has_holes)
    for axis in move.unfilled_axes:
        chosen |= target.part_on(target.tiles, axis) == target.parts(axis) - 1
    tiles = np.sort(target.tiles[chosen])
    return np.stack([tiles, np.full_like(tiles, start), np.full_like(tiles, end - start)], axis=1)


def expand(move: Move) -> Expansion:
    return Expansion(_fills(move), [_expand_piece(piece, move) if piece else PieceTables() for piece in move.pieces])
