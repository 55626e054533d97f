"""How full tiles are, and the error that says why a program does not fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ipu_passes.memory.demands import Demands
from ipu_passes.memory.image import HOST_WINDOW, Image
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_BYTES
from ipu_target.memory_map import UNPLACED, Buffer, OutOfMemoryError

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


def _describe(buffer: Buffer) -> str:
    owner = f" of '{buffer.op}'" if buffer.op else ""
    return f"{buffer.size:>11,}  {buffer.role} '{buffer.name}'{owner}"


def _advice(live: Sequence[Buffer], image: Image, budget: int | None, tile: int) -> str:
    weights, inputs, all_bytes = (
        sum(buffer.size for buffer in live if buffer.role.startswith(role)) for role in ("weight", "input", "")
    )
    ideas = ["a larger --memory-budget"] * (budget is not None and budget < SRAM_BYTES)
    ideas += ["more --tiles"] * (len(image.code) < 1472)
    if not image.is_possible or image.code[tile] > all_bytes:
        ideas += ["rolling equal layers into a repeat", "plans with fewer, larger transfers"]
    elif 2 * weights > all_bytes:
        ideas += ["--precision f8", "fewer layers"]
    else:
        ideas += ["leaving out --replicate-inputs, if it is given"] * (2 * inputs > all_bytes)
        ideas += ["a smaller batch or sequence (--dim)", "removing pins, or pinning reduction=streamed"]
    return "; ".join(ideas)


def out_of_memory(
    demands: Demands, image: Image, budget: int | None, addresses: Sequence[int], failed: int | None
) -> OutOfMemoryError:
    """The error for a program whose request number `failed` found no room, or that is too large to try."""
    buffers = demands.entries([max(address, UNPLACED) for address in addresses])
    needed, step, tile = fullest(demands, image)
    available = min(budget or SRAM_BYTES, SRAM_BYTES)
    live = [b for b in buffers if b.first_step <= step <= b.last_step and tile in b.tiles]
    live.sort(key=lambda buffer: -buffer.size)
    origin, rest = demands.step_origins[step], live[LARGEST_LISTED:]
    ends = {0: " (the host writes the inputs)", len(demands.step_origins) - 1: " (the host reads the outputs)"}
    lines = [
        f"the program does not fit in tile memory: tile {tile} needs {needed:,} bytes at step {step}"
        + (f" ('{origin}')" if origin else ends.get(step, ""))
        + f", and {available:,} are available"
    ]
    if not image.is_possible:
        room = INTERLEAVED_START - FETCH_AHEAD_BYTES - image.code_start
        lines.append(f"code and exchange rows need {image.code.max():,} bytes of executable memory, which has {room:,}")
    elif needed <= available and failed is not None:
        lines.append(
            f"'{buffers[failed].name}' ({buffers[failed].size:,} bytes) found no gap that keeps the rules on "
            "interleaved memory, memory elements and the host window"
        )
    lines += map(_describe, live[:LARGEST_LISTED])
    lines += [f"{sum(buffer.size for buffer in rest):>11,}  {len(rest)} smaller tensors"] * bool(rest)
    own = int(image.code[tile] + image.tables[tile])
    lines.append(f"{own:>11,}  code, exchange rows and tables")
    lines.append(f"{needed - own - sum(buffer.size for buffer in live):>11,}  kernels, runtime and host transfers")
    lines.append(f"try: {_advice(live, image, budget, tile)}")
    culprit = buffers[failed].name if failed is not None else live[0].name if live else ""
    entries = image.entries(len(demands.step_origins) - 1) + buffers
    return OutOfMemoryError("\n".join(lines), entries, demands.step_origins, len(image.code), culprit)
