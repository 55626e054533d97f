"""Makes ever smaller valid graphs of one that has some property, by delta debugging."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph
from ipu_dialects.graph import GraphOp, dtype_of, shape_of
from ipu_dialects.verification import verify
from ipu_target.errors import IpuError

Edit = Callable[[ModuleOp], None]
"""Changes a copy of the module. It finds ops by their place in `_ops`, and may leave the copy invalid."""

_LEAVES = graph.InputOp | graph.ParameterOp | graph.ConstantOp


def _ops(module: ModuleOp) -> list[GraphOp]:
    return [op for op in graph.graph_ops(module) if op.results and not isinstance(op, _LEAVES)]


def op_count(module: ModuleOp) -> int:
    return len(list(graph.graph_ops(module)))


def _fresh(module: ModuleOp, stem: str) -> str:
    taken = {op.tensor_name for op in graph.graph_ops(module) if isinstance(op, graph.NamedOp)}
    return next(name for number in itertools.count() if (name := f"{stem}{number}") not in taken)


def _tidy(module: ModuleOp) -> None:
    """Drops what nothing reads, and outputs that only show a leaf, unless no others are left."""
    outputs = list(graph.outputs_of(module).values())
    trivial = [op for op in outputs if isinstance(op.input.owner, _LEAVES)]
    for op in trivial[1:] if trivial == outputs else trivial:
        Rewriter.erase_op(op)
    for op in reversed(list(graph.graph_ops(module))):
        is_removable = isinstance(op, graph.InputOp) or not op.is_root
        if is_removable and not any(result.first_use for result in op.results):
            Rewriter.erase_op(op)


def _cut(places: Sequence[int], module: ModuleOp) -> None:
    """Takes ops out. What they gave becomes an input, and what only they read becomes an output."""
    ops, block = _ops(module), graph.main_block(module)
    read: dict[SSAValue, None] = {}
    for op in (ops[place] for place in reversed(places) if ops[place].parent is block):
        for result in op.results:
            block.insert_op_before(port := graph.InputOp(_fresh(module, "x"), shape_of(result), dtype_of(result)), op)
            result.replace_all_uses_with(port.result)
            read.pop(result, None)
        read.update(dict.fromkeys(op.operands))
        Rewriter.erase_op(op)
    assert block.last_op is not None
    for value in read:
        if value.first_use is None:
            block.insert_op_before(graph.OutputOp(_fresh(module, "y"), value), block.last_op)


def _bypass(places: Sequence[int], index: int, module: ModuleOp) -> None:
    """Joins the users of ops to an operand of the same type, which keeps the ports as they are."""
    ops = _ops(module)
    for op in (ops[place] for place in places):
        if index < len(op.operands) and list(op.result_types) == [op.operands[index].type]:
            op.result.replace_all_uses_with(op.operands[index])


def _drop_output(name: str, module: ModuleOp) -> None:
    Rewriter.erase_op(graph.outputs_of(module)[name])


def _open_loop(place: int, module: ModuleOp) -> None:
    """Puts the first iteration in the place of a loop."""
    loop = _ops(module)[place]
    assert isinstance(loop, graph.RepeatOp)
    views: list[GraphOp] = []
    for stack in loop.stacked:
        shape = shape_of(stack)
        views.append(row := graph.SliceOp(stack, [0] * len(shape), [1, *shape[1:]]))
        views.append(graph.ReshapeOp(row.result, shape[1:]))
    arguments = [*loop.carried, *loop.invariant, *(view.result for view in views[1::2])]
    mapping: dict[SSAValue, SSAValue] = dict(zip(loop.body.block.args, arguments, strict=True))
    body = [op.clone(mapping) for op in list(loop.body.ops)[:-1]]
    Rewriter.replace_op(loop, [*views, *body], [mapping[value] for value in loop.yielded])


def _values(module: ModuleOp) -> list[SSAValue]:
    ops = list(graph.graph_ops(module))
    blocks: list[Block] = [region.block for op in ops for region in op.regions]
    return [*(value for op in ops for value in op.results), *(value for block in blocks for value in block.args)]


def _resize(size: int, smaller: int, module: ModuleOp) -> None:
    """Gives every axis of one size another."""
    for value in _values(module):
        if size in shape_of(value):
            if isinstance(value.owner, graph.ParameterOp) and value.owner.seed is None:
                raise IpuError("the weights file fixes this shape")
            shape = [smaller if old == size else old for old in shape_of(value)]
            Rewriter.replace_value_with_new_type(value, graph.tensor_type(shape, dtype_of(value)))
    for op in graph.graph_ops(module):
        if isinstance(op, graph.RepeatOp) and op.count == size:
            op.count = smaller


def _chunks(count: int) -> Iterator[range]:
    """Halves, then quarters, and so on to single ops; the last first."""
    size = count
    while size:
        yield from (range(max(end - size, 0), end) for end in range(count, 0, -size))
        size = size // 2


def _edits(module: ModuleOp) -> Iterator[Edit]:
    ops, outputs = _ops(module), graph.outputs_of(module)
    if len(outputs) > 1:
        yield from (partial(_drop_output, name) for name in outputs)
    for chunk in _chunks(len(ops)):
        yield partial(_cut, chunk)
        yield from (partial(_bypass, chunk, index) for index in range(3 if len(chunk) == 1 else 1))
    yield from (partial(_open_loop, place) for place, op in enumerate(ops) if isinstance(op, graph.RepeatOp))
    sizes = {size for value in _values(module) for size in shape_of(value)}
    sizes |= {op.count for op in ops if isinstance(op, graph.RepeatOp)}
    for size in sorted(sizes - {1}, reverse=True):
        yield from (partial(_resize, size, smaller) for smaller in sorted({1, size // 2}))


def _edited(module: ModuleOp, edit: Edit) -> ModuleOp | None:
    copy = module.clone()
    try:
        edit(copy)
        _tidy(copy)
        verify(copy)
    except (IpuError, VerifyException):
        return None
    return None if str(copy) == str(module) else copy


def shrink(module: ModuleOp, holds: Callable[[ModuleOp], bool]) -> Iterator[ModuleOp]:
    """`module`, and then each smaller graph of which the property `holds`, until no one edit keeps it."""
    smallest: ModuleOp | None = module
    while smallest is not None:
        yield (current := smallest)
        candidates = (_edited(current, edit) for edit in _edits(current))
        smallest = next((candidate for candidate in candidates if candidate is not None and holds(candidate)), None)
