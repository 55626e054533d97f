"""The instructions of an exchange row and their bit fields, for one instruction or for arrays of them."""

from typing import Any, NamedTuple

import numpy as np

DELAY, DELAYPIC, DELAYXPIC, SEND, SENDOFF, SENDPIC, SENDPICP, RETURN, SYNC, UNKNOWN = range(10)
NAMES = ("delay", "delaypic", "delayxpic", "send", "sendoff", "sendpic", "sendpicp", "br m10", "sync 3", "unknown")

RETURN_WORD = 0x43A00000
SYNC_WORD = 0x41800003
LONGEST_DELAY, LONGEST_DELAYPIC, LONGEST_DELAYXPIC, LONGEST_SEND, LONGEST_SENDOFF = 1 << 19, 128, 4096, 64, 4096

NONE = -1  # In place of a control that an instruction does not carry.
NEUTRAL = 0x640  # The mux value that listens to nobody.
PAIR_MUX = 1 << 13  # Set in an XPIC control for the pair mux, clear for the tile's own.
FORMAT = 1 << 18  # Set in a PIC control for the format, clear for the pointer.
BOTH_DIRECTIONS = 3
WIDE = 4  # Set in sctl for 64-bit items.

SEND_ADDRESS_SHIFT = 3
ADDRESS_FIELD = (1 << 18) - 1

_MASKS = np.array([0xFFF80000, 0xFC000000, 0xFC000000, 0xF8000000, 0xF8100000, 0xF8100000, 0xF0000000, -1, -1, 0])
_OPCODES = np.array(
    [0x40A00000, 0x60000000, 0x64000000, 0x78000000, 0x70000000, 0x70100000, 0xF0000000, RETURN_WORD, SYNC_WORD, 0]
)
_DURATION_SHIFTS = np.array([0, 19, 14, 21, 21, 21, 21, 0, 0, 0])
_DURATION_FIELDS = np.array([LONGEST_DELAY - 1, 127, 4095, 63, 63, 63, 63, 0, 0, 0])


class Instruction(NamedTuple):
    """Operands as the hardware sees them, except that `duration` is in events, not one less.

    `address` counts items. In a `sendoff` it is the delta, which must be 0.
    """

    op: Any
    duration: Any = 0
    address: Any = 0
    sctl: Any = 0
    xpic: Any = NONE
    pic: Any = NONE


def encode(instruction: Instruction) -> tuple[Any, Any]:
    """The first word, and the second word that only a `sendpicp` has."""
    op, duration, address, sctl, xpic, pic = instruction
    count = duration - 1
    word = _OPCODES[op] | (count & _DURATION_FIELDS[op]) << _DURATION_SHIFTS[op]
    word |= (op == DELAYPIC) * pic | (op == DELAYXPIC) * xpic
    word |= ((op == SEND) | (op == SENDPICP)) * (address << SEND_ADDRESS_SHIFT | sctl)
    word |= (op == SENDOFF) * (count >> 6 << 14 | sctl)
    word |= (op == SENDPIC) * np.where(pic != NONE, 1 << 19 | pic, xpic >> 13 << 18 | xpic & (PAIR_MUX - 1))
    word |= (op == SENDPICP) * (pic >> 18 << 27)
    return word, xpic << 18 | pic & ADDRESS_FIELD


def assemble(instructions: Instruction) -> np.ndarray:
    """The words of a sequence of instructions, given as columns."""
    first, second = encode(instructions)
    present = np.stack((np.ones(len(first), bool), instructions.op == SENDPICP), axis=1)
    return np.stack((first.astype(np.uint32), second.astype(np.uint32)), axis=1)[present]


def begins_row(words: Any) -> Any:
    """Whether each word is an instruction that takes events."""
    return (np.asarray(words, np.int64)[..., None] & _MASKS[:RETURN] == _OPCODES[:RETURN]).any(axis=-1)


def decode(word: Any, second: Any = 0) -> Instruction:
    """The inverse of `encode`. A word that is no exchange instruction decodes as `UNKNOWN`."""
    word, second = np.asarray(word, np.int64), np.asarray(second, np.int64)
    op = np.select([word & mask == opcode for mask, opcode in zip(_MASKS, _OPCODES, strict=True)], range(len(NAMES)))
    continues, addressed, double = op == SENDOFF, (op == SEND) | (op == SENDPICP), op == SENDPICP
    count = word >> _DURATION_SHIFTS[op] & _DURATION_FIELDS[op] | continues * (word >> 14 & 63) << 6
    sends_pic = word >> 19 & 1 == 1
    xpic = np.select(
        [op == DELAYXPIC, (op == SENDPIC) & ~sends_pic, double],
        [word & 0x3FFF, (word >> 18 & 1) << 13 | word & (PAIR_MUX - 1), second >> 18],
        NONE,
    )
    pic = np.select(
        [(op == DELAYPIC) | (op == SENDPIC) & sends_pic, double],
        [word & 0x7FFFF, (word >> 27 & 1) << 18 | second & ADDRESS_FIELD],
        NONE,
    )
    address = word >> SEND_ADDRESS_SHIFT & (addressed * ADDRESS_FIELD | continues * 0x7FF)
    return Instruction(op, (count + 1) * (op < RETURN), address, (word & 7) * (addressed | continues), xpic, pic)
