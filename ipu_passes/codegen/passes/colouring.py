"""Finds registers for virtual ones, where pairs and quads must be aligned and their words live and die apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ipu_dialects.tile.instructions import PHYSICAL, Register, Word
from ipu_dialects.tile.machine import Group
from ipu_passes.codegen.passes.flow import writes

Unit = Register
"""The words of a virtual register that some instruction takes together, and that must therefore lie together."""

TRIES_PER_UNIT = 12


def units_of(groups: Iterable[Group]) -> dict[Word, Unit]:
    units: dict[Word, Unit] = {}
    registers = dict.fromkeys(x for group in groups for each in group for x in each.operands if type(x) is Register)
    for file, number, first, width, _ in sorted(registers, key=lambda register: register.width):
        if number != PHYSICAL:
            unit = Register(file, number, first, width)
            units.update(dict.fromkeys([(file, number, first + index) for index in range(width)], unit))
    return units


@dataclass
class Conflicts:
    """For two units of a file, the differences between their first registers that would put two live words in one."""

    units: dict[Word, Unit]
    between: dict[Unit, dict[Unit, set[int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.between = {unit: {} for unit in self.units.values()}

    def near(self, unit: Unit) -> list[Unit]:
        """Sorted, since they were found in sets, whose order differs from one process to the next."""
        return sorted(self.between[unit])

    def add(self, group: Group, live: set[Word]) -> None:
        written = writes(group)
        for word in written:
            self.add_word(word, live | written)

    def add_word(self, word: Word, live: set[Word]) -> None:
        if (unit := self.units.get(word)) is None:
            return
        for other in live:
            if other[0] == word[0] and (neighbour := self.units.get(other, unit)) is not unit:
                difference = word[2] - unit.first - other[2] + neighbour.first
                self.between[unit].setdefault(neighbour, set()).add(difference)
                self.between[neighbour].setdefault(unit, set()).add(-difference)


class Crowded(Exception):
    """These units cannot all have registers."""

    def __init__(self, units: list[Unit]):
        self.units = units


def _free(unit: Unit, conflicts: Conflicts, colours: dict[Unit, int], size: int) -> list[int]:
    near = conflicts.between[unit].items()
    taken = {
        colours[other] - difference for other, differences in near if other in colours for difference in differences
    }
    return [first for first in range(0, size, unit.width) if first not in taken]


def _simplified(conflicts: Conflicts, sizes: dict[str, int]) -> list[Unit]:
    """The units that find room whatever the others take, in an order in which to set them aside."""
    blocked = {
        unit: sum(max(1, other.width // unit.width) for other in near) for unit, near in conflicts.between.items()
    }
    easy = [unit for unit, count in blocked.items() if count < sizes[unit.file] // unit.width]
    for unit in easy:
        for other in conflicts.near(unit):
            room, was = sizes[other.file] // other.width, blocked[other]
            blocked[other] -= max(1, unit.width // other.width)
            if blocked[other] < room <= was:
                easy.append(other)
    return easy


def _components(conflicts: Conflicts, aside: set[Unit]) -> Iterator[list[Unit]]:
    seen = set(aside)
    for first in conflicts.between:
        if first not in seen:
            seen.add(first)
            component = [first]
            for unit in component:
                fresh = [other for other in conflicts.near(unit) if other not in seen]
                seen.update(fresh)
                component += fresh
            yield component


def _search(component: list[Unit], conflicts: Conflicts, colours: dict[Unit, int], size: int) -> None:
    """Backtracks, always on the unit with the fewest choices left."""
    choices = {unit: _free(unit, conflicts, colours, size) for unit in component}
    trail: list[tuple[Unit, list[int]]] = []
    stuck = component[0]

    def refresh(unit: Unit) -> None:
        for other in (unit, *conflicts.between[unit]):
            if other in choices:
                choices[other] = _free(other, conflicts, colours, size)

    for _ in range(TRIES_PER_UNIT * len(component)):
        if not choices:
            return
        unit = min(choices, key=lambda unit: len(choices[unit]) * 8 - unit.width if choices[unit] != [] else -9)
        options = choices.pop(unit)
        stuck = stuck if options else unit
        while not options:
            colours.pop(unit, None)
            choices[unit] = []
            refresh(unit)
            if not trail:
                raise Crowded([stuck, *conflicts.between[stuck]])
            unit, options = trail.pop()
        colours[unit] = options[0]
        trail.append((unit, options[1:]))
        refresh(unit)
    if choices:
        raise Crowded([stuck, *conflicts.between[stuck]])


def colour(conflicts: Conflicts, sizes: dict[str, int]) -> dict[Unit, int]:
    """The first physical register of each unit. Raises Crowded."""
    colours, easy = dict[Unit, int](), _simplified(conflicts, sizes)
    for component in _components(conflicts, set(easy)):
        _search(component, conflicts, colours, sizes[component[0].file])
    for unit in reversed(easy):
        colours[unit] = _free(unit, conflicts, colours, sizes[unit.file])[0]
    return colours
