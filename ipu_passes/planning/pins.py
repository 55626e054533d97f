"""Plans as text: `--pin`, and the pins that `--explain` prints."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_passes.graph.label import given_label
from ipu_passes.lowerings.lowering import Plan
from ipu_passes.options import parse_pin
from ipu_target.errors import IpuError
from ipu_target.options import suggest

Plans = dict[Operation, Plan]


def plan_text(plan: Plan) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(plan.items()))


def pin_text(op: graph.GraphOp, plan: Plan) -> str:
    return f"{op.label}:{plan_text(plan)}"


def _by_label(module: ModuleOp) -> dict[str, graph.GraphOp]:
    ops = [op for op in graph.graph_ops(module) if op.label]
    # Ops that were merged, such as query+key+value, still answer to each of their names.
    merged = {part: op for op in ops if "+" in str(op.label) for part in str(op.label).split("+")}
    return merged | {str(given_label(op)): op for op in ops} | {str(op.label): op for op in ops}


def read_pins(module: ModuleOp, pins: Sequence[str]) -> Plans:
    ops, plans = _by_label(module), {}
    for pin in pins:
        label, plan = parse_pin(pin)
        if set(plan) == {"precision"}:
            continue  # The graph passes have applied it, and the op may since have been merged away.
        if label not in ops:
            raise IpuError(f"--pin '{pin}': no op is labelled '{label}'; {suggest(label, list(ops))}")
        plans[ops[label]] = {**plans.get(ops[label], {}), **plan}
    return plans
