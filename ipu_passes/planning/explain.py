"""Says, for every op, what was chosen and why the runners-up were not."""

from collections.abc import Iterator

from ipu_dialects import graph
from ipu_passes.lowerings.lowering import PlanError
from ipu_passes.planning.finalists import Finalist
from ipu_passes.planning.pins import pin_text, plan_text
from ipu_passes.planning.program import Event
from ipu_passes.planning.search import Search, State
from ipu_passes.planning.stepping import has_choices

RUNNERS_UP = 3


def _why_not(search: Search, done: int, chosen: State, rival: State, built: dict[str, int], cycles: int) -> str:
    if (real := built.get(plan_text(rival.plan))) is not None:
        return f"the whole program takes {real - cycles:,} more cycles with real addresses and schedules"
    if rival.cycles > chosen.cycles:
        return f"about {rival.cycles - chosen.cycles:,.0f} more cycles"
    gain = (
        f"about {chosen.cycles - rival.cycles:,.0f} fewer cycles here, but"
        if rival.cycles < chosen.cycles
        else "as fast, but"
    )
    if search.score(rival, done) > search.score(chosen, done):
        return f"{gain} {rival.tile_bytes - chosen.tile_bytes:,} more bytes on a tile"
    return f"{gain} no better once the ops that read its layout are counted"


def _rivals(
    search: Search, event: Event, done: int, chosen: State, built: dict[str, int], cycles: int
) -> Iterator[str]:
    """The runners-up, and then the best plan of each other lowering that is not among them."""
    assert chosen.parent
    priced, refused = [], []
    for plan in search.candidates(event):
        try:
            priced += [search.after(chosen.parent, event, plan)] if plan != chosen.plan else []
        except PlanError as error:
            refused.append((plan, str(error)))
    priced.sort(key=lambda state: (plan_text(state.plan) not in built, search.score(state, done)))
    rivals = [(s.plan, _why_not(search, done, chosen, s, built, cycles)) for s in priced] + refused
    seen = {chosen.plan.get("lowering")}
    for rank, (plan, reason) in enumerate(rivals):
        if rank < RUNNERS_UP or plan.get("lowering") not in seen:
            yield f"  not {plan_text(plan)}: {reason}"
        seen.add(plan.get("lowering"))
    if not rivals:
        yield "  no other candidate"


def explanation(ops: list[graph.GraphOp], search: Search, state: State, finalists: list[Finalist]) -> Iterator[str]:
    path, cycles = state.path(), min((finalist.cycles for finalist in finalists), default=0)
    places = {event.op: index for index, event in enumerate(search.program.events)}
    others = [(finalist.state.path(), finalist.cycles) for finalist in sorted(finalists, key=lambda f: -f.cycles)]
    yield f"plan: about {state.cycles:,.0f} simulated cycles by formula; {len(finalists)} finalists were built"
    for op in ops:
        title = f"{op.label or getattr(op, 'tensor_name', op.name)} ({op.name})"
        if (index := places.get(op)) is None:
            yield f"{title}: no choices; the host lays it out as its readers need"
        elif not has_choices(op):
            yield f"{title}: no choices; its layout follows from the ops beside it"
        else:
            chosen = path[index]
            assert chosen.parent
            yield f"{title}: about {chosen.cycles - chosen.parent.cycles:,.0f} cycles"
            yield f"  --pin '{pin_text(op, chosen.plan)}'" if chosen.plan else "  its one plan has no keys"
            built = {plan_text(states[index].plan): real for states, real in others}
            yield from _rivals(search, search.program.events[index], index + 1, chosen, built, cycles)
