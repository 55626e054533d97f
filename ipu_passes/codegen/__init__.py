"""The machine code of a specialised kernel, and its cycles. Internal.

A kernel's code is its own assembly or object if it has one, and is otherwise generated from its outline. The generator
is imported when it is first needed.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

from ipu_device.kernels import Body, Cost, Specialisation, declaration
from ipu_device.kernels.kernel import Extents

if TYPE_CHECKING:
    from ipu_passes.codegen.generator import Bound

PASSES = {
    f"tile-{name}": f"ipu_passes.codegen.passes.wrappers:{name.title().replace('-', '')}Pass"
    for name in ("outline", "split-workers", "select", "order", "pipeline", "allocate", "bundle", "emit")
}


@lru_cache(maxsize=1 << 14)
def _bound(spec: Specialisation, used: Extents) -> "Bound | None":
    from ipu_passes.codegen import generator

    try:
        return generator.bind(spec, used)
    except generator.NoCode:
        return None


@lru_cache(maxsize=1 << 10)
def body_of(spec: Specialisation) -> Body | None:
    """The units that define `spec.symbol`, or None for a kernel that has only numerics."""
    from ipu_passes.codegen import generator

    if (written := declaration(spec).body(spec)) is not None:
        return written
    variants = [bound for used in spec.variants if (bound := _bound(spec, used))]
    return generator.body(spec, variants) if variants and len(variants) == len(spec.variants) else None


def is_generated(spec: Specialisation) -> bool:
    """Whether the generator can make the code of a call."""
    return _bound(spec, spec.variants[0]) is not None


def cycles_of(spec: Specialisation, used: Extents) -> Cost:
    """The cycles from the `call` to the first instruction after it, on a tile whose operands use these extents."""
    bound = _bound(spec, used)
    return Cost(bound.cycles(spec), estimated=False) if bound else declaration(spec).cost(spec, used)
