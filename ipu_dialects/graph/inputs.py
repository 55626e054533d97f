"""Arrays for a graph's inputs: read from a file, or drawn from a seed."""

import io
import math
import zipfile
from collections.abc import Sequence
from typing import IO

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects.graph.pointwise import MaxOp, MinOp, SelectOp
from ipu_dialects.graph.program import inputs_of
from ipu_dialects.graph.rows import GatherOp
from ipu_dialects.graph.selection import ScatterOp
from ipu_dialects.graph.types import FLOATS, Array, convert, dtype_of, shape_of
from ipu_dialects.graph.views import ViewOp
from ipu_target.errors import IpuError
from ipu_target.files import PathLike, read_bytes

MAX_ARRAY_FILE_BYTES = 1 << 30


def _read_npy(file: IO[bytes]) -> Array:
    """The header is checked first, since numpy would allocate whatever it claims."""
    formats = np.lib.format
    read_header = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind not in "fiub":
        raise ValueError(f"expected numbers, got {dtype}")
    if math.prod(shape) * dtype.itemsize > MAX_ARRAY_FILE_BYTES:
        raise ValueError(f"an array is larger than the limit of {MAX_ARRAY_FILE_BYTES:,} bytes")
    file.seek(0)
    return np.asarray(formats.read_array(file, allow_pickle=False), dtype.newbyteorder("="), order="C")


def read_arrays(path: PathLike, names: Sequence[str] = ()) -> dict[str, Array]:
    """The arrays of an .npz file. An .npy file stands for the only one of `names`, or else has the key ""."""
    file = io.BytesIO(read_bytes(path, MAX_ARRAY_FILE_BYTES))
    try:
        if not file.getvalue().startswith(b"PK"):
            if len(names) > 1:
                raise IpuError(f"{path}: the inputs are {', '.join(names)}; save them by name with numpy.savez")
            return {names[0] if names else "": _read_npy(file)}
        with zipfile.ZipFile(file) as archive:
            return {name.removesuffix(".npy"): _read_npy(archive.open(name)) for name in archive.namelist()}
    except IpuError:
        raise
    except Exception as error:  # Damage surfaces from zipfile, zlib, and the Python tokenizer that numpy uses.
        raise IpuError(f"{path}: not a usable .npz or .npy file: {error}") from None


def _index_limit(value: SSAValue, depth: int = 6) -> int | None:
    """The smallest table that `value` indexes, directly or through a few views, clamps and selects."""
    limits: list[int | None] = []
    for use in value.uses:
        if isinstance(op := use.operation, GatherOp | ScatterOp) and use.index == 1:
            limits.append(shape_of(op.data)[op.axis])
        elif isinstance(op, ViewOp | MinOp | MaxOp | SelectOp) and dtype_of(value) == "i32" and depth:
            limits.append(_index_limit(op.result, depth - 1))
    return min(filter(None, limits), default=None)


def seeded_inputs(module: ModuleOp, seed: int = 0) -> dict[str, Array]:
    """Standard normal floats, and indices in range. Other integers and booleans look like masks: mostly 1."""
    random = np.random.default_rng(seed)
    arrays: dict[str, Array] = {}
    for name, op in inputs_of(module).items():
        if op.dtype in FLOATS:  # Values of f16, so that every precision sees the same input.
            array = random.standard_normal(op.shape, np.float32).astype(np.float16)
        elif limit := _index_limit(op.result):
            array = random.integers(limit, size=op.shape)
        else:
            array = np.array(random.random(op.shape) < 0.8)
            array[(..., 0) if op.shape else ...] = True  # No row hides everything.
        arrays[name] = convert(array, op.dtype)
    return arrays
