"""Which values share a buffer: aliases, in-place results and the values that a loop carries."""

from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import mid
from ipu_dialects.base import error_at
from ipu_dialects.layout import Layout
from ipu_passes.manager import PassContext, analysis, linear
from ipu_passes.mid.schedule import WorkItem, schedule


@dataclass(frozen=True)
class Slot:
    """A future buffer. `role` is input, constant, state, output or temporary. Its first value gives it its type."""

    role: str
    values: tuple[SSAValue, ...]
    stack: int | None = None
    """The slot that this one is the current iteration's entry of."""


@dataclass(frozen=True)
class BufferPlan:
    slots: tuple[Slot, ...]
    slot_of: dict[SSAValue, int]
    elided: tuple[SSAValue, ...]
    """The values that exist only inside a fused kernel."""


@dataclass(frozen=True)
class SlotLayouts:
    """The layout of each slot, which includes its memory class."""

    layouts: tuple[Layout, ...]


@dataclass
class _Planner:
    last_read: dict[SSAValue, int]
    slots: list[Slot] = field(default_factory=list)
    slot_of: dict[SSAValue, int] = field(default_factory=dict)
    busy_until: list[int] = field(default_factory=list)
    batches: dict[SSAValue, int] = field(default_factory=dict)
    states: dict[str, int] = field(default_factory=dict)

    def give(
        self, value: SSAValue, index: int | None = None, role: str = "temporary", stack: int | None = None
    ) -> None:
        if index is None:
            index = len(self.slots)
            self.slots.append(Slot(role, (), stack))
            self.busy_until.append(-1)
        self.slots[index] = replace(self.slots[index], values=(*self.slots[index].values, value))
        self.slot_of[value] = index
        self.busy_until[index] = max(self.busy_until[index], self.last_read.get(value, -1))

    def can_take(self, index: int, value: SSAValue, position: int) -> bool:
        """Whether a slot that nothing reads after `position` can hold `value`."""
        slot, new = self.slots[index], mid.layout_of(value)
        old = mid.layout_of(slot.values[0])
        if slot.role != "temporary" or slot.stack is not None or self.busy_until[index] > position:
            return False
        same_tiles = np.array_equal(np.sort(old.tiles), np.sort(new.tiles))
        return same_tiles and old.nbytes >= new.nbytes and new.memory in ("any", old.memory)

    def carried_slot(self, value: SSAValue, position: int) -> int | None:
        """A value that only goes round the loop can be made where the loop carries it, once that is free."""
        user, yielded = value.get_user_of_unique_use(), value
        if isinstance(user, mid.MoveOp) and user.move.is_alias:
            user, yielded = user.result.get_user_of_unique_use(), user.result
        if isinstance(user, mid.YieldOp) and isinstance(loop := user.parent_op(), mid.RepeatOp):
            index = self.slot_of[loop.body.block.args[list(user.operands).index(yielded)]]
            return index if self.can_take(index, value, position - 1) else None
        return None

    def state_slot(self, item: WorkItem, number: int, position: int) -> int | None:
        """A kernel can make the next value of a state where the state is kept, once the old one is not needed."""
        result = item.root.results[number]
        assigns = [use.operation for use in result.uses if isinstance(use.operation, mid.AssignOp)]
        if not item.call or len(assigns) != 1 or (index := self.slot_of.get(assigns[0].state)) is None:
            return None
        count, pairs = len(item.root.results), item.call.declaration.rules(item.call.largest).in_place
        readers = [count + operand for operand, value in enumerate(item.inputs) if self.slot_of[value] == index]
        is_free = self.busy_until[index] <= position and all((number, reader) in pairs for reader in readers)
        return index if is_free and result.type == assigns[0].state.type else None

    def add_state(self, op: mid.StateOp) -> None:
        self.give(op.result, self.states.get(op.label.data), "state")
        first = self.slots[self.states.setdefault(op.label.data, self.slot_of[op.result])].values[0]
        if first.type != op.result.type:
            raise error_at(op, f"the state '{op.label.data}' has another layout here than where it is first used")

    def in_place_slot(self, item: WorkItem, number: int, position: int) -> int | None:
        assert item.call
        count, pairs = len(item.root.results), item.call.declaration.rules(item.call.largest).in_place
        allowed = [operand - count for result, operand in pairs if result == number]
        for index in (self.slot_of[item.inputs[operand]] for operand in allowed):
            readers = [operand for operand, value in enumerate(item.inputs) if self.slot_of[value] == index]
            if set(readers) <= set(allowed) and self.can_take(index, item.root.results[number], position):
                return index
        return None

    def reused_slot(self, item: WorkItem, number: int, position: int) -> int | None:
        """The slot in which a result saves the most, if it needs none of its own."""
        choices = (
            self.state_slot(item, number, position),
            self.carried_slot(item.root.results[number], position),
            self.in_place_slot(item, number, position) if item.call else None,
        )
        return next((index for index in choices if index is not None), None)

    def enter(self, loop: mid.RepeatOp, position: int) -> None:
        carried, invariant, stacked = loop.bindings
        for argument, value in carried:
            index = self.slot_of[value]
            alone = sum(self.slot_of[operand] == index for operand in loop.operands) == 1
            self.give(argument, index if alone and self.can_take(index, argument, position) else None)
        for argument, value in invariant:
            self.give(argument, self.slot_of[value])
        for argument, value in stacked:
            self.give(argument, role=self.slots[self.slot_of[value]].role, stack=self.slot_of[value])

    def add(self, item: WorkItem, position: int) -> None:
        match op := item.root:
            case mid.InputOp() | mid.ParameterOp():
                self.give(op.result, role="input" if isinstance(op, mid.InputOp) else "constant")
            case mid.StateOp():
                self.add_state(op)
            case UnrealizedConversionCastOp():
                for result in op.results:
                    if isinstance(result.type, mid.TensorType):
                        self.give(result, role="constant")  # The buffer is another's, so nothing may overwrite it.
            case mid.RepeatOp():
                self.enter(op, position)
            case mid.YieldOp() if isinstance(loop := op.parent_op(), mid.RepeatOp):
                for result, argument in zip(loop.results, loop.body.block.args, strict=False):
                    self.give(result, self.slot_of[argument])
            case mid.OutputOp() if (slot := self.slots[self.slot_of[op.input]]).role == "temporary":
                self.slots[self.slot_of[op.input]] = replace(slot, role="output")
            case mid.MoveOp() if op.move.is_alias:
                self.give(op.result, self.slot_of[op.operands[0]])
            case mid.MoveOp() if op.take and op.layout.stack:
                # Batches of partials take turns in one slot, which is what batching is for.
                index = self.batches.get(op.operands[0])
                self.give(
                    op.result, index if index is not None and self.can_take(index, op.result, position - 1) else None
                )
                self.batches[op.operands[0]] = self.slot_of[op.result]
            case _:
                for number, result in enumerate(op.results):
                    self.give(result, self.reused_slot(item, number, position))


def _last_reads(items: tuple[WorkItem, ...]) -> dict[SSAValue, int]:
    last: dict[SSAValue, int] = {}
    for position, item in enumerate(items):
        loop: Operation | None = item.root.parent_op()
        # Every iteration reads what comes into a loop unchanged, and the host reads outputs at the very end.
        held = loop.body.block.args[len(loop.results) :] if isinstance(loop, mid.RepeatOp) else ()
        held = [value for value in held if not mid.is_state(value)] if isinstance(item.root, mid.YieldOp) else ()
        for value in (*item.inputs[isinstance(item.root, mid.AssignOp) :], *held):
            to_the_end = isinstance(item.root, mid.OutputOp | UnrealizedConversionCastOp)
            last[value] = max(last.get(value, 0), len(items) if to_the_end else position)
    return last


@analysis("buffer-plan", linear(visits=1, analyses=0.01, workspace=512, retained=384, tile_bytes=6, keeps=0.5))
def buffer_plan(module: ModuleOp, context: PassContext) -> BufferPlan:
    items = context.analysis(schedule, module).items
    planner = _Planner(_last_reads(items))
    context.visit(len(items))
    for position, item in enumerate(items):
        planner.add(item, position)
    elided = tuple(result for item in items for op in item.fused for result in op.results)
    return BufferPlan(tuple(planner.slots), planner.slot_of, elided)


@analysis("slot-layouts", linear(visits=1, analyses=0.01, workspace=256, retained=256))
def slot_layouts(module: ModuleOp, context: PassContext) -> SlotLayouts:
    slots = context.analysis(buffer_plan, module).slots
    context.visit(len(slots))
    return SlotLayouts(tuple(mid.layout_of(slot.values[0]) for slot in slots))
