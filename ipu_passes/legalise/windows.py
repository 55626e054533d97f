"""The convolutions and pools that run as other ops."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ipu_device.kernels.conv_code import MAX_PIXEL_STRIDE
from ipu_dialects import graph
from ipu_dialects.graph import ConvOp, PoolOp
from ipu_dialects.graph.builder import Graph, Tensor
from ipu_dialects.graph.convolution import Axis
from ipu_dialects.graph.windows import depth_to_space, unfolded_conv, unfolded_pool
from ipu_dialects.settings import Settings, stored_settings
from ipu_passes.legalise.added import InPlace
from ipu_passes.legalise.support import misfit
from ipu_passes.lowerings.gemm import GemmLowering
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.options import parse_pin
from ipu_passes.plan_file import read_plan_file
from ipu_target.block import PANEL_COLUMNS
from ipu_target.numbers import ceil_div

MAX_TAPS = 4096
"""A tile holds a whole window of a panel of channels, so larger ones go through a GEMM or a reduction."""
MAX_CONV_TAPS = 256
UNFOLDED_KEYS = {*GemmLowering.keys, "parts"}
PARTS = linear(32, name="expand-window")


def _spread(g: Graph, x: Tensor, axis: int, step: int) -> Tensor:
    """With `step - 1` zeros after each element along an axis."""
    head, tail = x.shape[: axis + 1], x.shape[axis + 1 :]
    high = [*[0] * len(head), step - 1, *[0] * len(tail)]
    return g.pad(x.reshape(*head, 1, *tail), [0] * len(high), high).reshape(*head[:-1], -1, *tail)


def _phase_weights(g: Graph, weights: Tensor, axes: Sequence[Axis], groups: int) -> Tensor:
    """`[groups * phases * features, *taps, C]`: for each phase of the result, the taps that reach it, reversed."""
    rank, features = len(axes), weights.shape[0] // groups
    for number, axis in enumerate(axes, 1):
        weights = _spread(g, weights, number, axis.dilation)[(slice(None),) * number + (slice(axis.span),)]
    weights = g.pad(weights, [0] * (rank + 2), [0, *(-axis.span % axis.stride for axis in axes), 0])
    taps = [ceil_div(axis.span, axis.stride) for axis in axes]
    digits = [size for count, axis in zip(taps, axes, strict=True) for size in (count, axis.stride)]
    order = 0, *range(3, 2 * rank + 2, 2), 1, *range(2, 2 * rank + 2, 2), -1
    weights = weights.reshape(groups, features, *digits, -1).transpose(*order).reshape(-1, *taps, weights.shape[-1])
    return weights[(slice(None), *[slice(None, None, -1)] * rank)]


def _by_phases(g: Graph, op: ConvOp, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """A transposed convolution as a plain one, with features for each phase of the strides. No zero is inserted."""
    axes = op.axes
    strides, weights = [axis.stride for axis in axes], _phase_weights(g, weights, axes, op.groups)
    operands = [x, weights]
    if bias is not None:
        repeated = (op.groups, math.prod(strides), bias.shape[0] // op.groups)
        operands.append(g.broadcast(bias.reshape(op.groups, 1, -1), repeated).reshape(-1))
    firsts = [axis.low // axis.stride for axis in axes]
    ends = [ceil_div(axis.low + axis.count, axis.stride) for axis in axes]
    low = [taps - 1 - first for taps, first in zip(weights.shape[1:-1], firsts, strict=True)]
    high = [max(0, end - axis.size) for end, axis in zip(ends, axes, strict=True)]
    y = g.conv(*operands, low=[max(0, n) for n in low], high=high, groups=op.groups)
    starts = [axis.low % axis.stride + max(0, -n) * axis.stride for axis, n in zip(axes, low, strict=True)]
    return g.slice(depth_to_space(g, y, strides, op.groups), [0, *starts, 0], op.shape)


def _suits_gemm(op: ConvOp) -> bool:
    """Patches that tile an image of few channels are a mere rearrangement, and huge kernels fit no tile."""
    axes = op.axes
    taps, channels = math.prod(axis.kernel for axis in axes), graph.shape_of(op.input)[-1]
    tiled = all(axis.stride == axis.kernel and axis.dilation == 1 and not axis.low for axis in axes)
    if tiled and taps > 1 and channels < PANEL_COLUMNS:
        return True
    return taps > MAX_CONV_TAPS or (axes[-1].kernel > 1 and axes[-1].stride > MAX_PIXEL_STRIDE)


@dataclass
class ExpandWindows(RewritePattern):
    context: PassContext
    pins: Mapping[str, Mapping[str, str]]
    unfold_all: bool

    def _unfolds(self, op: ConvOp | PoolOp) -> bool:
        pin = {**(op.plan or {}), **self.pins.get(op.label or "", {})}
        # Only the unfolded form has an op of its own for the bias.
        if self.unfold_all or UNFOLDED_KEYS & set(pin) or f"{op.label}.add" in self.pins:
            return True
        if math.prod(axis.span for axis in op.axes) > MAX_TAPS:
            return True
        if isinstance(op, PoolOp):
            return False
        in_f8 = pin.get("precision", stored_settings(op).get("precision")) == "f8"
        return in_f8 or _suits_gemm(op) or misfit(op, self.context.settings.target) is not None

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not isinstance(op, ConvOp | PoolOp) or not op.parent:
            return
        if isinstance(op, ConvOp) and op.transposed:
            build = _by_phases
        elif self._unfolds(op):
            build = unfolded_conv if isinstance(op, ConvOp) else unfolded_pool
        else:
            return
        g = InPlace(op.parent)
        g.location = op.location
        result = build(g, op, *(Tensor(g, value) for value in op.operands))  # pyright: ignore[reportArgumentType]
        self.context.admit(PARTS, ops=len(g.made))
        for part in g.made:
            part.detach()
            if isinstance(part, graph.ProductOp | graph.ReduceOp):
                part.attributes = dict(op.attributes)
            elif op.label and part.operands:
                part.label = f"{op.label}.{part.name.rpartition('.')[2]}"
        rewriter.replace(op, g.made, [result.value])


def _wishes(settings: Settings) -> tuple[dict[str, dict[str, str]], bool]:
    """What pins and the plan file ask of each label, and whether the file is from before there were these ops."""
    document = read_plan_file(settings.plan) if settings.plan else {"plans": {}}
    saved = ((label, plan) for label, plan in document["plans"].items() if isinstance(plan, dict))
    pins: dict[str, dict[str, str]] = {}
    for label, plan in itertools.chain(saved, map(parse_pin, settings.pin)):
        pins.setdefault(label, {}).update(plan)
    return pins, document.get("version") == 1


@dataclass(frozen=True)
class ExpandWindowsPass(Pass):
    """Makes transposed convolutions plain, and unfolds the windows that suit a GEMM or a reduction better."""

    name = "graph-expand-windows"
    stage = "graph"
    contract = linear(0, workspace=64, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if any(isinstance(op, ConvOp | PoolOp) for op in module.walk()):
            context.admit(PARTS, ops=sum(1 for _ in module.walk()))
            context.rewrite(module, [ExpandWindows(context, *_wishes(context.settings))])
