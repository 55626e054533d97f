"""Whether a package is complete: whether the loader of osmarks/ipu-stack could start it, by that project's rules."""

from collections.abc import Iterator

import numpy as np

from ipu_target.memory import LOADABLE_END, LOADABLE_START
from ipu_target.package.model import EXECUTE, HostCall, Package, TileImage
from ipu_target.topology import TILES

_NAMED = 4


def _end(image: TileImage) -> int:
    return max((segment.address + segment.memory_size for segment in image.segments), default=LOADABLE_START)


def _image_obstacle(image: TileImage) -> str:
    if min((segment.address for segment in image.segments), default=0) != LOADABLE_START:
        return f"does not begin at {LOADABLE_START:#x}"
    if _end(image) > LOADABLE_END:
        return f"passes {LOADABLE_END:#x}, the end of what the loader can fill"
    first = min(image.segments, key=lambda segment: segment.address)
    if image.entry_point != LOADABLE_START or not first.flags & EXECUTE or not first.data:
        return f"has no entry at {LOADABLE_START:#x}, where the loader starts it"
    return ""


def _tile_obstacles(images: list[TileImage]) -> Iterator[str]:
    if len(images) != TILES:
        yield f"it has images for {len(images):,} tiles, and a card needs all {TILES:,}"
    faulty = ((image.physical_tile, obstacle) for image in images if (obstacle := _image_obstacle(image)))
    if fault := next(faulty, None):
        yield f"the image of physical tile {fault[0]} {fault[1]}"


def _call_obstacles(call: HostCall, attached: list[int]) -> Iterator[str]:
    barriers = 2 * (len(call.input_batch_ends) + len(call.output_batch_ends))
    if not barriers - 1 <= call.phases <= barriers:
        yield f"the host call {call.name!r} releases {call.phases} barriers, and its batches have {barriers}"
    if not np.isin(np.concatenate([call.inputs["page"], call.outputs["page"]]), attached).all():
        yield f"the host call {call.name!r} uses a page that is never attached"


def obstacles(package: Package) -> list[str]:
    """Why a valid package cannot boot. It is complete if there is no reason."""
    if package.summary and package.format_version < 2:
        return ["it is in format 1, which holds no kernel code; compile it again"]
    found = []
    if missing := [kernel.symbol for kernel in package.kernels if not kernel.has_code]:
        more = f" and {len(missing) - _NAMED} more" if len(missing) > _NAMED else ""
        found.append(f"it has no machine code for {', '.join(missing[:_NAMED])}{more}")
    if not package.host_exchange.calls:
        return [*found, "it has no host calls"]
    found += _tile_obstacles(package.tiles + package.padding)
    for call in package.host_exchange.calls:
        found += _call_obstacles(call, package.host_exchange.attach_order)
    return found
