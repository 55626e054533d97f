"""`example:selftest`: a low program whose outputs settle our assumptions on a card. See docs/selftest.md."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block as Body

from ipu_device.kernels import Specialisation
from ipu_device.kernels.selftest import RESULTS
from ipu_dialects import low
from ipu_dialects.settings import store_settings
from ipu_dialects.source import Literal, SourceAttr
from ipu_dialects.table import Table
from ipu_target.block import Block, Shape, row_major
from ipu_target.host_layout import HostLayout
from ipu_target.view import View

ECHO_WORDS = 1100


def _layout(dtype: str, shape: Shape, tiles: int = 1) -> HostLayout:
    """Row-major, with the first axis cut over the tiles, so that the host's bytes are the array's."""
    rows = shape[0] // tiles
    block = Block(dtype, (rows, *shape[1:]), row_major(len(shape)), (1,) * len(shape))
    return HostLayout(View(shape), block, (tuple(range(0, shape[0] + 1, rows)), *((0, size) for size in shape[1:])))


def _bound(
    body: Body, role: str, name: str, layout: HostLayout, tiles: list[int], source: SourceAttr | None = None
) -> low.BufferOp:
    buffer = _buffer(body, name, layout, tiles)
    body.add_op(low.BindOp(buffer, role, name, layout, np.array(tiles), source))
    return buffer


def _buffer(body: Body, name: str, layout: HostLayout, tiles: list[int]) -> low.BufferOp:
    body.add_op(buffer := low.BufferOp(name, np.array(tiles), layout.shard_bytes, "any"))
    return buffer


def _counting(body: Body, name: str, tiles: list[int], words: int) -> low.BufferOp:
    """A weight that holds 0, 1, 2 and so on, with `words` of them on each tile."""
    numbers = np.arange(len(tiles) * words, dtype="<i4")
    source = SourceAttr(Literal("i32", numbers.shape, numbers.tobytes()))
    return _bound(body, "weight", f"{name}_source", _layout("i32", numbers.shape, len(tiles)), tiles, source)


def _exchange(
    name: str, buffers: list[Any], transfer: Any, source: Any, tile: Any, offset: Any, words: int
) -> low.ExchangeOp:
    columns = (transfer, source, 0, 0, tile, 1, offset, words)
    return low.ExchangeOp(name, buffers, Table.of(dict(zip(low.EXCHANGE_COLUMNS, columns, strict=True))))


def _output(body: Body, name: str, buffer: low.BufferOp, layout: HostLayout, tiles: list[int]) -> None:
    body.add_op(low.BindOp(buffer, "output", name, layout, np.array(tiles)))


def _on_a_tile(body: Body, name: str) -> None:
    layout = _layout(*RESULTS[name])
    buffer = _buffer(body, name, layout, [0])
    spec = Specialisation("selftest", (layout.block,), (), (("probe", name),), ((layout.shape,),))
    body.add_op(low.CallOp(name, spec, [buffer], Table.of(tile=np.array([0]), variant=0)))
    _output(body, name, buffer, layout, [0])


def _echo(body: Body, name: str) -> None:
    """The input is longer than a batch, and ends in a short packet each way."""
    layout = _layout("i32", (ECHO_WORDS,))
    _output(body, name, _bound(body, "input", "x", layout, [3]), layout, [3])


def _gapless(body: Body, name: str) -> None:
    """The vendor's rows show this only for the chip's first row of tiles, and tile 7 is in the fourth."""
    senders, layout = np.arange(6), _layout("i32", (6 * 64,))
    buffers = [_counting(body, name, senders.tolist(), 64), _buffer(body, name, layout, [7])]
    body.add_op(_exchange(name, buffers, senders, senders, 7, 4 * 64 * senders, 64))
    _output(body, name, buffers[1], layout, [7])


def _paired(body: Body, name: str) -> None:
    layout = _layout("i32", (2, 1024), 2)
    buffers = [_counting(body, name, [0], 1024), _buffer(body, name, layout, [4, 5])]
    body.add_op(_exchange(name, buffers, 0, 0, np.array([4, 5]), 0, 1024))
    _output(body, name, buffers[1], layout, [4, 5])


def _stepped(body: Body, name: str) -> None:
    """A loop sends three slices in turn to one place, where the last must remain."""
    layout = _layout("i32", (8,))
    stack, buffer = _counting(body, name, [2], 24), _buffer(body, name, layout, [6])
    body.add_op(loop := low.RepeatOp(3))
    loop.body.block.add_op(step := low.StepOp(stack, layout.shard_bytes))
    loop.body.block.add_op(_exchange(name, [step, buffer], 0, np.array([2]), 6, 0, 8))
    _output(body, name, buffer, layout, [6])


# Each is more likely to stop a card than those before it.
PROBES = {
    "amp_flags": _on_a_tile,
    "amp_rounding": _on_a_tile,
    "echo": _echo,
    "timing": _on_a_tile,
    "gapless_switch": _gapless,
    "stepped_base": _stepped,
    "paired_transfers": _paired,
    "transcendentals": _on_a_tile,
    "encodings": _on_a_tile,
}


def build(probes: int) -> ModuleOp:
    """The first `probes` of them. They use the first eight tiles."""
    module = ModuleOp([function := FuncOp("main", ((), ()))])
    for name, add in list(PROBES.items())[:probes]:
        add(function.body.block, name)
    function.body.block.add_op(ReturnOp())
    store_settings(module, pack=False)  # Packing would move the probes off the tiles that they name.
    return module
