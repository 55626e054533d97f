"""Adds the host code, the host's calls and the padding tiles to a package."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipu_device import runtime
from ipu_passes.target.host import routines
from ipu_passes.target.host.streams import DATA_PAGE, LONGEST_GAP, stream
from ipu_passes.target.host.tile_code import Call, host_code
from ipu_target import host, supervisor, topology
from ipu_target.package import (
    EXECUTE,
    HOST_SLICE,
    READ,
    DebugSymbol,
    HostCall,
    HostExchange,
    HostPage,
    Package,
    Program,
    Segment,
    TileImage,
)

STARTUP_MARK = 23


def _slots(package: Package) -> tuple[np.ndarray, int]:
    """The offset of each logical tile's slot in the data page, and the page's size."""
    used = np.zeros(topology.TILES, np.int64)
    for binding in package.bindings:
        used[binding.slices["tile"]] = routines.BATCH_BYTES
    return (np.cumsum(used) - used)[topology.PHYSICAL], max(int(used.sum()), host.PAGE_BYTES)


def _calls(package: Package, slots: np.ndarray, barriers: Sequence[int], gap: int) -> list[Call]:
    """Only inputs are never bridged: a gap between weights holds nothing yet, and one between outputs is only read."""
    calls = []
    if package.weights:
        calls.append(Call("initialize", stream(package.weights, slots, gap), stream([], slots, 0)))
    whole = Program("", 0, [each.name for each in package.inputs], [each.name for each in package.outputs])
    ends = [program.step for program in package.programs[1:]] + [len(barriers)]
    for program, end in zip(package.programs or [whole], ends, strict=True):
        taken = stream([each for each in package.inputs if each.name in program.inputs], slots, 0)
        given = stream([each for each in package.outputs if each.name in program.outputs], slots, gap)
        name = f"run:{program.name}" if package.programs else "run"
        calls.append(Call(name, taken, given, package.steps[program.step].starts, sum(barriers[program.step : end])))
    return calls


def _host_call(call: Call, command: int) -> HostCall:
    """The batch of the command word comes first, and after a program comes the batch that has only one barrier."""
    empty = np.zeros(1, HOST_SLICE)
    made = HostCall(call.name, command, 0, np.concatenate([empty, call.inputs.slices]))
    made.input_batch_ends = [1 + end for end in (0, *call.inputs.batch_ends)]
    made.phases = 2 * len(made.input_batch_ends)
    if call.starts is not None:
        made.outputs = np.concatenate([call.outputs.slices, empty])
        made.output_batch_ends = [*call.outputs.batch_ends, len(made.outputs)]
        made.phases += 2 * len(made.output_batch_ends) - 1
    return made


def _segment(address: int, data: bytes) -> Segment:
    return Segment(address, len(data), data, READ | EXECUTE)


def _install(package: Package, tiles: np.ndarray, start: int, words: np.ndarray, boot: int) -> None:
    """Gives `tiles` their rows of `words`, points their entry at it, and pads the package with all other tiles."""
    entry, count = np.array(supervisor.jump(boot), "<u4").tobytes(), len(package.tiles)
    own = {tile: _segment(start, row.tobytes()) for tile, row in zip(tiles.tolist(), words, strict=True)}
    first = package.tiles[0].segments[0]
    assert first.address == runtime.ENTRY_POINT
    first = replace(first, data=entry + first.data[len(entry) :])
    for tile, image in enumerate(package.tiles):
        image.segments = [first, own[tile], *image.segments[1:]]
    idle, stub = _segment(runtime.ENTRY_POINT, routines.padding_code()), _segment(runtime.ENTRY_POINT, entry)
    package.padding = [
        TileImage(physical, [stub, own[tile]] if tile in own else [idle])
        for tile, physical in enumerate(topology.PHYSICAL[count:].tolist(), count)
    ]


def make_bootable(package: Package, start: int, end: int, barriers: Sequence[int]) -> None:
    """Puts the host code between two addresses. `barriers` says how many barriers each of the steps passes in a run.

    The package stays without host calls if a binding is out of the host's reach, or if the code does not fit.
    """
    addresses = [binding.slices["tile_address"] for binding in package.bindings]
    if any(((each < host.WINDOW_END) | (each % 4 != 0)).any() for each in addresses):
        return
    program, (slots, page_bytes), start = np.arange(len(package.tiles)), _slots(package), start + -start % 8
    tiles = np.union1d(program, topology.logical(host.requester(topology.physical(program))))
    for gap in (0, LONGEST_GAP):
        calls = _calls(package, slots, barriers, gap)
        words, labels = host_code(calls, tiles, slots, start)
        if start + 4 * words.shape[1] <= end:
            break
    else:
        return
    _install(package, tiles, start, words, labels["boot"])
    pages = [HostPage(0, host.PAGE_BYTES), HostPage(DATA_PAGE, page_bytes)]
    made = [_host_call(call, command) for command, call in enumerate(calls, 1)]
    package.host_exchange = HostExchange(STARTUP_MARK, 0, 0, pages, [page.index for page in pages], made)
    package.entry_points = [{"name": call.name, "command": call.command} for call in made if len(call.outputs)]
    package.debug_symbols += [DebugSymbol(f"host_{name}", address) for name, address in labels.items()]
    package.debug_symbols.sort(key=lambda symbol: symbol.address)
