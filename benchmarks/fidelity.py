"""Our cycles for MLP plans that the osmarks/ipu-stack project timed on a C600, beside the card's."""

import json

import ipu
from ipu_target.cost_model import PHASE_CYCLES

UP = "up:grid=4x92x4,result=4x1,orientation=normal,weights=interleaved,reduction=complete"
DOWN = "down:grid=4x24x15,result=15x1,orientation=normal,weights=standard,reduction=complete"
# The change from the control, the card's cycles, and where they are known, its schedules' horizons.
CARD = [
    (None, 175_140, [7_048, 3_779, 31_382, 7_991]),
    ("down:result=5x3", 173_442, [7_048, 3_779, 31_382, 5_941]),
    ("up:result=2x2", 179_274, [7_048, 8_944, 28_065, 7_991]),
    ("up:reduction=batched:1", 188_214, None),
    ("down:reduction=batched:4", 190_800, None),
    ("down:reduction=batched:1", 235_032, None),
]


def compare(change: str | None, card: int, horizons: list[int] | None, **options) -> dict:
    pins = [UP, DOWN, *filter(None, [change])]
    figures = ipu.compile("example:siglip-mlp", replicate_inputs=True, pin=pins, **options).figures
    row = {"change": change or "none", "simulated": figures["cycles"], "card": card}
    if horizons:
        # With the card's schedules in place of ours, what is left is the error of the model.
        row["model_error"] = (figures["compute_cycles"] + sum(PHASE_CYCLES + h for h in horizons)) / card - 1
    return row


def measure(**options) -> dict:
    rows = [compare(*entry, **options) for entry in CARD]
    for row in rows:
        row["ratio_error"] = row["simulated"] / rows[0]["simulated"] / (row["card"] / rows[0]["card"]) - 1
    return {"plans": rows}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
