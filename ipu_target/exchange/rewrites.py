"""Rewrites of a list of transfers that leave its effect on memory unchanged."""

from dataclasses import replace

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.exchange.columns import by_tile, changes, following, latest, previous
from ipu_target.exchange.dependencies import entangled_tiles
from ipu_target.exchange.messages import LONGEST_MESSAGE, Messages
from ipu_target.exchange.transfers import Transfers
from ipu_target.runs import spread
from ipu_target.topology import TILES

MAX_RECEIVES = 1 << 23

# A paired receive keeps its tiles from other work for up to 96 events more than its items take, so shorter messages
# gain nothing. At this length no two of its controls can fall on one event either.
_WORDS_WORTH_PAIRING = 200


def to_messages(transfers: Transfers) -> Messages:
    """The fewest 32-bit messages that do what `transfers` do, each with its receivers in tile order."""
    transfers = _split_long(_coalesce(_separate_receivers(transfers)))
    return Messages(transfers, np.zeros(len(transfers), bool))


def pair(messages: Messages) -> Messages:
    """Sends 64-bit items to whole tile pairs wherever they are most of a message's receivers.

    The other receivers, such as the sender's own partner, get a 32-bit message of their own.
    """
    transfers = messages.transfers
    owner, tile, address = transfers.owner, transfers.tile, transfers.address
    # The borrowed partner runs a row too, so it must be a tile that the program is known to have.
    last_tile = max(transfers.source.max(initial=0), tile.max(initial=0))
    eligible = (transfers.words >= _WORDS_WORTH_PAIRING) & (transfers.words % 2 == 0)
    eligible &= (transfers.source_addresses % 8 == 0).all(axis=1) & (transfers.source ^ 1 <= last_tile)
    even = eligible[owner] & (tile % 2 == 0) & (address % 8 == 0)
    even &= (following(owner) == owner) & (following(tile) == tile + 1) & (following(address) == address)
    wide = even | previous(even, 0)
    wide &= (2 * np.bincount(owner[wide], minlength=len(transfers)) >= transfers.fan_out)[owner]
    if not wide.any():
        return messages
    divided, example = _divide(transfers, wide.astype(np.int64))
    return Messages(divided, wide[example])


def _divide(transfers: Transfers, part: np.ndarray) -> tuple[Transfers, np.ndarray]:
    """One transfer for each `part` of each transfer's receivers, and one of the original receivers of each."""
    key = transfers.owner * (part.max() + 1) + part
    order = np.argsort(key * TILES + transfers.tile, kind="stable")
    first = np.flatnonzero(changes(key[order]))
    return transfers.rebuild(transfers.owner[order[first]], np.append(first, len(order)), order), order[first]


def _separate_receivers(transfers: Transfers) -> Transfers:
    """Sorts each transfer's receivers, and gives a tile that is listed again a later transfer.

    A tile cannot hear itself, so when it is among its own receivers another of them relays the words back.
    """
    owner, key = transfers.owner, transfers.owner * TILES + transfers.tile
    home = transfers.tile == transfers.source[owner]
    if not home.any() and (np.diff(key) > 0).all():
        return transfers
    order = np.argsort(key, kind="stable")
    part = np.empty_like(order)
    part[order] = np.arange(len(order)) - latest(changes(key[order]))
    divided, example = _divide(transfers, part + home * (part.max() + 1))
    relayed = home[example]
    relay = latest(~home)[transfers.first[1:] - 1][owner[example[relayed]]]
    divided.source[relayed] = transfers.tile[relay]
    divided.source_addresses[relayed] = transfers.address[relay][:, None]
    return divided


def _coalesce(transfers: Transfers) -> Transfers:
    """Joins transfers that continue each other at the source and at every receiver."""
    if not entangled_tiles(transfers).any():
        # Order does not matter. This one brings together those that might join, and suits the placement too.
        ends = transfers.tile[transfers.first[:-1]] * TILES + transfers.tile[transfers.first[1:] - 1]
        key = (ends * TILES + transfers.source) << 20 | transfers.source_addresses[:, 0]
        transfers = transfers.take(np.argsort(key, kind="stable"))
    size, fan_out = 4 * transfers.words, transfers.fan_out
    joins = ~changes(by_tile(transfers.source, fan_out))
    joins[1:] &= (transfers.source_addresses[1:] == transfers.source_addresses[:-1] + size[:-1, None]).all(axis=1)
    receiver = np.flatnonzero(joins[transfers.owner])
    owner = transfers.owner[receiver]
    place = by_tile(transfers.tile, transfers.address)
    joins[owner[place[receiver] != place[receiver - fan_out[owner]] + size[owner - 1]]] = False
    if not joins.any():
        return transfers
    heads = np.flatnonzero(~joins)
    return replace(transfers.take(heads), words=np.add.reduceat(transfers.words, heads))


def _split_long(transfers: Transfers) -> Transfers:
    """Cuts long transfers into nearly equal pieces, at even words so that the pieces can still be paired."""
    pieces = -(-transfers.words // LONGEST_MESSAGE)
    if (pieces * transfers.fan_out).sum() > MAX_RECEIVES:
        raise IpuError(f"the phase needs more than the limit of {MAX_RECEIVES:,} receives; use several phases")
    if (pieces == 1).all():
        return transfers
    which, position = spread(pieces)
    step = (2 * -(-transfers.words // (2 * pieces)))[which]
    done = position * step
    whole = transfers.take(which)
    return Transfers(
        whole.source,
        whole.source_addresses + 4 * done[:, None],
        np.minimum(step, whole.words - done),
        whole.first,
        whole.tile,
        whole.address + 4 * done[whole.owner],
    )
