"""What `--pin` means to the graph passes: an op that it names keeps its identity, and may have a precision."""

from ipu_dialects.base import error_at
from ipu_dialects.graph import GraphOp
from ipu_dialects.settings import Settings

PRECISIONS = ("f32", "f16", "f8")


def pinned_labels(settings: Settings) -> set[str]:
    """Labels and values may both hold colons, so the label ends at the last one before the first key."""
    return {_split(pin)[0] for pin in settings.pin}


def _split(pin: str) -> tuple[str, list[str]]:
    label = pin.partition("=")[0].rpartition(":")[0]
    return label, pin[len(label) + 1 :].split(",")


def precision_pins(settings: Settings) -> dict[str, str]:
    items = [(label, item.partition("=")) for label, items in map(_split, settings.pin) for item in items]
    return {label: value.strip() for label, (key, _, value) in items if key.strip() == "precision"}


def pinned_precision(op: GraphOp) -> str | None:
    precision = (op.plan or {}).get("precision")
    if precision not in (None, *PRECISIONS):
        raise error_at(op, f"precision must be one of {', '.join(PRECISIONS)}, got '{precision}'")
    return precision
