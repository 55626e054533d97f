"""The host code that differs from tile to tile. It has one length on all of them, with an array for a word that varies.

Its tables are written as instructions, because the supervisor may not load from the bank that it runs in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipu_passes.target.host import routines
from ipu_passes.target.host.streams import Stream
from ipu_target import host, isa, supervisor, topology
from ipu_target.exchange import instructions
from ipu_target.exchange.instructions import Instruction
from ipu_target.supervisor import setzi

_LINK = 9
# The events of the command's multicast. Its send is late enough for the longest route to open its mux in time.
_SENT_AT, _SETTLE = 80, 6


@dataclass(frozen=True)
class Call:
    """`starts` has the first address of the call's program on each of its tiles, or is None if it runs none."""

    name: str
    inputs: Stream
    outputs: Stream
    starts: np.ndarray | None = None
    barriers: int = 0


def _identity(physical: np.ndarray, slots: np.ndarray) -> list[Any]:
    bitmaps = np.zeros((topology.TILES, 2), np.int64)
    requesters = host.requester(physical)
    for requester in np.unique(requesters).tolist():
        bitmaps[requester] = host.request_bitmap(physical[requesters == requester].tolist())
    code = [setzi(2, physical), setzi(3, (host.PAGE_BYTES + slots) // host.LONG_UNIT)]
    code += supervisor.constant(4, bitmaps[physical, 0]) + supervisor.constant(5, bitmaps[physical, 1])
    return [*code, supervisor.br(supervisor.LINK)]


def _command_row(physical: np.ndarray) -> list[Any]:
    """The row in which tile 0 sends the command word to all the others."""
    delay, staging = topology.route(0, physical)[0], routines.STAGING // 4
    sender = [
        Instruction(instructions.DELAY, _SENT_AT - 1),
        Instruction(instructions.SEND, 1, staging, instructions.BOTH_DIRECTIONS),
        Instruction(instructions.DELAY, 1),
    ]
    receiver = [
        Instruction(instructions.DELAYXPIC, _SENT_AT + delay, xpic=0),
        Instruction(instructions.DELAYXPIC, 1, xpic=instructions.NEUTRAL),
        Instruction(instructions.DELAYPIC, topology.pointer_delay(physical) - 1, pic=staging),
    ]
    pairs = zip(sender, receiver, strict=True)
    row = [np.where(physical == 0, instructions.encode(one)[0], instructions.encode(other)[0]) for one, other in pairs]
    return [*row, supervisor.delay(_SETTLE), instructions.RETURN_WORD]


def _moves(stream: Stream, tiles: np.ndarray, routine: int, finish: int) -> list[Any]:
    addresses, words = stream.addresses[tiles], stream.words[tiles]
    code = [setzi(4, words.sum(axis=1)), setzi(5, len(stream.batch_ends))]
    for address, count in zip(setzi(2, addresses).T, setzi(3, words).T, strict=True):
        code += [address, count, supervisor.call(_LINK, routine)]
    return [*code, supervisor.call(_LINK, finish)]


def _call(call: Call, tiles: np.ndarray, symbols: Mapping[str, int]) -> list[Any]:
    code = _moves(call.inputs, tiles, symbols["take"], symbols["finish_taking"])
    if call.starts is None:
        return code + supervisor.jump(symbols["next_call"])
    starts = np.append(call.starts, [symbols["sit_out"]] * (len(tiles) - len(call.starts)))
    code += [setzi(2, starts), *supervisor.constant(3, call.barriers), supervisor.call(_LINK, symbols["launch"])]
    code.append(supervisor.call(_LINK, symbols["prepare"]))
    code += _moves(call.outputs, tiles, symbols["give"], symbols["finish_giving"])
    return code + supervisor.jump(symbols["end_run"])


def _dispatch(bodies: Sequence[list[Any]], start: int) -> list[Any]:
    """Counts the command in m0 down until it names a call."""
    at, code = start + 8 * len(bodies) + 4, []
    for body in bodies:
        code += [supervisor.add(0, 0, -1), supervisor.brz(0, at)]
        at += 4 * len(body)
    return [*code, supervisor.trap(0), *(word for body in bodies for word in body)]


def host_code(
    calls: Sequence[Call], tiles: np.ndarray, slots: np.ndarray, start: int
) -> tuple[np.ndarray, dict[str, int]]:
    """All the host code, from `start`, as `[tile, word]` for the logical `tiles`, and the address of each label."""
    physical = topology.physical(tiles)
    code = [*_command_row(physical)]
    own = {"command_row": start, "identity": start + 4 * len(code)}
    code += _identity(physical, slots[tiles])
    # The shared code does not change its length with the address of what follows it.
    (draft,) = routines.shared_code(start + 4 * len(code), own | {"dispatch": start}).chunks
    own["dispatch"] = draft.address + len(draft.data)
    shared = routines.shared_code(draft.address, own)
    code += [isa.NOP] * ((draft.address - start) // 4 - len(code))
    code += np.frombuffer(shared.chunks[0].data, "<u4").tolist()
    code += _dispatch([_call(call, tiles, shared.symbols) for call in calls], own["dispatch"])
    words = np.empty((len(code), len(tiles)), "<u4")
    for index, word in enumerate(code):
        words[index] = word
    return words.T, own | {name: address for address, name in shared.labels}
