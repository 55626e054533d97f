"""The rules that a package obeys, checked when it is read and when it is written."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES, SRAM_END, SRAM_START
from ipu_target.memory_map import ROLES, Buffer
from ipu_target.package.model import ALL_TILES, STEP_KINDS, Binding, HostCall, HostExchange, Package, TileImage
from ipu_target.topology import PHYSICAL, TILES


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise IpuError(f"invalid contents: {problem}")


def _require_unique(values: Iterable[object], noun: str) -> None:
    for value, count in Counter(values).items():
        _require(count == 1, f"{noun} {value!r} appears {count} times")


def in_sram(address: int, size: int) -> bool:
    return SRAM_START <= address <= SRAM_END - size


def _all_below(values: np.ndarray, limit: int) -> bool:
    return not len(values) or (np.min(values) >= 0 and np.max(values) < limit)


def _check_image(image: TileImage) -> None:
    end = 0
    for segment in sorted(image.segments, key=lambda segment: segment.address):
        place = f"the segment of {segment.memory_size:,} bytes at {segment.address:#x} on tile {image.physical_tile}"
        _require(in_sram(segment.address, segment.memory_size), f"{place} lies outside tile memory")
        _require(len(segment.data) <= segment.memory_size, f"{place} has more data than room")
        if segment.memory_size:
            _require(segment.address >= end, f"{place} overlaps another")
            end = segment.address + segment.memory_size


def _check_binding(binding: Binding, listed: np.ndarray) -> None:
    slices, place = binding.slices, f"binding {binding.name!r}"
    _require(binding.name, "a binding has no name")
    _require(listed[np.minimum(slices["tile"], TILES)].all(), f"{place} has a slice on a tile with no image")
    start, size = slices["tile_address"], slices["size"]
    inside = (start >= SRAM_START) & (size <= SRAM_BYTES) & (start + size <= SRAM_END)
    _require(inside.all(), f"{place} has a slice outside tile memory")
    _require((slices["file_offset"] < 1 << 40).all(), f"{place} has a slice beyond any host buffer")
    if binding.data is not None:
        _require(binding.data.nbytes == binding.size, f"{place} has {binding.data.nbytes} of {binding.size} bytes")


def _check_call(call: HostCall, pages: dict[int, int]) -> None:
    place = f"host call {call.name!r}"
    _require(call.invocations >= 1, f"{place} has no invocations")
    sides = (("inputs", call.inputs, call.input_batch_ends), ("outputs", call.outputs, call.output_batch_ends))
    for side, slices, ends in sides:
        indices, which = np.unique(slices["page"], return_inverse=True)
        _require(pages.keys() >= set(indices.tolist()), f"{place} has a slice outside its pages")
        room = np.array([pages[index] for index in indices.tolist()], np.uint64)[which]
        fits = (slices["size"] <= room) & (slices["page_offset"] <= room - slices["size"])
        _require(fits.all(), f"{place} has a slice outside its pages")
        ordered = all(before < after for before, after in pairwise([0, *ends]))
        _require(ordered and [0, *ends][-1] == len(slices), f"the batches of {place} do not divide its {side}")


def _check_host(host: HostExchange) -> None:
    _require_unique((page.index for page in host.pages), "host page")
    pages = {page.index: page.size for page in host.pages}
    _require(pages.keys() >= set(host.attach_order), "the attach order names a missing host page")
    for call in host.calls:
        fits = host.command_offset + 4 <= pages.get(host.command_page, 0)
        _require(fits, "the command word lies outside the host pages")
        _check_call(call, pages)


def _check_loader_tables(package: Package, tiles: set[int]) -> None:
    _check_host(package.host_exchange)
    offsets = [write["offset"] for write in package.device_config_writes]
    _require_unique(offsets, "configuration offset")
    _require(all(offset % 4 == 0 for offset in offsets), "a configuration offset is not a multiple of 4")
    _require_unique((plan["physicalTile"] for plan in package.profile_tiles), "the profile plan of tile")
    for plan in package.profile_tiles:
        _require(plan["physicalTile"] in tiles, "a profile plan is for a tile with no image")
        ordered = all(step["localIndex"] == index for index, step in enumerate(plan.get("steps", [])))
        _require(ordered, "the steps of a profile plan are out of order")
    _require(all(symbol.name for symbol in package.debug_symbols), "a symbol has no name")
    for region in package.debug_regions:
        _require(region.name, "a debug region has no name")
        _require(0 < region.size < (1 << 32) - region.address, f"debug region {region.name!r} has a wrong size")
        known = region.physical_tile == ALL_TILES or region.physical_tile in tiles
        _require(known, f"debug region {region.name!r} is on a tile with no image")


def check_buffer(buffer: Buffer, tiles: int) -> None:
    place = f"buffer {buffer.name!r}"
    _require(buffer.role in ROLES, f"{place} has the unknown role {buffer.role!r}")
    _require(in_sram(buffer.address, buffer.size), f"{place} lies outside tile memory")
    _require(buffer.first_step <= buffer.last_step, f"{place} ends before it starts")
    _require(_all_below(buffer.tiles, tiles), f"{place} is on a tile with no image")
    sized = len(buffer.used) in (0, len(buffer.tiles)) and _all_below(buffer.used, buffer.size + 1)
    _require(sized, f"the used bytes of {place} do not match its tiles and size")


def _check_our_tables(package: Package) -> None:
    tiles = len(package.tiles)
    if summary := package.summary:
        _require(summary.clock_hz > 0, "the clock rate is 0")
    known = len(package.amp_flags) in (0, 4) and all(0 <= bit < 6 for bit in package.amp_flags)
    _require(known, "the AMP's flags are not four bit positions from 0 to 5")
    _require_unique((hex(kernel.address) for kernel in package.kernels), "the kernel address")
    for kernel in package.kernels:
        _require(in_sram(kernel.address, 4), f"kernel {kernel.symbol!r} lies outside tile memory")
    for index, step in enumerate(package.steps):
        _require(step.kind in STEP_KINDS, f"step {index} has the unknown kind {step.kind!r}")
        _require(len(step.starts) == len(step.ends) == tiles, f"step {index} does not have a code range for each tile")
        _require(len(step.cycles) in (0, tiles), f"step {index} does not have predicted cycles for each tile")
        inside = _all_below(step.starts, SRAM_END + 1) and _all_below(step.ends, SRAM_END + 1)
        _require(inside, f"the code of step {index} lies outside tile memory")
    for buffer in package.buffers:
        check_buffer(buffer, tiles)
    for checkpoint in package.checkpoints:
        known = checkpoint.step < len(package.steps) and _all_below(checkpoint.tiles, tiles)
        _require(known, f"the checkpoint of {checkpoint.op!r} names a missing step or tile")


def _check_programs(package: Package) -> None:
    inputs, outputs, weights = ({b.name for b in side} for side in (package.inputs, package.outputs, package.weights))
    _require_unique((program.name for program in package.programs), "the program")
    for program in package.programs:
        known = program.step < len(package.steps) and inputs >= set(program.inputs) and outputs >= set(program.outputs)
        _require(known, f"program {program.name!r} names a missing step or binding")
    _require(weights >= set(package.state), "some state is not among the weights")


def validate(package: Package) -> None:
    """Raises IpuError at the first rule that the package breaks."""
    memory = (package.tile_memory_base, package.tile_memory_size)
    _require(memory == (SRAM_START, SRAM_BYTES), "its tile memory is not that of an IPU21")
    tiles = [int(image.physical_tile) for image in package.tiles]
    _require(tiles, "it has no tiles")
    padding = [int(image.physical_tile) for image in package.padding]
    _require(max(tiles + padding) < TILES, f"tile {max(tiles + padding)} does not exist")
    _require_unique(tiles + padding, "tile")
    _require(set(padding) == set(PHYSICAL[TILES - len(padding) :].tolist()), "its padding is not the last tiles")
    for image in package.tiles + package.padding:
        _check_image(image)
    listed = np.zeros(TILES + 1, bool)
    listed[tiles] = True
    _require_unique((binding.name for binding in package.bindings), "the binding name")
    for binding in package.bindings:
        _check_binding(binding, listed)
    _check_loader_tables(package, set(tiles))
    _check_our_tables(package)
    _check_programs(package)
