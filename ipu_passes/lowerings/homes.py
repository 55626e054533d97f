"""State and shared weights keep one layout, which the first op to use them chooses. Later ones move them from it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ipu_dialects.layout import Layout
from ipu_dialects.source import Source, varies
from ipu_passes.lowerings.values import Entry, Home, Kept, MidNode, State, Tensor, Value
from ipu_target.view import View

if TYPE_CHECKING:
    from ipu_passes.lowerings.builder import Builder


def _entry(b: "Builder", stack: Tensor) -> Tensor:
    return b.add(MidNode(Entry(), (stack,), (replace(stack.layout, stack=0),))) if stack.layout.stack else stack


def open_state(b: "Builder", state: State, dtype: str, view: View, wanted: Layout | None) -> tuple[Tensor, View]:
    """The state as this program finds it, and the view of the whole state that this tensor is."""
    if (home := b.homes.get(state)) is None:
        layout, hosted = b.first_layout(dtype, view, wanted)
        home = b.homes[state] = Home(replace(layout, stack=b.iterations), hosted)
        b.charge_resident(home.layout)
    if state not in b.inputs:
        b.inputs[state] = _entry(b, b.add(MidNode(Kept(state.name), (), (home.layout,)))).value
    return b.inputs[state].tensors[0], home.view


def shared_weight(b: "Builder", source: Source, view: View, wanted: Layout | None) -> Value:
    """A view of a weight that rests in one place."""
    if (home := b.homes.get(source)) is None:
        layout, hosted = b.first_layout(source.dtype, view, wanted)
        laid_out = Value.of(source, source.dtype, source.shape).viewed(hosted).source
        assert laid_out and varies(laid_out) == varies(source)
        stored = b.store(laid_out, layout)
        home = b.homes[source] = Home(stored.layout, hosted, stored)
    assert home.tensor
    value = _entry(b, home.tensor).value
    return value if home.view == view else value.viewed(home.view.inverse()).viewed(view)
