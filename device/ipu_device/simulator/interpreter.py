"""Runs every tile's supervisor until it needs something that tiles do together.

Each tile has its own code, and a large model runs tens of millions of words, so this loop is compiled.
"""

import numpy as np

from ipu_target.jit import compiled
from ipu_target.memory import INTERLEAVED_START, SRAM_END, SRAM_START
from ipu_target.supervisor import FORMS, SYNC_CHIP, SYNC_HOST, SYNC_HOST_REQUEST, SYNC_WORKERS

# Why a tile is not running. AT_BARRIER may be followed by a row; WAITING, after `sans`, may not.
RUNNING, AT_BUILT_IN, AT_BARRIER, WAITING, AT_TRAP, HALTED = range(6)
BAD_PC, BAD_INSTRUCTION, BAD_ADDRESS, BAD_SYNC, STEP_LIMIT = range(6, 11)
# The rows of the state table, which has a column for each tile.
STATUS, PC, CLOCK, AGREED, ARRIVAL, FUEL = range(6)

_SETZI, _ADD, _AND, _SHL, _LD32, _ST32, _PUT, _GET, _BR, _CALL, _BRZ, _SYNC, _SANS, _TRAP, _DELAY = (
    list(FORMS).index(name)
    for name in "setzi add and shl ld32 st32 put get br call brz sync sans trap delay".split()  # noqa: SIM905
)
_MASKS = np.array([form.mask for form in FORMS.values()])
_VALUES = np.array([form.value for form in FORMS.values()])
_WORD = 0xFFFFFFFF


@compiled()
def advance(
    memory: np.ndarray, state: np.ndarray, registers: np.ndarray, special: np.ndarray, built_in: np.ndarray, fired: int
) -> int:
    """Returns the first tile that faults, or -1. `memory` is in words, and `fired` counts the barriers so far.

    A tile stops with its PC on the word that stopped it. `built_in` marks the words that stand for a kernel or routine.
    """
    for tile in range(len(memory)):
        status, pc, m = state[STATUS, tile], state[PC, tile], registers[tile]
        while status == RUNNING:
            if pc < SRAM_START or pc >= INTERLEAVED_START or pc & 3:
                status = HALTED if pc == 0 else BAD_PC
                break
            state[FUEL, tile] -= 1
            if state[FUEL, tile] < 0 or built_in[pc - SRAM_START >> 2]:
                status = STEP_LIMIT if state[FUEL, tile] < 0 else AT_BUILT_IN
                break
            word, op = np.int64(memory[tile, pc - SRAM_START >> 2]), 0
            while op < len(_MASKS) and word & _MASKS[op] != _VALUES[op]:
                op += 1
            a, b, following = word >> 20 & 15, word >> 16 & 15, pc + 4
            if op == _SETZI:
                m[a] = word & 0xFFFFF
            elif op == _ADD:
                m[b] = m[a] + (word & 0x7FFF) - (word & 0x8000) & _WORD
            elif op == _AND:
                m[b] = m[a] & word & 0xFFF
            elif op == _SHL:
                m[b] = m[a] << min(word & 0xFFF, 32) & _WORD
            elif op in (_LD32, _ST32):
                address = m[a] + m[word >> 12 & 15] + 4 * (word & 0xFFF) & _WORD
                if address < SRAM_START or address >= SRAM_END or address & 3:
                    status = BAD_ADDRESS
                elif op == _LD32:
                    m[b] = memory[tile, address - SRAM_START >> 2]
                else:
                    memory[tile, address - SRAM_START >> 2] = m[b]
            elif op == _PUT:
                special[tile, word & 0xFF] = m[a]
            elif op == _GET:
                m[b] = special[tile, word & 0xFF] if word & 0xFF else pc
            elif op == _BR:
                following = m[a]
            elif op == _CALL:
                m[a], following = pc + 4, 4 * (word & 0x7FFFF)
            elif op == _BRZ:
                following = 4 * (word & 0x7FFFF) if m[a] == 0 else following
            elif op == _SYNC and word & 0xFF == SYNC_WORKERS:
                status = WAITING if state[AGREED, tile] > fired else RUNNING
            elif op == _SYNC and word & 0xFF not in (SYNC_CHIP, SYNC_HOST, SYNC_HOST_REQUEST):
                status = BAD_SYNC
            elif op in (_SYNC, _SANS):
                state[AGREED, tile] += 1 if op == _SYNC else 1 + (word & 0xFF)
                state[ARRIVAL, tile] = state[CLOCK, tile]
                status = AT_BARRIER if op == _SYNC else RUNNING
            elif op == _DELAY:
                state[CLOCK, tile] += 1 + (word & 0x7FFFF)
            else:
                status = AT_TRAP if op == _TRAP else BAD_INSTRUCTION
            m[15] = 0
            pc = following if status == RUNNING else pc
        state[STATUS, tile], state[PC, tile] = status, pc
        if status >= BAD_PC:
            return tile
    return -1
