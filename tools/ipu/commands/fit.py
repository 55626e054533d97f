"""Says from shapes alone whether a plain plan of a model fits, with its headroom and rough simulated cycles.

Exits with 1 if it does not. Only a compile is sure: this places and schedules nothing.

Example:
  ipu fit example:siglip --largest batch
"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from ipu import console
from ipu.commands import arguments
from ipu_target.errors import IpuError

if TYPE_CHECKING:
    from ipu_passes.planning.fit import Fit

LARGEST_SIZE = 1 << 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("--largest", metavar="DIM", help="find the largest size of this dimension that fits")
    arguments.add_json(parser)
    arguments.add_options(parser)


def _estimate(args: argparse.Namespace, dims: dict[str, int]) -> "Fit":
    from ipu.frontends.models import load_model
    from ipu_dialects.stages import stage_of
    from ipu_passes.planner import estimate_fit

    options = arguments.given_options(args)
    model = load_model(args.model, dims, options.get("weights"))
    if stage_of(model.module) != "graph":
        raise IpuError(f"{args.model}: 'ipu fit' takes a graph, and this is already lowered; try 'ipu compile'")
    return estimate_fit(model.module, arguments.manager_for(args, model), options)


def _largest(fits: Callable[[int], bool]) -> int:
    """Grows by fours and then bisects. Sizes past 200 are found to within half a percent."""
    low, high = 1, 4
    while high <= LARGEST_SIZE and fits(high):
        low, high = high, 4 * high
    while high - low > max(1, low // 200) and low < LARGEST_SIZE:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def run(args: argparse.Namespace) -> int:
    dims, extra = arguments.given_dims(args), {}

    def fits(size: int) -> bool:
        try:
            return _estimate(args, dims | {args.largest: size}).fits
        except IpuError:
            return False  # Size 1 was accepted, so this one is past a limit of the model's own.

    if args.largest:
        size = _largest(fits) if _estimate(args, dims | {args.largest: 1}).fits else 0
        dims[args.largest], extra = max(size, 1), {"dim": args.largest, "largest": size}
    fit = _estimate(args, dims)
    headroom = fit.available - fit.needed
    if args.json:
        figures = {"max_tile_bytes": fit.needed, "available_bytes": fit.available, "headroom_bytes": headroom}
        console.print_json({"fits": fit.fits, **figures, "cycles": fit.cycles, **extra})
    else:
        spare = f"{headroom:,} to spare" if headroom >= 0 else f"{-headroom:,} too many"
        fields = [("largest", f"{args.largest}={extra['largest']}")] if extra else []
        fields += [("fits", "yes" if fit.fits else f"no; try {fit.remedies}")]
        fields += [("memory", f"about {fit.needed:,} of {fit.available:,} bytes on the fullest tile, {spare}")]
        console.print_fields(fields + [("cycles", f"roughly {fit.cycles or 0:,} simulated")] * (fit.cycles is not None))
    return 0 if fit.fits else 1
