"""Sends a batch of images that would overfill the chip through one loop, a part of the batch in each turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import GraphOp, dtype_of, shape_of
from ipu_passes.cleanup import erase_dead
from ipu_passes.graph.rules import Emitter
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.planning.finalists import capacity_of
from ipu_passes.planning.search import FIXED_BYTES
from ipu_target.numbers import ceil_div, itemsize

OVERHEAD = 2.5
"""What halos, replicas, partial sums and exchange rows make of the bytes of the tensors that are live together."""
ROLLING = linear(3, name="take-turns")


def _bytes(value: SSAValue) -> int:
    return graph.size_of(value) * itemsize(dtype_of(value))


def _keeps_images_apart(op: Operation, batched: set[SSAValue]) -> bool:
    """Whether each entry of the result's first axis comes from that same entry of the `batched` operands alone."""
    if not isinstance(op, GraphOp) or len(op.results) != 1:
        return False
    ours, others = ([shape_of(value) for value in op.operands if (value in batched) == side] for side in (True, False))
    rank, only_first = len(op.shape), op.operands[0] in batched and len(ours) == 1
    if any(shape[:1] != op.shape[:1] for shape in ours):
        return False
    aligned = all(len(shape) == rank for shape in ours) and all(len(s) < rank or s[0] == 1 for s in others)
    match op:
        case graph.PointwiseOp() | graph.BroadcastOp() | graph.AttentionOp():
            return aligned
        case graph.GemmOp() if rank == 2:
            return only_first and not op.transpose_lhs
        case graph.GemmOp():
            return aligned
        case graph.ConvOp() | graph.PoolOp() | graph.NormOp():
            return only_first and rank > 1
        case graph.TransposeOp():
            return op.permutation[0] == 0
        case graph.ReduceOp() | graph.WindowOp():
            return 0 not in op.axes
        case graph.SoftmaxOp() | graph.CumSumOp() | graph.GatherOp():
            return only_first and op.axis != 0
        case graph.ConcatOp():
            return not others
        case graph.SliceOp():
            return op.starts[0] == 0
    return isinstance(op, graph.ReshapeOp | graph.PadOp)


def _per_image(ops: Sequence[Operation], inputs: Sequence[SSAValue]) -> list[GraphOp] | None:
    """The ops that depend on `inputs`, but for outputs. None if one of them mixes the images."""
    batched, found = set(inputs), []
    for op in ops:
        if batched.intersection(op.operands) and not isinstance(op, graph.OutputOp):
            if not _keeps_images_apart(op, batched):
                return None
            batched.update(op.results)
            found.append(op)
    return found


def _peak_bytes(ops: Sequence[GraphOp]) -> int:
    """The most bytes of the ops' results that are live together. A view keeps its operand alive instead."""
    owners: dict[SSAValue, set[SSAValue]] = {}
    for op in ops:
        is_view = isinstance(op, graph.ViewOp | graph.ConcatOp)
        owners[op.result] = set().union(*(owners.get(x, ()) for x in op.operands)) if is_view else {op.result}
    live, peak = set[SSAValue](), 0
    for op in reversed(ops):
        live.update(*(owners.get(value, ()) for value in (op.result, *op.operands)))
        peak = max(peak, sum(map(_bytes, live)))
        live.discard(op.result)
    return peak


def _resized(emit: Emitter, value: SSAValue, start: int, size: int) -> SSAValue:
    """`size` entries of the first axis from `start`, with zeros beyond its end."""
    (length, *rest), zeros = shape_of(value), [0] * (len(shape_of(value)) - 1)
    if start + size > length:
        value = emit(graph.PadOp(value, low=[0, *zeros], high=[start + size - length, *zeros]))
    return value if size >= length and not start else emit(graph.SliceOp(value, [start, *zeros], [size, *rest]))


def _roll(ops: Sequence[GraphOp], inputs: Sequence[SSAValue], outputs: Sequence[Operation], images: int) -> None:
    """Each turn shifts its results into the end of the carried outputs."""
    batch, block = shape_of(inputs[0])[0], ops[0].parent
    assert block and block.last_op
    turns, emit, inside = ceil_div(batch, images), Emitter(block.last_op), {*inputs, *(op.result for op in ops)}
    results = list(dict.fromkeys(op.operands[0] for op in outputs))
    outer = [value for value in dict.fromkeys(x for op in ops for x in op.operands) if value not in inside]
    splats = [op for value in outer if isinstance(op := value.owner, graph.ConstantOp) and op.splat is not None]
    invariant = [value for value in outer if value.owner not in splats]
    blanks = [emit(graph.ConstantOp(0, dtype_of(x), (turns * images, *shape_of(x)[1:]))) for x in results]
    stacks = [emit.reshape(_resized(emit, x, 0, turns * images), (turns, images, *shape_of(x)[1:])) for x in inputs]
    emit(loop := graph.RepeatOp(turns, blanks, invariant, stacks, label="turns"))
    body = loop.body.block
    mapping: dict[SSAValue, SSAValue] = dict(zip([*invariant, *inputs], body.args[len(results) :], strict=True))
    body.add_ops([op.clone(mapping) for op in splats])  # A kernel takes a splat of its own body as an immediate.
    for op in ops:
        operands, types = [mapping[x] for x in op.operands], [graph.tensor_type((images, *op.shape[1:]), op.dtype)]
        copy = op.create(operands=operands, result_types=types, properties=op.properties, attributes=op.attributes)
        copy.location, mapping[op.result] = op.location, copy.result
        body.add_op(copy)
    body.add_op(end := graph.YieldOp.create())
    within = Emitter(end)
    kept = [_resized(within, earlier, images, (turns - 1) * images) for earlier in loop.carried_args]
    end.operands = [within(graph.ConcatOp(old, mapping[x], axis=0)) for old, x in zip(kept, results, strict=True)]
    for op in outputs:
        op.operands[0] = _resized(emit, loop.results[results.index(op.operands[0])], 0, batch)
        block.insert_op_before(block.detach_op(op), block.last_op)


@dataclass(frozen=True)
class TakeTurnsPass(Pass):
    """Sends a convolutional network's batch through one loop in turns, if it would not fit in memory whole."""

    name = "graph-take-turns"
    stage = "graph"
    contract = linear(0, workspace=64, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        every = list(graph.main_block(module).ops)
        first = next((op for op in every if isinstance(op, graph.ConvOp)), None)
        if not first or (batch := first.shape[0]) == 1 or any(isinstance(op, graph.ProgramOp) for op in every):
            return
        context.admit(ROLLING, ops=sum(1 for _ in module.walk()))
        inputs: list[SSAValue] = [
            op.result for op in every if isinstance(op, graph.InputOp) and op.shape[:1] == (batch,)
        ]
        if not (ops := _per_image(every, inputs)):
            return
        outputs = [op for op in every if isinstance(op, graph.OutputOp) and op.operands[0].owner in ops]
        weights = 2 * sum(graph.size_of(op.result) for op in every if isinstance(op, graph.ParameterOp))
        # In a loop, the inputs are copied into a stack, and the outputs have a start and are shifted.
        ports = 2 * sum(map(_bytes, inputs)) + 3 * sum(_bytes(op.operands[0]) for op in outputs)
        room = context.settings.tiles * (capacity_of(context) - FIXED_BYTES) - weights
        needed = OVERHEAD * _peak_bytes(ops)
        if needed <= room or (most := int(batch * (room - ports) / needed)) < 1 or not outputs:
            return
        images = ceil_div(batch, turns := ceil_div(batch, most))
        context.remark(first, f"the batch of {batch} goes through in {turns} turns of {images}, to fit in memory")
        _roll(ops, inputs, outputs, images)
        erase_dead(module, context)
