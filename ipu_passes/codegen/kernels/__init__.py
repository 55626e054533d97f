"""The outlines of the built-in kernels. Their declarations and numerics are in `ipu_device.kernels`."""

from collections.abc import Callable

from ipu_passes.codegen.kernels import norm, pointwise, reduce, softmax
from ipu_passes.codegen.outlines.walks import Outliner

OUTLINES: dict[str, Callable[[Outliner], None]] = {
    "pointwise": pointwise.pointwise,
    "reduce": reduce.reduce,
    "scan": reduce.scan,
    "gather": reduce.gather,
    "norm": norm.norm,
    "norm_statistics": norm.statistics,
    "norm_apply": norm.apply,
    "softmax": softmax.softmax,
    "merge": softmax.merge,
}
