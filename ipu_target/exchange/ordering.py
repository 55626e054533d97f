"""The order in which messages are offered for placement.

Messages with the same lowest and highest receiver form a *lane*: one tile's unicasts, or one group's multicasts.
Within a lane they wait in *waves*: rotations that give each lane a different sender at a time.
"""

from dataclasses import dataclass

import numpy as np

from ipu_target.exchange.columns import changes, latest
from ipu_target.exchange.dependencies import Dependencies
from ipu_target.exchange.messages import Messages
from ipu_target.exchange.timeline import kernel
from ipu_target.topology import TILES


@dataclass(frozen=True, eq=False)
class Ordering:
    """`order` lists the messages lane by lane. `urgency`, and a lane's `lead`, are in events of head start."""

    lane: np.ndarray
    order: np.ndarray
    urgency: np.ndarray
    lead: np.ndarray


def order_in_waves(messages: Messages, dependencies: Dependencies) -> Ordering:
    transfers = messages.transfers
    lowest, highest = transfers.tile[transfers.first[:-1]], transfers.tile[transfers.first[1:] - 1]
    lane = np.unique((lowest * TILES + highest) * 2 + messages.wide, return_inverse=True)[1]
    address = transfers.address[transfers.first[:-1]]

    # A link is all that one sender has for one lane. Its messages stay together, which spares the mux.
    by_link = np.argsort((lane * TILES + transfers.source) << 20 | address, kind="stable")
    new_link = changes((lane * TILES + transfers.source)[by_link])
    heads = by_link[new_link]
    link_lane, link_source = lane[heads], transfers.source[heads]
    place, senders = _ranks(link_lane, np.where(lowest == highest, transfers.source, address)[heads])
    turn, lanes = _ranks(link_source, link_lane)
    # In an all-to-all, whose tiles skip themselves, the last term makes this exactly a Latin square.
    wave = (place - turn * senders // lanes + (link_source > lowest[heads])) % senders

    urgency = np.zeros(len(transfers), np.int64)
    if len(dependencies.after):
        _longest_chains(dependencies.before, dependencies.after, dependencies.lag, urgency)
    order = by_link[np.argsort((link_lane * TILES + wave)[np.cumsum(new_link) - 1], kind="stable")]
    if urgency.any():
        order = order[np.lexsort((-urgency[order], lane[order]))]
    return Ordering(lane, order, urgency, np.zeros(lane.max() + 1, np.int64))


def _ranks(group: np.ndarray, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank by `key` within its group, and the size of that group."""
    order = np.argsort(group << 24 | key, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - latest(changes(group[order]))
    return rank, np.bincount(group)[group]


@kernel
def _longest_chains(before: np.ndarray, after: np.ndarray, lag: np.ndarray, chain: np.ndarray) -> None:
    """The events from each message's start to that of the last one that depends on it."""
    for edge in range(len(before) - 1, -1, -1):
        chain[before[edge]] = max(chain[before[edge]], lag[edge] + chain[after[edge]])


def independent_groups(messages: Messages) -> np.ndarray:
    """For each tile, the lowest tile that it is connected to by any chain of messages."""
    message, tile = messages.senders
    group = np.arange(TILES)
    _connect(messages.sender, messages.transfers.tile, group)
    _connect(messages.transfers.source[message], tile, group)
    return group


@kernel
def _connect(left: np.ndarray, right: np.ndarray, group: np.ndarray) -> None:
    for edge in range(len(left)):
        low, high = min(group[left[edge]], group[right[edge]]), max(group[left[edge]], group[right[edge]])
        if low != high:  # This happens less than once a tile.
            for tile in range(high, len(group)):
                if group[tile] == high:
                    group[tile] = low
