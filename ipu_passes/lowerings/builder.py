"""Records the steps of a lowering, and prices them as it goes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ipu_device.kernels.kernel import as_params
from ipu_dialects import mid
from ipu_dialects.layout import REPLICA, Layout
from ipu_dialects.moves import Move, Take
from ipu_dialects.moves.factors import is_tangled
from ipu_dialects.source import Source, Stacked, varies
from ipu_passes.cost.calls import KernelCall, call_of, fuse_calls, price_call
from ipu_passes.cost.prices import PHASE_CODE_BYTES, Price, Prices
from ipu_passes.cost.routes import pairs_up, price_move
from ipu_passes.lowerings.homes import open_state, shared_weight
from ipu_passes.lowerings.lowering import PlanError, rule
from ipu_passes.lowerings.spreading import MIN_SHARE_BYTES, at_rest, in_panels, in_rows, unreplicated
from ipu_passes.lowerings.values import Entry, Given, Home, Input, MidNode, State, Tensor, Unplaced, Value
from ipu_target.block import PANEL_COLUMNS
from ipu_target.view import View

T = TypeVar("T")


@dataclass(frozen=True)
class Machine:
    """What a builder needs of the settings."""

    tiles: int
    paired: bool = True
    replicate_inputs: bool = False
    prices: Prices = field(default_factory=Prices)
    count_step: Callable[[], None] = lambda: None


@dataclass
class Builder:
    """A lowering calls `move` to get values where it wants them, and `compute` to run kernels there."""

    machine: Machine
    tiles: int
    """How many tiles the op may use."""
    iterations: int = 0
    """The count of the enclosing loop, or 0."""
    fusable: Collection[Tensor] = ()
    """Tensors whose producer may run inside the kernel that reads them."""
    always_fuse: bool = False
    """Whether it then does even where that is dearer."""
    inputs: dict[Unplaced, Value] = field(default_factory=dict)
    """The inputs that have been given a layout, and the state that this program has used."""
    shared: Collection[Source] = ()
    """The weights that rest in one layout, however their readers want them."""
    homes: dict[State | Source, Home] = field(default_factory=dict)
    nodes: list[MidNode] = field(default_factory=list)
    price: Price = field(default_factory=Price)
    _phases: dict[MidNode, int] = field(default_factory=dict)
    _moved: dict[Any, Tensor] = field(default_factory=dict)

    def add(self, node: MidNode, exchanges: bool = False) -> Tensor:
        """Moves that do not wait for each other are priced as sharing a phase."""
        self.machine.count_step()
        before = max(self._phases.values(), default=0)
        self._phases[node] = exchanges + max((self._phases.get(t.node, 0) for t in node.inputs), default=0)
        if self._phases[node] > before:
            self.price.exchange += self.machine.prices.phase
            self.price.table_bytes += PHASE_CODE_BYTES
        self.nodes.append(node)
        return Tensor(node)

    def check(self, layout: Layout) -> None:
        """Raises PlanError unless the layout is possible here."""
        rule(layout.end <= self.machine.tiles, f"it needs {layout.end} tiles, and there are {self.machine.tiles}")
        for axis, (size, grain) in enumerate(zip(layout.shape, layout.grains, strict=True)):
            parts = layout.parts(axis)
            rule((parts - 1) * grain < size, f"{parts} parts of {size} in multiples of {grain} leave one part empty")

    def aside(self, senders: Layout, receivers: Layout) -> Layout:
        """Slides the senders of a multicast out of their own groups, which saves every tile a local copy.

        Paired senders stay, since a pair cannot receive while it sends. So do those of an op that has only part of
        the chip, whose tiles phase packing must be able to rename.
        """
        groups = receivers.axes(REPLICA)
        paired = self.machine.paired and pairs_up(receivers, senders.nbytes)
        if len(groups) != 1 or groups[0].count < 3 or paired or self.tiles < self.machine.tiles:
            return senders
        shift = 1 if groups[0].stride > 1 else groups[0].count
        return replace(senders, base=senders.base + shift) if senders.end + shift <= self.tiles else senders

    def charge_resident(self, layout: Layout) -> None:
        """Tensors on few tiles are laid side by side, so each takes only its part of the chip."""
        self.price.resident_bytes += layout.nbytes * min(1, 2 * layout.tile_count / self.machine.tiles)

    def store(self, source: Source, layout: Layout) -> Tensor:
        """Has the host write a weight. One that differs between the loop's iterations becomes a stack."""
        stack = replace(layout, zeroed=True, stack=self.iterations if varies(source) else layout.stack)
        stacked = Stacked(source.dtype, stack.logical_shape, source) if varies(source) else source
        self.charge_resident(stack)
        return self.add(MidNode(stacked, (), (stack,)))

    def _parameter(self, source: Source, layout: Layout, memory: str | None, spread: bool = True) -> Tensor:
        layout, iterations = replace(layout, zeroed=True), self.iterations * varies(source)
        rest = replace(layout, memory=memory or layout.memory)
        if spread and layout.parts(REPLICA) > 1 and layout.nbytes * max(iterations, 1) > MIN_SHARE_BYTES:
            rest = self.aside(at_rest(layout, memory or "any"), layout)
        tensor = self.store(source, rest)
        tensor = self.add(MidNode(Entry(), (tensor,), (rest,))) if iterations else tensor
        return tensor if rest.grid == layout.grid else self._move([(tensor, View(layout.shape))], layout)

    def first_layout(self, dtype: str, view: View, wanted: Layout | None) -> tuple[Layout, View]:
        """For a tensor that its first reader wants under `view`: all of that layout but the replicas, and of what."""
        if wanted and view.is_permutation and not wanted.stack:
            return self.aside(unreplicated(wanted, 800), wanted), view
        return in_rows(dtype, view.source, self.tiles), View(view.source)

    def _place_input(self, leaf: Unplaced, dtype: str, view: View, wanted: Layout | None) -> Value:
        if leaf in self.inputs and not self.machine.replicate_inputs:
            return self.inputs[leaf].viewed(view)
        layout, hosted = self.first_layout(dtype, view, wanted)
        if self.machine.replicate_inputs and wanted and view.is_permutation and not wanted.stack:
            layout = wanted
        layout = replace(layout, zeroed=True)
        sent = replace(layout, dtype="u8", memory="any") if leaf.in_bytes else layout
        tensor = self.add(MidNode(Input(leaf.name, hosted), (), (sent,)))
        tensor = self.compute("widen", [tensor], [layout])[0] if leaf.in_bytes else tensor
        self.inputs[leaf] = tensor.value.viewed(hosted.inverse())
        return tensor.value if hosted is view else tensor.value.viewed(view)

    def _on_tiles(self, value: Value, wanted: Layout | None) -> list[tuple[Tensor, View]]:
        pieces, alone = [], wanted if len(value.pieces) == 1 else None
        for leaf, view in value.pieces:
            if isinstance(leaf, State):
                tensor, hosted = open_state(self, leaf, value.dtype, view, alone)
                pieces.append((tensor, View(view.shape) if hosted == view else hosted.inverse().then(view)))
            elif isinstance(leaf, Unplaced):
                pieces += self._place_input(leaf, value.dtype, view, alone).pieces
            elif isinstance(leaf, Tensor):
                pieces.append((leaf, view))
            elif leaf in self.shared:
                pieces += shared_weight(self, leaf, view, alone).pieces
            else:
                pieces.append((self._parameter(leaf, in_rows(leaf.dtype, leaf.shape, self.tiles), None), view))
        return pieces

    def _move(self, pieces: Sequence[tuple[Tensor, View]], layout: Layout, take: Take | None = None) -> Tensor:
        sources = tuple((tensor.layout, view) for tensor, view in pieces)
        move = Move(sources, layout, take)
        if not layout.zeroed and all(source.zeroed for source, _ in sources):
            with_zeros = Move(sources, replace(layout, zeroed=True), take)
            move = move if with_zeros.unfilled_axes else with_zeros
        exchanges = self._charge_move(move)
        return self.add(MidNode(move, tuple(tensor for tensor, _ in pieces), (move.target,)), exchanges)

    def _charge_move(self, move: Move) -> bool:
        """Returns whether the move needs an exchange phase."""
        price = price_move(move, self.machine.paired)
        self.price.compute += self.machine.prices.kernel("copy", price.local)
        self.price.exchange += price.cycles - price.local
        self.price.table_bytes += price.table_bytes + 24 * (price.local > 0)
        self.price.rows += price.rows
        return price.received > 0

    def _untangled(self, pieces: Sequence[tuple[Tensor, View]], value: Value) -> Tensor:
        """Carries a tangled view out into one fixed layout, so that it is intersected once and not for every plan."""
        spread = in_panels if value.shape[-1] >= PANEL_COLUMNS else in_rows
        return self._move(pieces, spread(value.dtype, value.shape, self.tiles))

    def move(self, value: Value, layout: Layout, rest: str | None = None) -> Tensor:
        """The value in `layout`, or in one that promises more. `rest` is the memory class where weights wait."""
        assert value.shape == layout.logical_shape, f"cannot lay {value.shape} out as {layout.logical_shape}"
        self.check(layout)
        if (value, layout) not in self._moved:
            # The host alone converts a weight to f8, so such a copy is not the shared one.
            is_shared = self.shared and value.pieces[0][0] in self.shared and value.dtype == layout.dtype
            if not is_shared and (source := value.source):
                tensor = self._parameter(source, layout, rest)
            else:
                pieces = self._on_tiles(value, layout)
                if any(is_tangled(view) for _, view in pieces):
                    pieces = [(self._untangled(pieces, value), View(value.shape))]
                (tensor, view), *others = pieces
                if others or view.steps or not tensor.layout.serves_as(layout):
                    tensor = self._move(pieces, layout)
            self._moved[value, layout] = tensor
        return self._moved[value, layout]

    def keep(self, value: Value, layout: Layout) -> Tensor:
        """Like `move`, but a small weight rests on every replica, so that it needs no exchange."""
        self.check(layout)
        return self._parameter(source, layout, None, False) if (source := value.source) else self.move(value, layout)

    def take_partials(self, partials: Tensor, layout: Layout, take: Take) -> Tensor:
        """Some of the partial sums of each element, brought to its owner in `layout`."""
        self.check(layout)
        # A later batch waits for the buffer of the one before, so it has a phase of its own.
        self.price.exchange += self.machine.prices.phase * (take.first > 1)
        return self._move([(partials, View(layout.shape))], layout, take)

    def settle(self, value: Value) -> tuple[Tensor, View]:
        """A tensor that the value is a reshaping or transposition of. The value moves only if there is none."""
        (leaf, _), *others = value.pieces
        if isinstance(leaf, State) and leaf in self.homes and not others:
            value = Value(value.dtype, tuple(self._on_tiles(value, None)))
        return value.stored or (self.move(value, in_rows(value.dtype, value.shape, self.tiles)), View(value.shape))

    def _charge_call(self, call: KernelCall) -> None:
        self.price.compute += self.machine.prices.call(call).cycles
        self.price.table_bytes += price_call(call)[1]
        self.price.rows += call.results[0].tile_count

    def _absorb(self, node: MidNode, index: int) -> None:
        """Fuses the producer of an input into the node's kernel, if the two are cheaper as one."""
        call, producer = node.fused, node.inputs[index].node.fused
        if not call or not producer or not (fused := fuse_calls(call, index, producer)):
            return
        together, *apart = (self.machine.prices.call(each).cycles for each in (fused, call, producer))
        if self.always_fuse or together < sum(apart):
            node.fused, node.absorbs = fused, (index, *node.absorbs)
            self.price.compute += together - sum(apart)

    def compute(
        self,
        kernel: str,
        inputs: Sequence[Tensor],
        results: Sequence[Layout],
        params: Mapping[str, object] | None = None,
    ) -> list[Tensor]:
        """Runs a kernel on every tile of the results. The inputs must be on those tiles."""
        call = KernelCall(kernel, as_params(params or {}), tuple(results), tuple(tensor.layout for tensor in inputs))
        node = MidNode(call, tuple(inputs), call.results, fused=call)
        self._charge_call(call)
        for index in reversed(range(len(inputs))):
            if inputs[index] in self.fusable:
                self._absorb(node, index)
        self.add(node)
        return [Tensor(node, number) for number in range(len(results))]

    def take_as_given(self, op: mid.MidOp, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Counts an op that is already in mid. It has no choices, but it takes time and memory."""
        exchanges = False
        for step in op.walk():
            if isinstance(step, mid.MoveOp):
                exchanges |= self._charge_move(step.move)
            elif isinstance(step, mid.ComputeOp):
                self._charge_call(call_of(step))
            elif isinstance(step, mid.ParameterOp):
                self.price.resident_bytes += step.layout.nbytes
        node = MidNode(Given(op), tuple(inputs), tuple(map(mid.layout_of, op.results)))
        self.add(node, exchanges)
        return [Tensor(node, number) for number in range(len(op.results))]

    def cheapest(self, *ways: Callable[["Builder"], T]) -> T:
        """Tries each way of building something on a copy of the builder, and keeps the cheapest."""
        trials, errors = [], []
        for way in ways:
            trial = replace(self, **{name: getattr(self, name).copy() for name in _GROWING}, price=replace(self.price))
            try:
                trials.append((trial, way(trial)))
            except PlanError as error:
                errors.append(error)
        if not trials:
            raise errors[0]
        best, result = min(trials, key=lambda trial: trial[0].price.weight)
        vars(self).update(vars(best))
        return result


_GROWING = ("inputs", "homes", "nodes", "_phases", "_moved")
