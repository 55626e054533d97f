"""The outlines of the built-in kernels. Their declarations and numerics are in `ipu_device.kernels`."""

from collections.abc import Callable

from ipu_device.kernels import declaration
from ipu_passes.codegen.kernels import decoding, fused, norm, pointwise, pool, reduce, selection, softmax
from ipu_passes.codegen.outlines.walks import Outliner

OUTLINES: dict[str, Callable[[Outliner], None]] = {
    "pointwise": pointwise.pointwise,
    "widen": pointwise.widen,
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
    "fused": lambda k: fused.fused(k, write_outline),
}


def write_outline(k: Outliner) -> None:
    """That of a built-in kernel, or the one that a plug-in's declares."""
    OUTLINES.get(k.spec.kernel, declaration(k.spec).outline)(k)
