"""A beam search over the events of a program. It prices what each candidate builds, by formula."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.base import Diagnostic, error_at
from ipu_dialects.moves.factors import has_large_windows
from ipu_dialects.source import varies
from ipu_passes.lowerings.lowering import Plan, PlanError, Site, lowerings_of, plan_counts
from ipu_passes.manager import PassContext, linear
from ipu_passes.planning.candidates import candidates_for
from ipu_passes.planning.pins import Plans
from ipu_passes.planning.program import Event, Program
from ipu_passes.planning.stepping import Frontier, has_choices, peak_bytes, refusal, step
from ipu_target.host_memory import HostMemoryError
from ipu_target.numbers import itemsize

FIXED_BYTES = 36_000
"""Host code, runtime, stacks and kernel bodies on a tile, and what rounding them to elements loses."""
TABLE_BYTES_PER_OP = 600
SHORT_PROGRAM = 32
TAIL_SHARE = 0.02
"""The last events of a long program are its tail if together they do less than this share of its work."""
ELEMENT_FLOPS = 128
"""Storing an element of a result takes about as long as this many operations of a product."""
OVERFLOW_CYCLES = 1e4
"""For each byte too many. The placer has the last word, so a plan that seems not to fit is only ranked last."""
PRICING = linear(visits=0, rows=1, row_bytes=4096, name="price-candidates")


@dataclass(frozen=True)
class Breadth:
    """`beam` states survive each event. The best `deep` try all candidates, and the others the first `shallow`."""

    grids: int
    beam: int
    deep: int
    shallow: int


NARROW = Breadth(grids=2, beam=3, deep=1, shallow=3)
"""For the lowest effort, and for the tail of a long program."""


@dataclass(frozen=True)
class Goal:
    breadth: Breadth
    capacity: int
    """The bytes of a tile that plans should stay within."""
    thrift: float
    """The cycles that a byte which stays on a tile for ever is worth."""
    share_chip: bool = False
    """Whether ops that do not depend on each other get a part of the chip each, for phase packing."""
    hurry_tail: bool = False
    """Whether the tail gets only a narrow search."""


@dataclass(frozen=True)
class State:
    """A plan for the events so far. `lasting` counts the bytes of weights, code and tables."""

    frontier: Frontier = field(default_factory=Frontier)
    cycles: float = 0
    exchange: float = 0
    lasting: float = 0
    peak: int = 0
    rows: int = 0
    plan: Plan = field(default_factory=dict)
    parent: "State | None" = None

    @property
    def tile_bytes(self) -> int:
        return int(FIXED_BYTES + self.lasting + self.peak)

    def path(self) -> list["State"]:
        """The state after each event."""
        states, state = [], self
        while state.parent:
            states.append(state)
            state = state.parent
        return states[::-1]

    @property
    def signature(self) -> Hashable:
        frontier = self.frontier
        values = tuple(value.signature for value in (*frontier.values.values(), *frontier.inputs.values()))
        return values, tuple(home.layout for home in frontier.homes.values())

    @property
    def orientation(self) -> Hashable:
        """Which values are transposed in memory. Turning one back is dear, and may come several events later."""
        pieces = (piece for value in self.frontier.values.values() for piece in value.pieces[:1])
        return tuple(any(step.kind == "transpose" for step in view.steps) for _, view in pieces)


def _weight_key(program: Program, value: SSAValue) -> Hashable:
    return leaf if (leaf := program.resident[value].pieces[0][0]) in program.shared else value


def weight_bytes(program: Program) -> list[float]:
    """For each event, the least that the weights and state which it is the first to use take up on the whole chip."""
    sizes, seen = [], set()
    for event in program.events:
        op, total = event.op, 0
        if isinstance(op, graph.StateAccess) and op.tensor_name not in seen:
            seen.add(op.tensor_name)
            total = graph.size_of(op.value) * itemsize(graph.dtype_of(op.value)) * max(event.iterations, 1)
        for operand in () if isinstance(op, graph.RepeatOp) else op.operands:
            if (
                (value := program.resident.get(operand))
                and value.splat is None
                and (key := _weight_key(program, operand)) not in seen
            ):
                seen.add(key)
                size = 1 if getattr(op, "lhs_scale", None) is not None else itemsize(value.dtype)
                elements = sum(min(math.prod(view.source), math.prod(view.shape)) for _, view in value.pieces)
                in_loop = (source := value.source) and varies(source)
                total += size * elements * (event.iterations if in_loop else 1)
        sizes.append(total)
    return sizes


def chip_shares(program: Program) -> dict[Operation, int]:
    """For each product, how many lie as deep in the graph as it does. None of those can depend on another."""
    depths: dict[SSAValue, int] = {}
    levels: dict[Operation, tuple[object, int]] = {}
    for op in (event.op for event in program.events):
        depth = max((depths.get(value, 0) for value in op.operands), default=0) + isinstance(op, graph.ProductOp)
        depths.update(dict.fromkeys(op.results, depth + len(program.events) * isinstance(op, graph.RepeatOp)))
        if isinstance(op, graph.ProductOp):
            levels[op] = (op.parent, depth)
    counts = Counter(levels.values())
    shares = {op: counts[level] for op, level in levels.items() if counts[level] > 1}
    # A few such products among many others could not repay a second search.
    return shares if 4 * len(shares) > len(levels) else {}


def tail_of(program: Program) -> set[Operation]:
    """The last ops, after every loop, whose plans can make little difference to the whole."""
    work = [
        max(event.iterations, 1) * (op.flops + ELEMENT_FLOPS * sum(map(graph.size_of, op.results)))
        if has_choices(op := event.op) and isinstance(op, graph.GraphOp) and not isinstance(op, graph.RepeatOp)
        else 0
        for event in program.events
    ]
    tail, left = set[Operation](), TAIL_SHARE * sum(work)
    for event, amount in zip(reversed(program.events), reversed(work), strict=True):
        if (left := left - amount) < 0 or event.iterations or isinstance(event.op, graph.ProgramOp):
            break
        tail.add(event.op)
    return tail


@dataclass
class Search:
    program: Program
    pins: Plans
    goal: Goal
    context: PassContext
    fallbacks: Plans = field(default_factory=dict)
    """For an op whose pin may be given up, the pin that then takes its place in `pins`."""

    def __post_init__(self) -> None:
        self.given_up: list[str] = []
        """Why each such pin could not be followed."""
        tables = [TABLE_BYTES_PER_OP * bool(lowerings_of(event.op)) for event in self.program.events]
        lasting = np.divide(weight_bytes(self.program), self.program.machine.tiles) + tables
        self.to_come: list[float] = [*np.cumsum(lasting[::-1])[::-1].tolist(), 0.0]
        """The lasting bytes of each event and all after it."""
        self.shares = chip_shares(self.program) if self.goal.share_chip else {}
        self.tail = tail_of(self.program) if self.goal.hurry_tail else set[Operation]()

    def _breadth(self, event: Event) -> Breadth:
        return NARROW if event.op in self.tail else self.goal.breadth

    def _site(self, event: Event, pin: Plan) -> Site:
        op, machine, goal = event.op, self.program.machine, self.goal
        tiles = max(1, machine.tiles // self.shares.get(op, 1))
        return Site(
            tiles=min(plan_counts(pin, "tiles", 1)[0], machine.tiles) if "tiles" in pin else tiles,
            free=tuple(machine.replicate_inputs and _is_input(value) for value in op.operands),
            resident=tuple(value in self.program.resident for value in op.operands),
            breadth=self._breadth(event).grids,
            room=max(4096, int(0.85 * (goal.capacity - FIXED_BYTES - self.to_come[0]))),
            thrift=goal.thrift,
            paired=machine.paired,
            attention=self.context.settings.attention,
            prices=machine.prices,
        )

    def candidates(self, event: Event) -> list[Plan]:
        pin = self.pins.get(event.op, {})
        try:
            return candidates_for(event, pin, self._site(event, pin), self.context)
        except PlanError as error:
            raise error_at(event.op, refusal(event.op, pin, error)) from None

    def after(self, state: State, event: Event, plan: Plan) -> State:
        frontier, b, _ = step(self.program, event, plan, state.frontier)
        price, times = b.price, max(event.iterations, 1)
        return State(
            frontier,
            state.cycles + times * price.cycles,
            state.exchange + times * price.exchange,
            state.lasting + price.resident_bytes + price.table_bytes,
            max(state.peak, peak_bytes(state.frontier, b, frontier)),
            state.rows + price.rows,
            plan,
            state,
        )

    def score(self, state: State, done: int) -> float:
        overflow = max(0.0, state.tile_bytes + self.to_come[done] - self.goal.capacity)
        return state.cycles + self.goal.thrift * state.lasting + OVERFLOW_CYCLES * overflow

    def _successors(self, beam: list[State], event: Event) -> Iterator[State]:
        plans, breadth, failures = self.candidates(event), self._breadth(event), []
        if has_choices(event.op) and _reads_large_windows(beam[0], event):
            beam = beam[:2]  # Each layout of a windowed operand takes long to price.
        tries = [
            (state, plan)
            for rank, state in enumerate(beam)
            for plan in plans[: None if rank < breadth.deep else breadth.shallow]
        ]
        contracts = [lowering.contract for lowering in lowerings_of(event.op).values()]
        self.context.admit(next(filter(None, contracts), PRICING), rows=len(tries))
        for state, plan in tries:
            try:
                yield self.after(state, event, plan)
            except PlanError as error:
                # That the host cannot hold a plan says more than that another plan does not apply.
                place = 0 if isinstance(error.__cause__, HostMemoryError) else len(failures)
                failures.insert(place, refusal(event.op, plan, error))
        if len(failures) == len(tries):
            raise error_at(event.op, failures[0])

    def _prune(self, states: list[State], done: int) -> list[State]:
        """Of the states that leave the same layouts, those on the Pareto front come before the rest."""
        states.sort(key=lambda state: self.score(state, done))
        fronts: dict[Hashable, list[State]] = {}
        seen, front, rest = set(), [], []
        for state in states:
            signature = state.signature
            # The same exchanges would schedule the same, so only the best of such states is worth keeping.
            if (signature, state.exchange) not in seen:
                seen.add((signature, state.exchange))
                better = fronts.setdefault(signature, [])
                dominated = any(
                    other.peak <= state.peak * 1.1 and other.lasting <= state.lasting * 1.02 for other in better
                )
                (rest if dominated or len(better) > 2 else front).append(state)
                better += [] if dominated else [state]
        # A long program has one finalist at most, so it needs no near misses, and it shares the beam among more events.
        events = len(self.program.events)
        room = max(3, self._breadth(self.program.events[done - 1]).beam * 200 // max(events, 200))
        kept = (front + rest)[:room] if events <= SHORT_PROGRAM else _of_each_orientation(front, room)
        leanest = min(states, key=lambda state: state.tile_bytes)
        return kept if any(state is leanest for state in kept) or len(kept) < 2 else [*kept[:-1], leanest]

    def run(self) -> list[State]:
        """Complete plans, the best first."""
        beam = [State()]
        for done, event in enumerate(self.context.progress(self.program.events, "planning"), 1):
            try:
                states = list(self._successors(beam, event))
            except Diagnostic as error:
                if event.op not in self.fallbacks:
                    raise
                self.pins[event.op] = self.fallbacks[event.op]
                self.given_up.append(error.message)
                states = list(self._successors(beam, event))
            beam = self._prune(states, done)
        score = partial(self.score, done=len(self.program.events))
        return sorted([*beam, *self._with_other_carries(min(beam, key=score))], key=score)

    def _with_other_carries(self, best: State) -> Iterator[State]:
        """A loop pays to bring its carried values back only at its end, when the beam may have dropped the rivals."""
        events, path = self.program.events, best.path()
        for first in (index for index, event in enumerate(events) if isinstance(event.op, graph.RepeatOp)):
            for carry in (plan for plan in self.candidates(events[first]) if plan != path[first].plan):
                state = path[first].parent or State()
                with suppress(PlanError):
                    for event, plan in zip(events[first:], [carry, *(s.plan for s in path[first + 1 :])], strict=True):
                        state = self.after(state, event, plan)
                    yield from [state] * (state.cycles < best.cycles)


def _of_each_orientation(states: list[State], room: int) -> list[State]:
    """The best states, with the orientations taking turns. The best of each come first, as they try every plan."""
    ranks, seen = [], Counter[Hashable]()
    for state in states:
        ranks.append(seen[key := state.orientation])
        seen[key] += 1
    return [states[index] for index in sorted(range(len(states)), key=ranks.__getitem__)[:room]]


def _reads_large_windows(state: State, event: Event) -> bool:
    values = filter(None, map(state.frontier.values.get, event.op.operands))
    return any(has_large_windows(view) for value in values for _, view in value.pieces)


def _is_input(value: SSAValue) -> bool:
    while isinstance(value.owner, graph.ReshapeOp | graph.TransposeOp):
        value = value.owner.input
    return isinstance(value.owner, graph.InputOp)
