"""The plans that the search tries for each op."""

from dataclasses import replace

from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_passes.lowerings.lowering import Plan, Site, lowerings_of, rule
from ipu_passes.manager import PassContext, analysis, linear
from ipu_passes.planning.program import Event
from ipu_passes.planning.stepping import CARRIES, COMMON_KEYS, has_choices, lowering_for, plan_keys


def is_complete(op: Operation, pin: Plan) -> bool:
    return all(key in pin for key in plan_keys(op, pin)) and (bool(pin) or len(lowerings_of(op)) < 2)


@analysis(
    "plan-candidates",
    linear(visits=40, workspace=1 << 16, retained=1 << 16, tile_bytes=2048, keeps=0.1),
    local=True,
    ignores=("label", "plan"),
)
def plan_candidates(op: graph.GraphOp, context: PassContext, site: Site) -> tuple[Plan, ...]:
    """Equal ops, as in identical layers, share one list."""
    pin, plans = site.pin, []
    for name, lowering in lowerings_of(op).items():
        if pin.get("lowering", name) == name and set(pin) <= {*lowering.keys, *COMMON_KEYS}:
            named = {"lowering": name} if name else {}
            plans.append(
                [
                    {**{key: str(value) for key, value in plan.items()}, **named, **pin}
                    for plan in lowering.candidates(op, site)
                ]
            )
            lacking = {key for plan in plans[-1] for key in lowering.keys if key not in plan}
            rule(not lacking, f"a candidate of {type(lowering).__name__} lacks {', '.join(sorted(lacking))}")
    # Each lowering's favourite comes first, where even the narrowest search sees it.
    ordered = [*(some[0] for some in plans if some), *(plan for some in plans for plan in some)]
    context.visit(len(ordered))
    return tuple({tuple(sorted(plan.items())): plan for plan in ordered}.values())


def candidates_for(event: Event, pin: Plan, site: Site, context: PassContext) -> list[Plan]:
    """Raises PlanError if the pin has a key or a value that no plan can have."""
    op = event.op
    keys = set(plan_keys(op, pin))
    if has_choices(op) and not isinstance(op, graph.RepeatOp) and "lowering" not in pin:
        keys.update(key for lowering in lowerings_of(op).values() for key in lowering.keys)
    unknown = sorted(set(pin) - keys - set(COMMON_KEYS))
    rule(
        not unknown, f"{op.name} has no plan key '{''.join(unknown[:1])}'; it has: {', '.join(sorted(keys)) or 'none'}"
    )
    if isinstance(op, graph.RepeatOp):
        projects = any(isinstance(inner, graph.ProjectOp) and inner.residual for inner in op.body.ops)
        carries = ["hubs"] if projects and all(len(graph.shape_of(value)) == 2 for value in op.results) else CARRIES
        return [pin] if "carry" in pin else [{**pin, "carry": carry} for carry in carries]
    if not has_choices(op) or is_complete(op, pin):
        return [pin]
    lowering_for(op, pin)
    plans: list[Plan] = list(context.analysis(plan_candidates, op, replace(site, pinned=tuple(sorted(pin.items())))))
    rule(plans, "no lowering has a candidate with these keys")
    if site.tiles < context.settings.tiles:
        plans = [{"tiles": str(site.tiles), **plan} for plan in plans]
    if event.fusable and "fuse" not in pin:
        unfused = [] if event.in_region else [{**plans[0], "fuse": "no"}]
        plans = [*({**plan, "fuse": "auto"} for plan in plans), *unfused]
    return plans
