"""Plans as text: `--pin`, and the files of `--save-plan` and `--plan`."""

import hashlib
import json
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_dialects.settings import Settings
from ipu_passes.lowerings.lowering import Plan
from ipu_passes.options import parse_pin
from ipu_target.errors import IpuError
from ipu_target.files import read_text, write_text
from ipu_target.options import suggest

VERSION = 1
MAX_BYTES = 1 << 26
Plans = dict[Operation, Plan]


def plan_text(plan: Plan) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(plan.items()))


def pin_text(op: graph.GraphOp, plan: Plan) -> str:
    return f"{op.label}:{plan_text(plan)}"


def _by_label(module: ModuleOp) -> dict[str, graph.GraphOp]:
    ops = [op for op in graph.graph_ops(module) if op.label]
    # Ops that were merged, such as query+key+value, still answer to each of their names.
    merged = {part: op for op in ops if "+" in str(op.label) for part in str(op.label).split("+")}
    return merged | {str(op.label): op for op in ops}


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


def _identity(module: ModuleOp, settings: Settings) -> dict[str, object]:
    """What a plan is for. Weights and f8 scales may differ, as no plan depends on their values."""
    numbers: dict[object, int] = {}
    digest = hashlib.sha256()
    for op in graph.graph_ops(module):
        operands = [numbers.setdefault(value, len(numbers)) for value in (*op.operands, *op.results)]
        in_f8 = any(getattr(op, name, None) is not None for name in ("lhs_scale", "value_scale"))
        digest.update(repr((op.name, op.label, operands, list(map(str, op.result_types)), in_f8)).encode())
    return {"target": settings.target.name, "tiles": settings.tiles, "graph": digest.hexdigest()[:16]}


def save_plans(path: str, module: ModuleOp, settings: Settings) -> None:
    plans = {op.label: op.plan for op in graph.graph_ops(module) if op.plan}
    document = {"format": "ipu-plan", "version": VERSION, **_identity(module, settings), "plans": plans}
    write_text(path, json.dumps(document, indent=1) + "\n")


def load_plans(path: str, module: ModuleOp, settings: Settings) -> Plans:
    try:
        document = json.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise IpuError(f"{path}: not a plan file: {error}; --save-plan writes one") from None
    if not isinstance(document, dict) or document.get("format") != "ipu-plan":
        raise IpuError(f"{path}: not a plan file; --save-plan writes one")
    if (version := document.get("version")) != VERSION:
        raise IpuError(f"{path}: the plan has format version {version!r}, and this release reads version {VERSION}")
    for key, ours in _identity(module, settings).items():
        if (theirs := document.get(key)) != ours:
            what = "another graph, or other sizes or precisions" if key == "graph" else f"{key} {theirs}, not {ours}"
            raise IpuError(f"{path}: the plan is for {what}; plan again with --save-plan")
    ops, plans = _by_label(module), document.get("plans")
    if not isinstance(plans, dict):
        raise IpuError(f"{path}: 'plans' must map labels to plans")
    for label, plan in plans.items():
        if label not in ops or not isinstance(plan, dict) or not all(isinstance(value, str) for value in plan.values()):
            raise IpuError(f"{path}: '{label}' must be the label of an op, and its plan an object of strings")
    return {ops[label]: plan for label, plan in plans.items()}
