"""The floats that need f32's digits because of how they are used, found by working back from those uses."""

from collections.abc import Callable, Sequence

from xdsl.ir import BlockArgument, OpResult, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, GraphOp, dtype_of
from ipu_passes.graph.ranges import is_product
from ipu_passes.graph.rules import Statics, made_by, only_user, rounds_to_whole

DROWNING = -1000.0
"""Adding this to a score in f16 leaves too little of it for a softmax."""


def _sources(value: SSAValue) -> list[SSAValue]:
    """The floats that `value` is made of. A loop's results and arguments are made of what is passed to them."""
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        if not isinstance(loop, graph.RepeatOp):
            return []
        return [loop.operands[value.index], *loop.yielded[value.index : value.index + 1]]
    assert isinstance(value, OpResult)
    if isinstance(value.op, graph.RepeatOp):
        return [value.op.carried_args[value.index]]
    if not isinstance(value.op, GraphOp):  # A partly lowered module, or a plug-in's dialect.
        return []
    return [source for source in value.op.operands if dtype_of(source) in FLOATS]


def _behind(values: Sequence[SSAValue], stops: Callable[[SSAValue], bool]) -> set[SSAValue]:
    """`values` and all that they are made of. A value that `stops` is included, and its sources are not."""
    found, pending = set(values), list(values)
    while pending:
        if not stops(value := pending.pop()):
            pending += (sources := set(_sources(value)) - found)
            found |= sources
    return found


def _is_product(value: SSAValue) -> bool:
    return is_product(value.owner)


def _up_to_products(values: Sequence[SSAValue], stops: Callable[[SSAValue], bool] = _is_product) -> set[SSAValue]:
    return {value for value in _behind(values, stops) if not _is_product(value)}


def _from_inputs(ops: Sequence[GraphOp], statics: Statics) -> set[SSAValue]:
    """The floats that come from inputs by plain arithmetic, with no product or table of weights on the way."""
    found: set[SSAValue] = set()
    for op in ops:
        sources = [value for value in op.operands if dtype_of(value) in FLOATS and value not in statics]
        plain = bool(sources) and not (is_product(op) or op.regions) and all(value in found for value in sources)
        if plain or isinstance(op, graph.InputOp):
            found.update(value for value in op.results if dtype_of(value) in FLOATS)
    return found


def _masked_scores(op: GraphOp, from_inputs: set[SSAValue]) -> set[SSAValue]:
    """From a softmax back to the sums that add a mask to its scores, with the masks. One may be infinite, or huge."""

    def is_mask(value: SSAValue) -> bool:
        constants = [made_by(item, graph.ConstantOp) for item in _up_to_products([value])]
        return value in from_inputs or any(constant and constant.elements.min() <= DROWNING for constant in constants)

    def ends(value: SSAValue) -> bool:
        return not isinstance(value.owner, graph.ViewOp | graph.AddOp | graph.SubOp | graph.MulOp | graph.DivOp)

    chain = _up_to_products([op.operands[-1]], ends)
    if isinstance(op, graph.AttentionOp):
        return {value for value in chain & from_inputs if isinstance(value.owner, graph.PointwiseOp)}
    sums = [value.owner for value in chain if isinstance(value.owner, graph.AddOp | graph.SubOp)]
    masks = [term for each in sums for term in each.operands if is_mask(term)]
    return {op.result, *chain, *_up_to_products(masks)} if masks else set()


def _all_masked_scores(ops: Sequence[GraphOp], from_inputs: set[SSAValue]) -> set[SSAValue]:
    masking = (op for op in ops if isinstance(op, graph.SoftmaxOp) or (isinstance(op, graph.AttentionOp) and op.mask))
    return {value for op in masking for value in _masked_scores(op, from_inputs)}


def _feeds_only(value: SSAValue) -> bool:
    """Whether `value` is an input, or a chain of single uses leads to it from one."""
    while not isinstance(value.owner, graph.InputOp):
        moving = [source for source in _sources(value) if not isinstance(source.owner, graph.ConstantOp)]
        if only_user(value) is None or not moving:
            return False
        value = moving[0]
    return only_user(value) is not None


def _reads_input_closely(op: GraphOp, from_inputs: set[SSAValue], statics: Statics) -> bool:
    """Rounding an input would move it across a threshold, or lose its variation about a large mean."""
    if isinstance(op, graph.LayerNormOp):
        return op.input in from_inputs and _feeds_only(op.input)
    decides = isinstance(op, graph.CompareOp) or (isinstance(op, graph.CastOp) and op.dtype == "i1")
    return decides and all(value in from_inputs or value in statics for value in op.operands)


def _multiplied(ops: Sequence[GraphOp]) -> set[object]:
    """The ops whose values go on into a matrix product as numbers, and not as indices."""
    found: set[object] = set()
    for op in reversed(ops):
        if is_product(op) or op in found:
            indices = op.operands[1] if isinstance(op, graph.GatherOp | graph.ScatterOp) else None
            found.update(value.owner for value in op.operands if value is not indices)
    return found


def exact_values(ops: Sequence[GraphOp], statics: Statics) -> set[SSAValue]:
    """The values whose ops are to compute in f32."""
    floats = [op for op in ops if op.operands and dtype_of(op.operands[0]) in FLOATS]
    from_inputs = _from_inputs(ops, statics)

    # An index or an angle needs every digit, so the nearest products are f32 too, though not what they read.
    # A quantised activation does not: it would make every product of such a model f32, for one step in 256.
    multiplied = _multiplied(ops)
    angles = [op for op in floats if isinstance(op, graph.SinOp | graph.CosOp | graph.RemOp)]
    wholes = [op for op in floats if rounds_to_whole(op)]
    exact = _behind([op.result for op in (*angles, *(op for op in wholes if op not in multiplied))], _is_product)
    exact |= _up_to_products([source for value in filter(_is_product, exact) for source in _sources(value)])
    exact |= _up_to_products([op.result for op in wholes])

    # A logarithm shows the small values that f16 flushes, such as those of a softmax.
    logs = [op.result for op in floats if isinstance(op, graph.LogOp)]
    exact |= _up_to_products(logs, lambda value: _is_product(value) or isinstance(value.owner, graph.SoftmaxOp))

    readers = [op.result for op in floats if _reads_input_closely(op, from_inputs, statics)]
    return exact | _all_masked_scores(ops, from_inputs) | _up_to_products(readers)


def mask_inputs(ops: Sequence[GraphOp], statics: Statics) -> set[SSAValue]:
    """The inputs that are added to the scores of a softmax, and so may hold minus infinity."""
    from_inputs = _from_inputs(ops, statics)
    behind = _up_to_products(list(_all_masked_scores(ops, from_inputs) & from_inputs))
    return {value for value in behind if isinstance(value.owner, graph.InputOp)}
