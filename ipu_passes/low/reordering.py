"""Putting a new order of steps into a low program."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation

from ipu_dialects import low
from ipu_passes.cost.work import is_step
from ipu_passes.low.joining import join_exchanges


def blocks_of(function: FuncOp) -> list[Block]:
    return [function.body.block, *(op.body.block for op in function.body.ops if isinstance(op, low.RepeatOp))]


def rewrite_block(block: Block, sequence: Iterable[Sequence[Operation]]) -> None:
    """Puts these steps in the place of a block's, after all its declarations. Grouped exchanges become one."""
    for op in [op for op in block.ops if is_step(op)]:
        op.detach()
    for first, *rest in sequence:
        group = [op for op in (first, *rest) if isinstance(op, low.ExchangeOp)] if rest else []
        step = join_exchanges(group) if group else first
        for op in group:
            op.erase()
        if isinstance(block.last_op, ReturnOp):
            block.insert_op_before(step, block.last_op)
        else:
            block.add_op(step)


def adopt(function: FuncOp, draft: FuncOp) -> None:
    """Gives a function the body of an edited clone."""
    function.body.erase_block(function.body.block)
    draft.body.move_blocks(function.body)
