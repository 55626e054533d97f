"""What `--pin` means to the graph passes: an op that it names keeps its identity, and may have a precision."""

from collections.abc import Sequence

from ipu_dialects.base import error_at
from ipu_dialects.graph import GraphOp
from ipu_dialects.settings import Settings, stored_settings
from ipu_passes.graph.label import given_label
from ipu_passes.options import parse_pin
from ipu_target.errors import IpuError
from ipu_target.options import suggest

PRECISIONS = ("f32", "f16", "f8")


def apply_precision_pins(ops: Sequence[GraphOp], settings: Settings) -> None:
    """Writes each pinned precision into the plan of its op."""
    labelled = {label: op for op in ops for label in (given_label(op), op.label) if label}
    for pin in settings.pin:
        label, plan = parse_pin(pin)
        if "precision" not in plan:
            continue
        if (op := labelled.get(label)) is None:
            raise IpuError(f"--pin '{pin}': no op is labelled '{label}'; {suggest(label, list(labelled))}")
        op.plan = (op.plan or {}) | {"precision": plan["precision"]}


def pinned_precision(op: GraphOp) -> str | None:
    precision = (op.plan or {}).get("precision")
    if precision not in (None, *PRECISIONS):
        raise error_at(op, f"precision must be one of {', '.join(PRECISIONS)}, got '{precision}'")
    return precision


def computed_in(op: GraphOp) -> str:
    """The float type that `op` is asked to have, by a pin, by the module's precision, or as written."""
    asked = pinned_precision(op) or stored_settings(op).get("precision", op.dtype)
    return "f32" if asked == "f32" else "f16"
