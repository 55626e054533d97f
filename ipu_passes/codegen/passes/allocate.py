"""Gives every virtual register a physical one. What does not fit lives in the worker's area, between its uses."""

from collections import Counter
from dataclasses import replace

from ipu_dialects.tile.instructions import AREA, FILES, PHYSICAL, WRITABLE, ZERO, Instruction, Register, Word
from ipu_dialects.tile.machine import MAX_REPEATED, Code, Group, Loop, Program, instructions_in
from ipu_passes.codegen.outlines.vectors import NoCode
from ipu_passes.codegen.passes.colouring import Conflicts, Crowded, Unit, colour, units_of
from ipu_passes.codegen.passes.flow import highest_register, map_registers, reads, with_liveness, writes

RESUME = Register("m", PHYSICAL, 11)
"""In a kernel with barriers, where a worker goes on when it is launched again."""
LOOP_WEIGHT = 6


class _Spiller:
    """Loads a spilled unit into a register of its own before each use, and stores it after each write."""

    def __init__(self, code: Code):
        self.first = self.next = highest_register(code) + 1
        self.slots: dict[Word, Register] = {}

    def is_temporary(self, unit: Unit) -> bool:
        return unit.number >= self.first

    def new(self, file: str, width: int) -> Register:
        self.next += 1
        return Register(file, self.next, 0, width)

    def moves(self, verb: str, register: Register, slot: Register) -> list[Group]:
        width = min(register.width, 2)
        parts = [(register.part(first, width), slot.part(first, width)) for first in range(0, register.width, width)]
        return [(Instruction(f"{verb}{32 * width}", part, AREA, ZERO, place),) for part, place in parts]

    def group(self, group: Group) -> list[Group]:
        match group[0].mnemonic, group[0].operands, len(group):
            case "or", (Register() as into, Register() as source, 0), 1:
                if source.word in self.slots and into.word not in self.slots:  # Such a copy is just a load.
                    return self.moves("ld", into, self.slots[source.word])
        before, halves, after = list[Group](), list[Instruction](), list[Group]()
        for each in group:
            operands, temporaries = list(each.operands), dict[tuple[Register, bool], Register]()
            for index, (operand, role) in enumerate(zip(each.operands, each.roles, strict=True)):
                if type(operand) is Register and (slot := self.slots.get(operand.word)):
                    key = operand.marked(""), role == "in"
                    if fresh := key not in temporaries:
                        temporaries[key] = self.new(operand.file, operand.width)
                    operands[index] = temporaries[key].marked(operand.suffix)
                    before += self.moves("ld", temporaries[key], slot) if fresh and role != "out" else []
                    after += self.moves("st", temporaries[key], slot) if role != "in" else []
            halves.append(each.with_operands(operands) if temporaries else each)
        return [*before, tuple(halves), *after]

    def loop(self, loop: Loop) -> Code:
        before, loop = list[Group](), replace(loop, body=self.code(loop.body))
        if slot := self.slots.get(loop.counter.word):
            loop.counter = self.new("m", 1)
            before = self.moves("ld", loop.counter, slot)
            if loop.kind == "count":
                loop.body = [*self.moves("st", loop.counter, slot), *loop.body, *before]
        if loop.kind in ("repeat", "rest") and len(loop.body) > MAX_REPEATED:
            raise NoCode("a repeated loop grows too long with its spills")
        return [*before, loop]

    def code(self, code: Code) -> Code:
        return [new for node in code for new in (self.loop(node) if isinstance(node, Loop) else self.group(node))]

    def spill(self, code: Code, units: list[Unit]) -> Code:
        slots = {unit: self.new("s", unit.width) for unit in units}
        self.slots = {
            (unit.file, unit.number, unit.first + index): slot.part(index)
            for unit, slot in slots.items()
            for index in range(unit.width)
        }
        return self.code(code)


class _Survey:
    """What is live where, and what it would cost to spill each unit for each group that it frees."""

    def __init__(self, code: Code):
        self.points = list(with_liveness(code, set()))
        self.units = units_of(group for group, _, _ in self.points)
        uses, span = Counter[Unit](), Counter[Word]()
        for group, live, depth in self.points:
            span.update(live)
            for word in (*reads(group), *writes(group)):
                if word in self.units:
                    uses[self.units[word]] += LOOP_WEIGHT**depth
        self.cost = {unit: count / unit.width / (1 + span[unit.word]) ** 0.25 for unit, count in uses.items()}

    def excess(self, sizes: dict[str, int], spiller: _Spiller) -> list[Unit]:
        """Units whose spilling leaves no point with more live words than registers."""
        chosen: list[Unit] = []
        for group, live, _ in self.points:
            if len(live) <= sizes["a"]:
                continue
            touched = {self.units.get(word) for word in reads(group) | writes(group)}
            for file in "ma":
                held = [self.units[word] for word in live if word[0] == file and word in self.units]
                while len(held := [unit for unit in held if unit not in chosen or unit in touched]) > sizes[file]:
                    idle = [unit for unit in held if unit not in touched and not spiller.is_temporary(unit)]
                    if not idle:
                        break
                    chosen.append(self.cheapest(idle))
        return chosen

    def cheapest(self, units: list[Unit]) -> Unit:
        return min(units, key=lambda unit: (self.cost[unit], unit))

    def conflicts(self) -> Conflicts:
        conflicts = Conflicts(self.units)
        for group, live, _ in self.points:
            conflicts.add(group, live)
        return conflicts


def _assigned(code: Code, units: dict[Word, Unit], colours: dict[Unit, int]) -> Code:
    def physical(register: Register) -> Register:
        if register.number == PHYSICAL:
            return register
        if (unit := units.get(register.word)) is None:
            raise NoCode(f"nothing writes the counter {register}")
        first = colours[unit] + register.first - unit.first
        return Register(register.file, PHYSICAL, first, register.width, register.suffix)

    return map_registers(code, physical)


def allocate(program: Program) -> None:
    code, spiller, sizes = program.code, _Spiller(program.code), dict(WRITABLE)
    written = {word[1] == PHYSICAL for each in instructions_in(code) for word in each.writes if word[0] in FILES}
    if len(written) > 1:
        raise NoCode("it writes both virtual and physical registers, which could clash")
    if any(each.mnemonic == "barrier" for each in instructions_in(code)):
        sizes["m"] = RESUME.first
    while True:
        survey = _Survey(code)
        if not (victims := survey.excess(sizes, spiller)):
            try:
                program.code = _assigned(code, survey.units, colour(survey.conflicts(), sizes))
                return
            except Crowded as crowd:
                if not (
                    others := [unit for unit in crowd.units if unit.file != "s" and not spiller.is_temporary(unit)]
                ):
                    raise NoCode("it needs more registers than a worker has, even with spills") from None
                victims = [survey.cheapest(others)]
        code = spiller.spill(code, victims)
