"""The back end as plain functions, for a planner that compares programs. Neither changes the module."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import low
from ipu_passes.manager import PassContext
from ipu_passes.memory.placement import Placement, place
from ipu_passes.target.fitting import fit
from ipu_passes.target.prediction import Prediction, predict_block


@dataclass(frozen=True)
class Evaluation(Prediction):
    max_tile_bytes: int


def place_only(module: ModuleOp, context: PassContext) -> Placement:
    """Places a low program around an estimate of its code. Raises OutOfMemoryError if it does not fit."""
    return place(low.main_function(module), context)


def predict(module: ModuleOp, context: PassContext) -> Evaluation:
    """What low-to-target would make of a low program. Raises OutOfMemoryError if it does not fit."""
    placement = place_only(module, context)
    fitted = fit(low.main_function(module), placement.demands, placement.addresses, context)
    return Evaluation(**vars(predict_block(fitted.body, context.settings)), max_tile_bytes=fitted.max_tile_bytes)
