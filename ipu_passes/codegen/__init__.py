"""The machine code of a specialised kernel, and its cycles. Internal."""

from ipu_device.kernels import Body, Cost, Specialisation, declaration
from ipu_device.kernels.kernel import Extents


def body_of(spec: Specialisation) -> Body | None:
    """The units that define `spec.symbol`, or None for a kernel that has only numerics."""
    return declaration(spec).body(spec)


def cycles_of(spec: Specialisation, used: Extents) -> Cost:
    """The cycles from the `call` to the first instruction after it, on a tile whose operands use these extents."""
    return declaration(spec).cost(spec, used)
