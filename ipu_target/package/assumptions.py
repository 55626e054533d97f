"""The one list of what we assume of a card and could not confirm. docs/selftest.md says how a card settles each."""

import numpy as np

from ipu_target import isa, supervisor, topology
from ipu_target.exchange import instructions
from ipu_target.package.model import EXECUTE, Package

ASSUMPTIONS = {
    "amp-flags": "the positions of the phase and the engine count in an AMP instruction's flags, which are a guess",
    "amp-rounding": "an AMP dot product is summed exactly and rounded once",
    "gapless-switch": "any tile can go from one sender to the next with no pause",
    "paired-transfers": "our reading of how a pair of tiles receives 64-bit items",
    "stepped-base": "a send adds the outgoing base to an address that is not zero",
    "host-calls": "tiles can follow the host's command word, and build their packets at run time",
    "padding": "an unused tile can skip every barrier singly, the host's included",
    "timing": "the cycles of supervisor code and of a launch, which are fitted to six measurements",
    "transcendentals": "the last bits of divides, roots and transcendentals, and that each takes its longest time",
    "encodings": "the words and lane orders of instructions that are known only from the vendor's tables",
}
TRANSCENDENTALS = frozenset(
    ["f32div", "f32oox", "f32sqrt", "f32oorx"]
    + [lanes + name for lanes in ("f32", "f16v2") for name in ("exp", "exp2", "ln", "log2", "tanh", "sigm")]
)
_BASE_SETTERS = supervisor.put(supervisor.OUTGOING_BASE, np.arange(supervisor.ZERO))


def _in_rows(words: np.ndarray) -> tuple[set[str], np.ndarray]:
    """What the exchange instructions among some words assume, and the other words."""
    decoded = instructions.decode(words, np.roll(words, -1))
    first = np.roll(decoded.op != instructions.SENDPICP, 1)
    mux = decoded.xpic[first & (decoded.xpic != instructions.NONE)]
    listens = mux[mux < instructions.PAIR_MUX] < topology.TILES
    found = {
        "gapless-switch": (listens[1:] & listens[:-1]).any(),
        "paired-transfers": (mux >= instructions.PAIR_MUX).any(),
    }
    return {name for name, used in found.items() if used}, words[first & (decoded.op == instructions.UNKNOWN)]


def _in_code(words: np.ndarray) -> set[str]:
    mnemonics = {form.mnemonic for word in words.tolist() if (form := isa.match(word))}
    found = {"amp-flags", "amp-rounding"} if any(name.endswith("amp") for name in mnemonics) else set()
    found |= {"transcendentals"} if mnemonics & TRANSCENDENTALS else set()
    return found | ({"stepped-base"} if np.isin(_BASE_SETTERS, words).any() else set())


def assumptions(package: Package) -> list[str]:
    """The names of those that a package of ours uses, as read from its code."""
    used, others = {"timing", "encodings"}, [np.zeros(0, np.uint32)]
    for data in {each.data for image in package.tiles for each in image.segments if each.flags & EXECUTE}:
        found, words = _in_rows(np.frombuffer(data, "<u4", len(data) // 4))
        used |= found
        others.append(np.unique(words))
    used |= _in_code(np.unique(np.concatenate(others)))
    used |= {name for name, part in (("host-calls", package.host_exchange.calls), ("padding", package.padding)) if part}
    return [name for name in ASSUMPTIONS if name in used]
