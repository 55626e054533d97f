"""The outlines of the built-in kernels. Their declarations and numerics are in `ipu_device.kernels`."""

from collections.abc import Callable

from ipu_passes.codegen.kernels import decoding, norm, pointwise, pool, reduce, selection, softmax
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
    "sum_parts": decoding.sum_parts,
    "cache_write": decoding.cache_write,
    "attend": decoding.attend,
    "merge_parts": decoding.merge_parts,
    "scatter": selection.scatter,
    "pick": selection.pick,
    "pool": pool.pool,
}
