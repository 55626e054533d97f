"""Chooses among the search's best plans by running the rest of the pipeline on each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation

from ipu_dialects import graph, low
from ipu_passes.manager import PassContext, linear
from ipu_passes.manager.manager import PipelineStep
from ipu_passes.memory.placement import budget_of
from ipu_passes.planning.pins import Plans, plan_text
from ipu_passes.planning.program import Program
from ipu_passes.planning.search import NARROW, Breadth, Goal, Search, State, chip_shares, weight_bytes
from ipu_target.memory import LOADABLE_END, SRAM_START
from ipu_target.memory_map import OutOfMemoryError

EFFORTS = (
    (NARROW, 1, 0),
    (Breadth(grids=8, beam=24, deep=3, shallow=3), 10, 1_600_000),
    (Breadth(grids=16, beam=48, deep=6, shallow=4), 20, 8_000_000),
    (Breadth(grids=32, beam=96, deep=16, shallow=6), 48, 32_000_000),
)
"""For each effort: the search's breadth, the most finalists, and the table rows that building them may take."""
LONG_PROGRAM = 48_000
"""Ops times tiles. A longer program gets one search, and none at the efforts below."""
LONG_PROGRAMS = (
    EFFORTS[0][0],
    Breadth(grids=6, beam=10, deep=2, shallow=3),
    *(breadth for breadth, _, _ in EFFORTS[1:-1]),
)
"""For each effort, the breadth for a long program, which has few finalists and so needs no near misses."""
SQUEEZE = Breadth(grids=4, beam=8, deep=2, shallow=3)
RETRIES = 6
"""How often the search starts again, aiming lower, while no finalist fits."""
HOPELESS = 1.12
"""A large plan that the formulas put this far behind the best is not worth building."""
ROOMY = 0.85
"""A plan that the formulas keep within this share of a tile nearly always fits."""
SMALL_ROWS = 200_000
ROWS_PER_OP = 8000
"""Building an op takes about as long as this many table rows."""
COPY = linear(visits=0, workspace=1 << 14, retained=0, name="copy-for-trial")


def write_plans(ops: Iterable[Operation], state: State) -> None:
    """Gives the op of each event the plan that led to `state`."""
    for op, after in zip(ops, state.path(), strict=True):
        if isinstance(op, graph.GraphOp):
            op.plan = dict(sorted(after.plan.items())) or None


def capacity_of(context: PassContext) -> int:
    return min(LOADABLE_END - SRAM_START, budget_of(context))


def first_goal(program: Program, context: PassContext, breadth: Breadth) -> Goal:
    """The fuller the weights make a tile, the more cycles a lasting byte is worth."""
    tiles, capacity = program.machine.tiles, capacity_of(context)
    weights = sum(weight_bytes(program)) / tiles
    flops = sum(getattr(event.op, "flops", 0) for event in program.events if not event.iterations)
    rough_cycles = 2 * flops / (128 * tiles) + 1000 * len(program.events)
    return Goal(breadth, capacity, 0.02 + (weights / capacity) ** 2 * rough_cycles / capacity)


@dataclass(frozen=True)
class Finalist:
    search: Search
    state: State
    cycles: int
    """With real addresses and schedules, unless it had no rival and was not built."""


@dataclass
class Contest:
    """Each effort builds the finalists of the one below and more, so it never makes a short program slower."""

    module: ModuleOp
    program: Program
    pins: Plans
    context: PassContext
    finish: Sequence[PipelineStep]
    wants_proof: bool = False
    """Whether even a lone plan with room to spare must be built."""
    finalists: list[Finalist] = field(default_factory=list)
    failures: list[OutOfMemoryError] = field(default_factory=list)
    tried: set[tuple[str, ...]] = field(default_factory=set)

    def _build(self, state: State) -> int:
        """The cycles of the program that the rest of the pipeline makes of a plan."""
        self.context.admit(COPY, ops=len(self.program.events) + len(self.program.resident))
        copy = self.module.clone()
        twins = dict(zip(self.module.walk(), copy.walk(), strict=True))
        write_plans([twins[event.op] for event in self.program.events], state)
        self.context.trial(copy, self.finish)
        cycles = low.main_function(copy).attributes["cycles"]
        assert isinstance(cycles, IntegerAttr)
        return cycles.value.data

    def _try(self, search: Search, state: State) -> bool:
        """Whether the plan was new."""
        key = tuple(plan_text(after.plan) for after in state.path())
        if key in self.tried:
            return False
        self.tried.add(key)
        try:
            self.finalists.append(Finalist(search, state, self._build(state)))
        except OutOfMemoryError as error:
            self.failures.append(error)
        return True

    def _round(self, search: Search, states: list[State], most: int, rows: int, best_guess: float) -> None:
        for state in states:
            size = state.rows + ROWS_PER_OP * len(self.program.events)
            worthwhile = size < SMALL_ROWS or state.cycles < HOPELESS * best_guess
            if most and (worthwhile or not self.finalists) and self._try(search, state):
                most, rows = most - 1, rows - size
                if rows < size:
                    break

    def _squeeze(self, goal: Goal, state: State) -> None:
        """Searches again with less room and dearer lasting bytes, until a plan fits."""
        for _ in range(RETRIES):
            capacity = int(min(goal.capacity, state.tile_bytes) - 0.15 * (min(state.peak, goal.capacity) + 20_000))
            goal = replace(goal, breadth=SQUEEZE, capacity=capacity, thrift=3 * goal.thrift + 0.1)
            search = Search(self.program, self.pins, goal, self.context)
            before, state = state, search.run()[0]
            self._try(search, state)
            if self.finalists or (
                state.tile_bytes >= before.tile_bytes and state.tile_bytes > capacity_of(self.context)
            ):
                return

    def _needs_no_trial(self, state: State) -> bool:
        is_roomy = state.tile_bytes < ROOMY * capacity_of(self.context)
        return is_roomy and not self.wants_proof and self.context.assume_fit()

    def _compete(self, efforts: Sequence[tuple[Breadth, int, int]], hurry_tail: bool = False) -> tuple[Goal, State]:
        """Builds the finalists of these efforts, and returns the last one's goal and favourite."""
        sharing = [False, True] if self.context.settings.pack and chip_shares(self.program) else [False]
        rounds = []
        for breadth, most, rows in efforts:
            for share_chip in sharing:
                goal = replace(
                    first_goal(self.program, self.context, breadth), share_chip=share_chip, hurry_tail=hurry_tail
                )
                search = Search(self.program, self.pins, goal, self.context)
                rounds.append((search, search.run(), -(-most // len(sharing)), rows // len(sharing)))
        search, (favourite, *_), most, _ = rounds[-len(sharing)]
        if len(rounds) == most == 1 and self._needs_no_trial(favourite):
            self.finalists.append(Finalist(search, favourite, int(favourite.cycles)))
            return search.goal, favourite
        goal, best_guess = search.goal, min(states[0].cycles for _, states, _, _ in rounds)
        for search, states, most, rows in reversed(rounds):
            # The formulas do not see packing, which at best runs all of an op's neighbours alongside it.
            slack = max(search.shares.values(), default=1)
            self._round(search, states, most, rows, best_guess * slack)
        return goal, favourite

    def run(self) -> Finalist:
        """Raises OutOfMemoryError if nothing fits."""
        effort, size = self.context.settings.effort, len(self.program.events) * self.program.machine.tiles
        if size > LONG_PROGRAM and effort:
            only = LONG_PROGRAMS[effort], EFFORTS[effort - 1][1], EFFORTS[effort][2]
            goal, state = self._compete([only], hurry_tail=effort == 1)
        else:
            goal, state = self._compete(EFFORTS[: effort + 1])
        if not self.finalists:
            self._squeeze(goal, state)
        if not self.finalists:
            raise self.failures[-1]
        return min(self.finalists, key=lambda finalist: finalist.cycles)
