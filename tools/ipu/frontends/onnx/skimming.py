"""Reads an ONNX model without its large float weights, for a caller that needs only their shapes."""

import math
import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from ipu_dialects.graph import Array

LARGE_ELEMENTS = 4096
BLANK = "left unread"
"""The doc string of a tensor whose data was skipped."""

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_FIXED_BYTES = {1: 8, 5: 4}
_DELIMITED = 2


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            break
    return value, at


def _fields(data: mmap.mmap, span: slice, wanted: int) -> tuple[bytes, list[slice]]:
    """A protobuf message without the field `wanted`, and where each value of that field lies."""
    rest, found, at = [], [], span.start
    while at < span.stop:
        key, body = _varint(data, at)
        size, after = (_FIXED_BYTES[key & 7], body) if key & 7 in _FIXED_BYTES else _varint(data, body)
        end = after + size if key & 7 else after
        if end > span.stop:
            raise IndexError("a field runs past its message")
        if key == wanted << 3 | _DELIMITED:
            found.append(slice(after, end))
        else:
            rest.append(data[at:end])
        at = end
    return b"".join(rest), found


def _initializers(data: mmap.mmap, spans: list[slice]) -> Iterator[TensorProto]:
    for span in spans:
        rest, raw = _fields(data, span, _RAW_DATA)
        tensor = TensorProto.FromString(rest)
        if tensor.data_type in _FLOATS and math.prod(tensor.dims) > LARGE_ELEMENTS:
            tensor = TensorProto(name=tensor.name, dims=tensor.dims, data_type=TensorProto.FLOAT, doc_string=BLANK)
        elif raw:
            tensor.raw_data = data[raw[-1]]
        yield tensor


def skim(path: Path) -> ModelProto:
    """Raises DecodeError, IndexError or ValueError if the file is not a model."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        rest, graphs = _fields(data, slice(0, len(data)), _GRAPH)
        model = ModelProto.FromString(rest)
        for span in graphs:
            rest, initializers = _fields(data, span, _INITIALIZER)
            model.graph.MergeFromString(rest)
            model.graph.initializer.extend(_initializers(data, initializers))
    return model


def stand_in(tensor: TensorProto) -> Array:
    """Ordinary values of a blank tensor's shape, which vary along every axis and take almost no memory."""
    values = np.linspace(0.01, 0.02, sum(tensor.dims), dtype=np.float32)
    return np.lib.stride_tricks.as_strided(values, tensor.dims, [values.itemsize] * len(tensor.dims), writeable=False)
