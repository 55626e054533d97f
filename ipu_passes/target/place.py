"""The pass that gives buffers their addresses."""

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64

from ipu_dialects import low
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.memory.placement import place


@dataclass(frozen=True)
class PlacePass(Pass):
    """Gives every buffer an address, leaving room for an estimate of the code and tables.

    Buffers share memory when their lifetimes or their tiles do not meet. Kernels' rules on alignment, over-read,
    interleaving and memory elements are kept, and the two sides of an exchange get different elements if they can.
    """

    name = "low-place"
    stage = "low"
    contract = linear(4, analyses=1, tile_bytes=32, keeps=0.05)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        placement = place(low.main_function(module), context)
        for buffer, address in zip(placement.demands.buffers, placement.addresses, strict=True):
            buffer.address = IntegerAttr(address, i64)
