"""What a low program asks of memory: a request for each buffer, and an estimate of its code and tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp

from ipu_device.kernels import copy
from ipu_dialects import low
from ipu_dialects.base import error_at
from ipu_passes.cost.loads import load_of, patched_words, strides_of
from ipu_passes.cost.prices import prices_of
from ipu_passes.cost.steps import calls_of, checked_rules, specialisation, table_bytes_of
from ipu_passes.manager import PassContext
from ipu_passes.memory.allocator import Request
from ipu_passes.memory.code import sections_of
from ipu_passes.memory.image import Image
from ipu_passes.memory.timeline import Life, origin_of, timeline
from ipu_target.memory_map import Buffer
from ipu_target.topology import TILES

# Below this many words, a clash between sending and receiving costs less than the barrier does.
NEGLIGIBLE_WORDS = 32
NEGLIGIBLE_COPY_CYCLES = 100
MOVING_OPERAND_BYTES = 28
START_BYTES = 48


@dataclass
class Demand(Request):
    """A request, and what decides where it is allowed. Its size includes what kernels read past the buffer's end."""

    interleaved: bool = False
    bound: bool = False


@dataclass(frozen=True)
class Demands:
    """`buffers`, `lives` and `requests` run in step. `masks[request.group]` says which tiles hold a buffer."""

    buffers: list[low.BufferOp]
    lives: list[Life]
    requests: list[Demand]
    masks: NDArray[np.bool_]
    step_origins: list[str]

    def entries(self, addresses: list[int]) -> list[Buffer]:
        """The buffers' part of the memory map."""
        return [
            Buffer(op.label.data, life.origin, life.role, at, request.size, op.tiles.array, life.first, life.last)
            for op, life, request, at in zip(self.buffers, self.lives, self.requests, addresses, strict=True)
        ]


def _apply_rules(op: low.CallOp, numbers: list[int], requests: list[Demand]) -> None:
    rules, blocks = checked_rules(op), specialisation(op).operands
    for index, (value, rule, block) in enumerate(zip(op.operands, rules.operands, blocks, strict=True)):
        request, spare = requests[numbers[index]], low.size_of(value) - block.nbytes - int(op.start_of(index).max())
        request.size = max(request.size, low.root(value).size.value.data + rule.over_read - spare)
        request.alignment = max(request.alignment, rule.alignment)
        request.interleaved |= rule.interleaved
    for a, b in rules.distinct:
        requests[numbers[a]].apart.add(numbers[b])
        requests[numbers[b]].apart.add(numbers[a])


def _avoid(op: low.Step, first: int, second: int, cycles: int, requests: list[Demand]) -> None:
    """Two buffers in one element would cost about this much each time that the step runs."""
    loop = op.parent_op()
    weight = cycles * (loop.count.value.data if isinstance(loop, low.RepeatOp) else 1)
    if first != second:
        for a, b in ((first, second), (second, first)):
            requests[a].avoids[b] = requests[a].avoids.get(b, 0) + weight


def _apply_copy(op: low.CopyOp, numbers: list[int], requests: list[Demand], context: PassContext) -> None:
    """The fastest loop loads and stores in one instruction, which needs two banks."""
    if (cycles := int(context.analysis(calls_of, op).cycles.max()) - copy.LAUNCH) >= NEGLIGIBLE_COPY_CYCLES:
        _avoid(op, numbers[0], numbers[1], cycles, requests)


def _apply_exchange(op: low.ExchangeOp, numbers: list[int], requests: list[Demand], context: PassContext) -> None:
    """A tile sends and receives at once only from different elements, so what it sends avoids what it receives."""
    load = context.analysis(load_of, op)
    for source, sent in zip(numbers, load.sent, strict=True):
        both_ways = np.minimum(sent, load.received).max(1)
        for index in np.flatnonzero(both_ways >= NEGLIGIBLE_WORDS).tolist():
            _avoid(op, source, numbers[index], int(both_ways[index]), requests)


def gather_demands(function: FuncOp, context: PassContext) -> Demands:
    program, tiles = timeline(function), context.settings.tiles
    groups: dict[bytes, int] = {}
    masks, requests = [], []
    for buffer, life in program.lives.items():
        if (group := groups.setdefault(buffer.tiles.data, len(groups))) == len(masks):
            if (last := buffer.tiles.array.max()) >= tiles:
                raise error_at(buffer, f"tile {last} is beyond the module's {tiles} tiles")
            masks.append(buffer.mask()[:tiles])
        interleaved, bound = buffer.memory.data == low.MemoryClass.INTERLEAVED, life.role != "temporary"
        size = buffer.size.value.data
        requests.append(Demand(size, life.first, life.last, group, interleaved=interleaved, bound=bound))
    number = {buffer: index for index, buffer in enumerate(program.lives)}
    for op in context.walk(function):
        numbers = [number[low.root(value)] for value in op.operands]
        if isinstance(op, low.CallOp):
            _apply_rules(op, numbers, requests)
        elif isinstance(op, low.ExchangeOp):
            _apply_exchange(op, numbers, requests, context)
        elif isinstance(op, low.CopyOp):
            _apply_copy(op, numbers, requests, context)
    for request in requests:
        request.size += -request.size % 8
        request.from_top = request.interleaved
    origins = [origin_of(step) for step in program.steps]
    return Demands(list(number), list(program.lives.values()), requests, np.array(masks).reshape(-1, tiles), origins)


def estimate_images(function: FuncOp, context: PassContext, factors: tuple[float, ...]) -> list[Image]:
    """Guesses at the image before any row is scheduled: one for each factor on the estimated size of the rows."""
    calls, rows, tables = np.zeros((3, TILES), np.int64)
    calls += START_BYTES
    pointers = 0
    for op in context.walk(function):
        moving = sum(isinstance(value.owner, low.StepOp) for value in op.operands)
        pointers += moving
        calls += MOVING_OPERAND_BYTES * moving + 44 * isinstance(op, FuncOp | low.RepeatOp | low.ExchangeOp)
        if isinstance(op, low.ExchangeOp):
            load = context.analysis(load_of, op)
            rows += load.row_bytes
            if isinstance(loop := op.parent_op(), low.RepeatOp):
                patched = patched_words(load.messages, strides_of(op), prices_of(context).stepping)
                tables += 4 * (1 + loop.count.value.data) * patched
        elif isinstance(op, low.Step):
            counts = np.bincount(op.table["tile"], minlength=TILES)
            if isinstance(op, low.CopyOp):
                tables += context.analysis(table_bytes_of, op)
                calls += 20 * (counts > 0)
            else:
                calls += 4 * (len(op.operands) + len(op.table.names)) * counts
    sections, used = sections_of(function, context.settings.target.amp_flags), slice(context.settings.tiles)
    codes = [(calls + rows * factor).astype(np.int64) for factor in factors]
    return [Image.of(8 + 8 * pointers, sections, code[used], tables[used]) for code in codes]
