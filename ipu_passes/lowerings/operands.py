"""Brings a value into the replicated layout of a GEMM's operand, converting it before it is replicated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ipu_dialects.layout import REPLICA, Layout
from ipu_dialects.moves.factors import factorise
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import PlanError, rule
from ipu_passes.lowerings.spreading import unreplicated
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.block import row_major

RELAY_BYTES = (1024, 2048, 4096)
"""The pieces in which relays gather an operand before they multicast it."""
TURN_BYTES = (256, 1024)
"""Transposing is slow, so it pays to spread it further."""


def _inner_axis(layout: Layout) -> int:
    return layout.order[-1][0]


def _in_f16(layout: Layout) -> Layout:
    """What an f8 layout is cast from: the same shards, in panels of half the depth."""
    order = tuple((axis, min(unit, 16)) for axis, unit in layout.order)
    return replace(layout.like("f16"), order=order)


def _cast(b: Builder, tensor: Tensor, layout: Layout) -> Tensor:
    return b.compute("pointwise", [tensor], [replace(layout, zeroed=True)], {"expression": "cast.f8($0)"})[0]


def _cast_where_it_is(b: Builder, value: Value, wanted: Layout) -> Value:
    if not (stored := value.stored) or stored[1].steps:
        raise PlanError("the value is a view")
    source = stored[0].layout
    layout = replace(wanted, grid=source.grid, base=source.base, memory="any")
    b.check(layout)
    same_cuts = all(source.bounds(axis) == layout.bounds(axis) for axis in range(layout.rank))
    readable = source.order in (_in_f16(layout).order, row_major(layout.rank)) and _inner_axis(source) == _inner_axis(
        layout
    )
    rule(same_cuts and readable and source.parts(REPLICA) == 1, "its shards are not whole f8 panels")
    return _cast(b, stored[0], layout).value


def _turned(relay: Layout) -> Layout:
    """The relay's shards with their other axis innermost, from which a tile can turn whole words over."""
    inner = _inner_axis(relay)
    other = 2 * relay.rank - 3 - inner
    panels = [digit for digit in relay.order if digit[0] == other and digit[1] > 1]
    return replace(relay, order=(*row_major(relay.rank - 2), *panels, (inner, 1), (other, 1)), zeroed=True)


def _through_relays(b: Builder, value: Value, wanted: Layout, piece_bytes: int, turn: bool) -> Tensor:
    relay = b.aside(unreplicated(wanted, piece_bytes), wanted)
    gathered = relay if value.dtype == wanted.dtype else _in_f16(relay)
    if turn:
        value = b.move(value, _turned(gathered)).value
    tensor = b.move(value, gathered)
    return b.move((tensor if value.dtype == wanted.dtype else _cast(b, tensor, relay)).value, wanted)


def _ways(value: Value, wanted: Layout) -> list[Callable[[Builder], Tensor]]:
    relayed = [partial(_through_relays, value=value, wanted=wanted, piece_bytes=n, turn=False) for n in RELAY_BYTES]
    ways: list[Callable[[Builder], Tensor]] = list(relayed if wanted.parts(REPLICA) > 1 else relayed[:1])
    if value.dtype == "f16" and _needs_turning(value, wanted):
        ways += [partial(_through_relays, value=value, wanted=wanted, piece_bytes=n, turn=True) for n in TURN_BYTES]
    if value.dtype == wanted.dtype:
        return [lambda b: b.move(value, wanted), *ways]
    return [lambda b: bring(b, _cast_where_it_is(b, value, wanted), wanted), *ways]


def _needs_turning(value: Value, wanted: Layout) -> bool:
    leaf, view = value.pieces[0]
    if not isinstance(leaf, Tensor) or not leaf.layout.order:
        return False
    return not any(_inner_axis(leaf.layout) in f.source_axes and _inner_axis(wanted) in f.axes for f in factorise(view))


def bring(b: Builder, value: Value, wanted: Layout, rest: str | None = None, direct: bool = False) -> Tensor:
    """`value` in the layout `wanted`, which may be f8 where the value is f16, by the cheapest of a few ways.

    Relays gather small pieces once so that whole panels are multicast, and they do any cast or transposition.
    With `direct`, there are relays only for a cast.
    """
    b.check(wanted)
    if value.source or (direct and value.dtype == wanted.dtype):
        return b.move(value, wanted, rest)
    return b.cheapest(*_ways(value, wanted))
