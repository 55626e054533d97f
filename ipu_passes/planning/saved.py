"""The files of `--save-plan` and `--plan`.

A plan names the graph that the user gave, so that it outlives changes to the graph passes. Version 1 named only the
optimised graph. Either is followed by label, as far as it still can be.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_dialects.settings import Settings
from ipu_passes.graph.label import given_label
from ipu_passes.graph.precision import precision_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.plan_file import VERSION, read_plan_file
from ipu_passes.planning.pins import Plans
from ipu_target.errors import IpuError
from ipu_target.files import write_text

SOURCE_DIGEST = "ipu.source"
"""The module attribute that carries the digest of the source graph as far as the planner."""


def _digest(ops: Iterable[Operation]) -> str:
    """Of the ops, their labels, wiring and types. Weights and f8 scales may differ, as no plan depends on them."""
    numbers: dict[object, int] = {}
    digest = hashlib.sha256()
    for op in ops:
        operands = [numbers.setdefault(value, len(numbers)) for value in (*op.operands, *op.results)]
        in_f8 = any(getattr(op, name, None) is not None for name in ("lhs_scale", "value_scale"))
        label = given_label(op) if isinstance(op, graph.GraphOp) else None
        digest.update(repr((op.name, label, operands, list(map(str, op.result_types)), in_f8)).encode())
    return digest.hexdigest()[:16]


def _source_digest(module: ModuleOp) -> str:
    noted = module.attributes.get(SOURCE_DIGEST)
    return noted.data if isinstance(noted, StringAttr) else _digest(module.walk())


@dataclass(frozen=True)
class IdentifyPass(Pass):
    """Notes a digest of the graph as it was given, by which a saved plan knows its model."""

    name = "graph-identify"
    stage = "graph"
    contract = linear(1, workspace=256, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.walk(module)
        module.attributes[SOURCE_DIGEST] = StringAttr(_source_digest(module))


def _identity(module: ModuleOp, settings: Settings) -> dict[str, object]:
    return {
        "target": settings.target.name,
        "tiles": settings.tiles,
        "precision": precision_of(module),
        "source": _source_digest(module),
        "graph": _digest(graph.graph_ops(module)),
    }


def save_plans(path: str, module: ModuleOp, settings: Settings) -> None:
    plans = {op.label: op.plan for op in graph.graph_ops(module) if op.plan}
    document = {"format": "ipu-plan", "version": VERSION, **_identity(module, settings), "plans": plans}
    write_text(path, json.dumps(document, indent=1) + "\n")


@dataclass(frozen=True)
class SavedPlans:
    plans: Plans
    is_exact: bool
    """Whether the graph passes made the very graph that the file was saved from."""


def load_plans(path: str, module: ModuleOp, settings: Settings) -> SavedPlans:
    document, ours = read_plan_file(path), _identity(module, settings)
    is_exact = document.get("graph") == ours["graph"]
    ops = {label: op for op in graph.graph_ops(module) for label in (given_label(op), op.label)}
    keys = ["target", "tiles"] if is_exact or document["version"] == 1 else ["target", "tiles", "source", "precision"]
    another = f"{path}: the plan is for another graph, or other sizes; plan again with --save-plan"
    for key in keys:
        if (theirs := document.get(key)) != ours[key]:
            differs = f"{path}: the plan is for {key} {theirs}, not {ours[key]}; plan again with --save-plan"
            raise IpuError(another if key == "source" else differs)
    for label, plan in document["plans"].items():
        is_plan = isinstance(plan, dict) and all(isinstance(value, str) for value in plan.values())
        if not is_plan or (is_exact and label not in ops):
            raise IpuError(f"{path}: '{label}' must be the label of an op, and its plan an object of strings")
    plans: Plans = {ops[label]: plan for label, plan in document["plans"].items() if label in ops}
    if not plans and not is_exact and document["version"] == 1:
        raise IpuError(another)
    return SavedPlans(plans, is_exact)
