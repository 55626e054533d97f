"""Checks the addresses that a low program comes with. A person or an earlier release may have chosen them."""

from collections.abc import Iterator, Sequence

import numpy as np

from ipu_dialects.base import error_at
from ipu_passes.memory.allocator import element_ceiling, element_floor
from ipu_passes.memory.demands import Demands
from ipu_passes.memory.image import Image
from ipu_passes.memory.placement import allowed_spans


def _overlaps(demands: Demands, addresses: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The pairs of buffers that are live at once, on one tile and at one address."""
    lives = [(request.first, request.last, request.group) for request in demands.requests]
    first, last, group = np.array(lives, np.int64).reshape(-1, 3).T
    order = np.argsort(addresses, kind="stable")
    stops = np.searchsorted(np.array(addresses)[order], np.add(addresses, sizes)[order])
    for place, (index, stop) in enumerate(zip(order.tolist(), stops.tolist(), strict=True)):
        others = order[place + 1 : stop]
        for other in others[(first[others] <= last[index]) & (last[others] >= first[index])].tolist():
            if (demands.masks[group[index]] & demands.masks[group[other]]).any():
                yield min(index, other), max(index, other)


def given_addresses(demands: Demands) -> list[int]:
    """Refuses a buffer that has no address, or that shares its bytes with another while both are live."""
    buffers, addresses = demands.buffers, []
    for buffer in buffers:
        if buffer.address is None:
            raise error_at(buffer, f"buffer '{buffer.label.data}' has no address; run low-place first")
        addresses.append(buffer.address.value.data)
    for a, b in _overlaps(demands, addresses, [buffer.size.value.data for buffer in buffers]):
        tile = (buffers[a].mask() & buffers[b].mask()).argmax()
        step = max(demands.requests[a].first, demands.requests[b].first)
        raise error_at(
            buffers[b],
            f"buffer '{buffers[b].label.data}' at {addresses[b]:#x} overlaps '{buffers[a].label.data}' at "
            f"{addresses[a]:#x} on tile {tile}, and both are live at step {step}; move one, or run low-place",
        )
    return addresses


def keeps_rules(demands: Demands, addresses: Sequence[int]) -> bool:
    """Whether the addresses give every kernel its alignment, its over-read and its distinct elements."""
    placed = list(zip(demands.requests, addresses, strict=True))
    spans = [(element_floor(address), element_ceiling(address + request.size)) for request, address in placed]
    for (request, address), (start, end) in zip(placed, spans, strict=True):
        if address % request.alignment or any(spans[i][0] < end and start < spans[i][1] for i in request.apart):
            return False
    return not any(_overlaps(demands, addresses, [request.size for request in demands.requests]))


def keeps_clear(demands: Demands, addresses: Sequence[int], image: Image) -> bool:
    """Whether every buffer lies where the image allows it."""
    return image.is_possible and all(
        any(start <= address <= end - request.size for start, end in allowed_spans(request, image))
        for request, address in zip(demands.requests, addresses, strict=True)
    )
