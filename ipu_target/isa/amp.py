"""Where the phase and the engine count lie in the flags of an AMP instruction. The defaults here are a GUESS.

No public source gives the positions. The assembler's `TAMP_` names and the simulator both take them from this class,
and a target file's `amp_flags` replaces them.
"""

from typing import NamedTuple

FLAG_BITS = 6
ENGINES = 4


class AmpFlags(NamedTuple):
    """The lowest bit of each field. f8 shares the layout of f16. The engine field holds the count less one."""

    f16_phase: int = 0
    f16_engines: int = 2
    f32_phase: int = 0
    f32_engines: int = 3

    def _fields_of(self, f32: bool) -> tuple[int, int, int]:
        """The phase's bit, the number of phases, and the engine field's bit."""
        return (self.f32_phase, 8, self.f32_engines) if f32 else (self.f16_phase, 4, self.f16_engines)

    def pack(self, phase: int, engines: int = ENGINES, *, f32: bool = False) -> int:
        phase_bit, _, engines_bit = self._fields_of(f32)
        return phase << phase_bit | engines - 1 << engines_bit

    def unpack(self, flags: int, *, f32: bool = False) -> tuple[int, int]:
        """The phase, and the number of enabled engines."""
        phase_bit, phases, engines_bit = self._fields_of(f32)
        return (flags >> phase_bit) % phases, (flags >> engines_bit) % ENGINES + 1

    def names(self) -> dict[str, int]:
        """The constants that assembly sources use."""
        return {
            f"TAMP_{family}_E{engines}_P{phase}": self.pack(phase, engines, f32=f32)
            for family, f32 in (("F16V4", False), ("F8V8", False), ("F32", True))
            for engines in range(1, ENGINES + 1)
            for phase in range(self._fields_of(f32)[1])
        }

    @property
    def valid(self) -> bool:
        """Whether each layout's two fields lie apart, inside the flags."""
        if not all(type(bit) is int and 0 <= bit < FLAG_BITS for bit in self):
            return False
        masks = [(n - 1 << bit, ENGINES - 1 << other) for bit, n, other in map(self._fields_of, (False, True))]
        return not any(phase & engines or (phase | engines) >> FLAG_BITS for phase, engines in masks)
