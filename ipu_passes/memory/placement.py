"""Places every buffer in the tile memory that code and tables leave."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from ipu_passes.manager import PassContext, linear
from ipu_passes.memory.allocator import UNPLACED, Span, allocate, most_tries
from ipu_passes.memory.demands import Demand, Demands, estimate_images, gather_demands
from ipu_passes.memory.image import HOST_WINDOW, Image
from ipu_passes.memory.usage import fullest, out_of_memory, tile_bytes
from ipu_target.errors import IpuError
from ipu_target.memory import INTERLEAVED_START, LOADABLE_END, SRAM_BYTES, SRAM_END, SRAM_START
from ipu_target.memory_map import OutOfMemoryError

ATTEMPT = linear(0, name="place-attempt", rows=1, row_bytes=200, keeps=0)
# Room for rows is reserved generously if it can be, because too little means placing and scheduling again.
# The last factor allows for rows that turn out short, or can be shared.
ROW_FACTORS = (1.4, 1.0, 0.6, 0.1)


@dataclass(frozen=True)
class Placement:
    demands: Demands
    addresses: list[int]
    max_tile_bytes: int


def allowed_spans(request: Demand, image: Image, arena: Span = (SRAM_START, SRAM_END)) -> list[Span]:
    """Where a buffer may lie. Between host transfers, their window is scratch for temporaries."""
    start = max(image.end, arena[0], INTERLEAVED_START * request.interleaved)
    end = min(arena[1], LOADABLE_END if request.bound else SRAM_END)
    return [HOST_WINDOW] * (not request.bound and not request.interleaved) + [(start, end)] * (start < end)


def _arenas(image: Image, budget: int) -> list[Span]:
    """All of memory, and then stretches so short that whatever is placed in them keeps the budget."""
    room = (budget - int(image.fixed_bytes.max())) & -32
    if budget >= SRAM_BYTES or room < 0:
        return [(SRAM_START, SRAM_END)]
    starts = (min(INTERLEAVED_START, SRAM_END - room), min(INTERLEAVED_START - (room // 2 & -32), SRAM_END - room))
    return [(SRAM_START, SRAM_END), *((start, start + room) for start in dict.fromkeys(starts))]


def budget_of(context: PassContext) -> int:
    """The bytes that a tile may use. Refuses a target whose memory is not that of one IPU21."""
    target = context.settings.target
    if target.tile_bytes != SRAM_BYTES:
        raise IpuError(
            f"the target '{target.name}' has tile_bytes = {target.tile_bytes:,}, but the ipu back end knows only the "
            f'memory map of {SRAM_BYTES:,} bytes; to use less, pass --memory-budget, or else set backend = "none"'
        )
    if target.chips != 1:
        raise IpuError(
            f"the target '{target.name}' has chips = {target.chips}, but the ipu back end exchanges only inside one "
            'chip; set chips = 1, or backend = "none"'
        )
    return min(context.settings.memory_budget or SRAM_BYTES, SRAM_BYTES)


def place_around(demands: Demands, images: Sequence[Image], context: PassContext, thorough: bool = True) -> Placement:
    """A placement around the first of `images` that leaves room for one. Raises OutOfMemoryError if none does."""
    requests, budget = demands.requests, budget_of(context)
    addresses, failed, tries = [UNPLACED] * len(requests), None, most_tries(requests)
    for image, persist in [(image, False) for image in images] + [(images[-1], True)] * thorough:
        if not image.is_possible or fullest(demands, image)[0] > budget:
            continue
        for arena in _arenas(image, budget):
            for request in requests:
                request.allowed = allowed_spans(request, image, arena)
            allocation = allocate(requests, demands.masks, persist, lambda: context.admit(ATTEMPT, rows=tries))
            context.visit(allocation.tries)
            addresses, failed = allocation.addresses.tolist(), allocation.failed
            if failed is None and (used := int(tile_bytes(image, demands.entries(addresses)).max())) <= budget:
                return Placement(demands, addresses, used)
    raise out_of_memory(demands, images[-1], context.settings.memory_budget, addresses, failed)


def place(function: FuncOp, context: PassContext) -> Placement:
    """Places a low program around an estimate of its code, without changing it."""
    demands = gather_demands(function, context)
    return place_around(demands, estimate_images(function, context, ROW_FACTORS), context)


def fits(function: FuncOp, context: PassContext, thorough: bool) -> bool:
    """Whether a low program can be placed around a fair estimate of its code."""
    try:
        place_around(gather_demands(function, context), estimate_images(function, context, (1.0,)), context, thorough)
    except OutOfMemoryError:
        return False
    return True


def room_for_tensors(function: FuncOp, context: PassContext) -> int:
    """About how many bytes of tensors can be live at once. The host window is left as a margin for gaps."""
    (image,) = estimate_images(function, context, (1.0,))
    return budget_of(context) - int(image.fixed_bytes.max())
