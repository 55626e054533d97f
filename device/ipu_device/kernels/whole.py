"""A kernel's numerics on whole row-major tensors, which is what `graph.kernel_call` means."""

from collections.abc import Mapping, Sequence

import numpy as np

from ipu_device.kernels.kernel import Call, Specialisation, as_params
from ipu_device.kernels.registry import kernels
from ipu_target.block import Block, Shape, row_major
from ipu_target.errors import IpuError
from ipu_target.numbers import is_float

Typed = Sequence[tuple[Shape, str]]


def evaluate_whole(
    name: str, params: Mapping[str, str], results: Typed, inputs: Typed, arrays: Sequence[np.ndarray]
) -> tuple[np.ndarray, ...]:
    if (kernel := kernels().get(name)) is None:
        raise IpuError(f"no kernel named '{name}' has reference numerics; load its plug-in with --load-plugin")
    blocks = [Block(dtype, shape, row_major(len(shape)), (1,) * len(shape)) for shape, dtype in (*results, *inputs)]
    used = tuple(block.extents for block in blocks)
    spec = Specialisation(
        name, tuple(blocks[: len(results)]), tuple(blocks[len(results) :]), as_params(params), (used,)
    )
    try:
        kernel.check(spec)
    except ValueError as error:
        raise IpuError(f"the kernel '{name}' {error}") from None
    values = [array.astype(np.float32 if array.dtype.kind == "f" else np.int32)[None] for array in arrays]
    computed = kernel.compute(Call(spec, values, used, np.zeros((1, len(kernel.origins(spec))), np.int64)))
    types = [np.float32 if is_float(dtype) else bool if dtype == "i1" else np.int32 for _, dtype in results]
    return tuple(result[0].astype(dtype) for result, dtype in zip(computed, types, strict=True))
