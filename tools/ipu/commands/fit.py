"""Says from shapes alone whether a model fits, with its headroom and predicted cycles. It reads no weights.

It plans and places the model as a compile would. A decoder's checkpoint is taken as 'ipu generate' compiles it, and so
is an ONNX decoder if --context is given. For a model that is too large, it tries what might help, and exits with 1.

Examples:
  ipu fit example:siglip --largest batch
  ipu fit hf:HuggingFaceTB/SmolLM2-135M-Instruct --context 2048
"""

import argparse
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ipu import console
from ipu.commands import arguments
from ipu.commands.generate import add_decoder_options
from ipu_target.errors import IpuError, UsageError

if TYPE_CHECKING:
    from ipu.frontends.decoders import Decoder
    from ipu_dialects.settings import Settings
    from ipu_passes.planning.fit import Fit

LARGEST_SIZE = 1 << 24
CONTEXT = "context"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser, ", or a checkpoint")
    help = "find the largest size of this dimension that fits; a decoder has 'context'"
    parser.add_argument("--largest", metavar="DIM", help=help)
    add_decoder_options(parser)
    arguments.add_json(parser)
    arguments.add_options(parser)


def _decoder(args: argparse.Namespace) -> "Decoder | None":
    """The model as `ipu generate` would take it, if that is what is asked about."""
    from ipu.frontends.checkpoints import CONFIG, FAMILIES
    from ipu.frontends.checkpoints.files import Folder
    from ipu.frontends.decoders import is_onnx_file, read_decoder

    asked = args.context is not None or args.weight_bits is not None
    if asked and args.dim:
        raise UsageError("--context and --weight-bits are for generating text, which takes no --dim")
    is_folder = (args.model.startswith("hf:") or os.path.isdir(args.model)) and not is_onnx_file(args.model)
    if asked or (is_folder and not args.dim and Folder.of(args.model).json(CONFIG).get("model_type") in [*FAMILIES]):
        return read_decoder(args.model, shapes_only=True)
    return None


class _Trials:
    """Asks about one model under any changes to the options, the dimensions, the context or the weights' bits."""

    def __init__(self, args: argparse.Namespace):
        from ipu.frontends.foreign import without_weights

        self.args, self.decoder = args, _decoder(args)
        self.source = None if self.decoder else without_weights(args.model)
        self.dims = arguments.given_dims(args) | ({CONTEXT: args.context} if args.context is not None else {})
        if self.decoder and args.largest not in (None, CONTEXT):
            raise UsageError(f"a decoder's only dimension is '{CONTEXT}', not '{args.largest}'")

    def __call__(self, **changes: Any) -> "tuple[Fit, Settings]":
        from ipu.frontends.decoders import choose_context
        from ipu.frontends.models import Model, load_model
        from ipu.generation import model_and_options
        from ipu_dialects.settings import settings
        from ipu_dialects.stages import stage_of
        from ipu_passes.planner import estimate_fit
        from ipu_passes.planning.fit import SmallWeights

        bits, dims = changes.pop("weight_bits", self.args.weight_bits or 16), self.dims | changes.pop("dims", {})
        options = arguments.given_options(self.args) | changes
        if self.decoder:
            context = choose_context(self.decoder, dims.get(CONTEXT))
            model, options = model_and_options(self.decoder, context, bits, options)
        else:
            model = load_model(self.source, dims, options.get("weights"))
        if stage_of(model.module) != "graph":
            raise IpuError(
                f"{self.args.model}: 'ipu fit' takes a graph, and this is already lowered; try 'ipu compile'"
            )
        model = Model(model.name, model.module, SmallWeights(model.weights.arrays, model.weights.path), None)
        return estimate_fit(model.module, arguments.manager_for(self.args, model), options), settings(model.module)

    def fits(self, **changes: Any) -> bool:
        """With the least effort: what fits then fits with more."""
        try:
            return self(effort=0, **changes)[0].fits
        except IpuError:
            return False  # The model was accepted as it is, so the change is past a limit of its own.

    def _changes(self, settings: "Settings") -> Iterator[dict[str, Any]]:
        """What might help, the mildest first. Each change is on top of those before it."""
        from ipu.frontends.checkpoints import Checkpoint

        if settings.memory_budget is not None:
            yield {"memory_budget": settings.target.tile_bytes}
        if settings.tiles < settings.target.tiles:
            yield {"tiles": settings.target.tiles}
        if settings.precision == "f32":
            yield {"precision": "f16"}
        if isinstance(self.decoder, Checkpoint):
            yield from ({"weight_bits": bits} for bits in (8, 4) if bits < (self.args.weight_bits or 16))
        elif not self.decoder and settings.precision != "f8" and "f8" in settings.target.formats:
            yield {"precision": "f8"}

    def remedy(self, settings: "Settings") -> str | None:
        """The flags with which the model does fit."""
        changes: dict[str, Any] = {}
        for change in self._changes(settings):
            if self.fits(**(changes := changes | change)):
                return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in changes.items())
        return None


def _largest(fits: Callable[[int], bool], low: int) -> int:
    """From a size that fits, grows by fours and then bisects. Sizes past 200 are found to within half a percent."""
    high = 4 * low
    while high <= LARGEST_SIZE and fits(high):
        low, high = high, 4 * high
    while high - low > max(1, low // 200) and low < LARGEST_SIZE:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _verdict(fit: "Fit", remedy: str | None) -> str:
    if fit.fits or remedy:
        return "yes" if fit.fits else f"no, but it does with {remedy}"
    return f"no; it would need at least {fit.chips} chip(s), or a smaller size, which --largest DIM finds"


def run(args: argparse.Namespace) -> int:
    trial, extra = _Trials(args), {}
    if args.largest:
        least = 2 if trial.decoder else 1
        fits = trial(effort=0, dims={args.largest: least})[0].fits
        size = _largest(lambda size: trial.fits(dims={args.largest: size}), least) if fits else 0
        trial.dims[args.largest], extra = max(size, least), {"dim": args.largest, "largest": size}
    fit, settings = trial()
    headroom, remedy = fit.available - fit.needed, None if fit.fits else trial.remedy(settings)
    if args.json:
        figures = {"max_tile_bytes": fit.needed, "available_bytes": fit.available, "headroom_bytes": headroom}
        advice = {"chips": fit.chips, "remedy": remedy}
        console.print_json({"fits": fit.fits, **figures, "cycles": fit.cycles, **advice, **extra})
        return 0 if fit.fits else 1
    spare = (
        f"{headroom:,} to spare" if fit.fits else f"{-headroom:,} too many" if headroom < 0 else "but no gaps for them"
    )
    fields = [("largest", f"{args.largest}={extra['largest']}")] if extra else []
    fields.append(("fits", _verdict(fit, remedy)))
    fields.append(("memory", f"about {fit.needed:,} of {fit.available:,} bytes on the fullest tile, {spare}"))
    if fit.fits:
        fields.append(("cycles", f"{fit.cycles:,} predicted for the simulator{', a token' if trial.decoder else ''}"))
    console.print_fields(fields)
    return 0 if fit.fits else 1
