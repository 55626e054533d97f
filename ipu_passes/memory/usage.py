"""How full tiles are, and the error that says why a program does not fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ipu_passes.memory.demands import Demands
from ipu_passes.memory.image import HOST_WINDOW, Image
from ipu_target.holdings import Holding, holdings, main_cause
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_BYTES
from ipu_target.memory_map import FIXED_ROLES, UNPLACED, Buffer, OutOfMemoryError, Shortfall, describe_limit
from ipu_target.topology import TILES

WINDOW_BYTES = HOST_WINDOW[1] - HOST_WINDOW[0]
LARGEST_LISTED = 6


def tile_bytes(image: Image, buffers: Sequence[Buffer]) -> NDArray[np.int64]:
    """The bytes of each tile that the program ever uses."""
    total, reached = image.fixed_bytes.copy(), np.full(len(image.code), HOST_WINDOW[1])
    for buffer in sorted(buffers, key=lambda buffer: buffer.address):
        end, before = buffer.address + buffer.size, reached[buffer.tiles]
        total[buffer.tiles] += (end - np.maximum(before, buffer.address)).clip(min=0)
        reached[buffer.tiles] = np.maximum(before, end)
    return total


def fullest(demands: Demands, image: Image) -> tuple[int, int, int]:
    """The most bytes that are needed at once, however they are placed, and the step and tile that need them."""
    masks, steps = demands.masks, len(demands.step_origins)
    changes = np.zeros((steps + 1, len(masks)))
    for request in demands.requests:
        changes[request.first, request.group] += request.size
        changes[request.last + 1, request.group] -= request.size
    # Tiles that hold the same buffers differ only in their code, so one of each kind is enough.
    by_size = np.argsort(-image.fixed_bytes, kind="stable")
    kinds = {masks[:, tile].tobytes(): tile for tile in by_size[::-1].tolist()}
    tiles = sorted(kinds.values())
    needed = changes[:-1].cumsum(0) @ masks[:, tiles] + image.fixed_bytes[tiles]
    needed[1:-1] -= WINDOW_BYTES
    step, kind = np.unravel_index(needed.argmax(), needed.shape)
    return int(needed[step, kind]), int(step), tiles[kind]


def _bytes_of(held: Sequence[Holding], *roles: str) -> int:
    return sum(holding.size for holding in held if holding.role in roles)


def _advice(held: Sequence[Holding], image: Image, limit: int, tile: int) -> str:
    fixed = _bytes_of(held, *FIXED_ROLES)
    tensors, own = sum(holding.size for holding in held) - fixed, int(image.code[tile] + image.tables[tile])
    ideas = ["a larger --memory-budget"] if limit < SRAM_BYTES else []
    if fixed - own > limit:  # What every program needs.
        return f"a --memory-budget well above {fixed:,} bytes"
    if len(image.code) < TILES:
        ideas.append("more --tiles")
    if not image.is_possible or image.code[tile] > tensors:
        ideas += ["rolling equal layers into a repeat", "plans with fewer, larger transfers"]
    elif 2 * _bytes_of(held, "weight") > tensors:
        ideas += ["--precision f8", "fewer layers"]
    else:
        if 2 * _bytes_of(held, "input") > tensors:
            ideas.append("leaving out --replicate-inputs, if it is given")
        ideas += ["a smaller batch or sequence (--dim)", "removing pins, or pinning reduction=streamed"]
    return "; ".join(ideas)


def _listing(held: Sequence[Holding]) -> list[str]:
    tensors = [holding for holding in held if holding.role not in FIXED_ROLES]
    rows = [(holding.size, str(holding)) for holding in tensors[:LARGEST_LISTED]]
    rows += [(_bytes_of(held, "code", "tables"), "kernels, code, exchange rows and tables")]
    rows += [(_bytes_of(held, "runtime"), "the runtime and host transfers")]
    rows.sort(key=lambda row: -row[0])
    if rest := tensors[LARGEST_LISTED:]:
        rows.append((sum(holding.size for holding in rest), f"{len(rest)} smaller tensors"))
    return [f"{size:>11,}  {text}" for size, text in rows]


def _obstacle(image: Image, tensors: Sequence[Buffer], failed: int | None, limit: int) -> str:
    """Why placement did not succeed, where the bytes that are live at once do not explain it."""
    if not image.is_possible:
        room = INTERLEAVED_START - FETCH_AHEAD_BYTES - image.code_start
        return f"code and exchange rows need {image.code.max():,} bytes of executable memory, which has {room:,}"
    counted = "the budget counts every byte that a tile ever uses, the host window included"
    if failed is None:
        return f"{counted}, and that comes to {tile_bytes(image, tensors).max():,}"
    rules = "interleaved memory, memory elements and the host window"
    buffer = tensors[failed]
    gap = f"the {buffer.role} '{buffer.name}' ({buffer.size:,} bytes) found no gap that keeps the rules on {rules}"
    return f"{gap}; {counted}" if limit < SRAM_BYTES else gap


def out_of_memory(
    demands: Demands, image: Image, budget: int | None, addresses: Sequence[int], failed: int | None
) -> OutOfMemoryError:
    """The error for a program whose request number `failed` found no room, or that is too large to try."""
    last = len(demands.step_origins) - 1
    fixed, tensors = image.entries(last), demands.entries([max(address, UNPLACED) for address in addresses])
    (needed, step, tile), (limit, limit_text) = fullest(demands, image), describe_limit(budget)
    held, origin = holdings(fixed + tensors, tile, step), demands.step_origins[step]
    cause = main_cause(held, limit)
    if not image.is_possible:
        cause = _obstacle(image, tensors, failed, limit)
    elif needed <= limit:
        cause = f"{_obstacle(image, tensors, failed, limit)}; {cause}"
    caveat = "the sizes of code, exchange rows and tables are estimates"
    if needed > limit or not image.is_possible:
        caveat += ", and placement never ran"
    ends = {0: " (the host writes the inputs)", last: " (the host reads the outputs)"}
    where = f"at step {step}" + (f" ('{origin}')" if origin else ends.get(step, ""))
    available = f"{limit:,} are available" if limit == SRAM_BYTES else f"must keep to {limit_text}"
    lines = [
        f"the program does not fit in tile memory: tile {tile} needs {needed:,} bytes {where}, and {available}",
        f"cause: {cause}",
        *_listing(held),
        f"note: {caveat}",
        f"try: {_advice(held, image, limit, tile)}",
    ]
    name, index = ("", None) if failed is None else (tensors[failed].name, len(fixed) + failed)
    shortfall = Shortfall(budget, (tile, step), cause, caveat, index)
    return OutOfMemoryError("\n".join(lines), fixed + tensors, demands.step_origins, len(image.code), name, shortfall)
