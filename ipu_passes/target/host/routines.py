"""The host code that all tiles share, assembled from transfers.S."""

import functools
from pathlib import Path

from ipu_device import runtime
from ipu_target import host, isa, supervisor
from ipu_target.exchange import instructions
from ipu_target.exchange.instructions import BOTH_DIRECTIONS, Instruction
from ipu_target.files import read_text

HEADERS_AT, REPLY_AT, STAGING = (host.WINDOW_START + offset for offset in (0x8, 0x160, 0x180))
BATCH_BYTES = host.PAGE_BYTES


def _send(op: int, words: int) -> int:
    return int(instructions.encode(Instruction(op, words, 0, BOTH_DIRECTIONS))[0])


def _constants() -> dict[str, int]:
    """The headers are those of tile 0 and host offset 0, to which the code adds its own."""
    more, last = (host.read_header(0, STAGING, 0, host.LONGEST_READ, last)[0] for last in (False, True))
    command = host.read_header(0, STAGING, 0, 4)
    return {name: value for name, value in vars(supervisor).items() if name.startswith("SYNC_")} | {
        "WINDOW": host.WINDOW_START,
        "HEADERS_AT": HEADERS_AT,
        "STAGING": STAGING,
        "RESUME_WORD": runtime.RESUME_WORD,
        "NEUTRAL": instructions.NEUTRAL,
        "HOST_MUX": host.HOST_MUX,
        "REQUESTER_MASK": host.REQUESTER_MASK,
        "BATCH_WORDS": BATCH_BYTES // 4,
        "READ_BYTES": host.LONGEST_READ,
        "READ_PACKETS": BATCH_BYTES // host.LONGEST_READ,
        "WRITE_BYTES": host.LONGEST_WRITE,
        "WRITE_PACKETS": BATCH_BYTES // host.LONGEST_WRITE,
        "READ_HEADER": more,
        "LAST_READ": more ^ last,
        "WRITE_HEADER": host.write_header(0, 0, host.LONGEST_WRITE)[0],
        "CLOSING_HEADER": host.read_header(0, REPLY_AT, 0, 0)[0],
        "COMMAND_HEADER_0": command[0],
        "COMMAND_HEADER_1": command[1],
        "SEND": _send(instructions.SEND, 1),
        "SEND_NEXT_HEADER": _send(instructions.SENDOFF, host.HEADER_WORDS),
    }


@functools.cache
def _object() -> isa.Object:
    source = Path(__file__).with_name("transfers.S")
    return isa.assemble(read_text(source), source.name, defines=_constants())


@functools.cache
def padding_code() -> bytes:
    """The whole image of a padding tile, from the entry point."""
    return isa.link([_object()], ["padding"], runtime.ENTRY_POINT, 0).chunks[0].data


def shared_code(start: int, own: dict[str, int]) -> isa.Image:
    """The routines at `start`, given the addresses of each tile's `own` code."""
    return isa.link([_object()], ["boot"], start, 0, own)
