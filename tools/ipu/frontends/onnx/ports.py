"""The shapes and types of a model's inputs, with symbolic dimensions bound."""

import shlex
from collections.abc import Mapping, Sequence

from onnx import ModelProto, ValueInfoProto

from ipu_dialects.graph import Array
from ipu_target.errors import IpuError, UsageError

Dimension = int | str


def dimensions(value: ValueInfoProto) -> list[Dimension]:
    """An axis with neither a size nor a name is called INPUT.AXIS."""
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{value.name}.{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def bind(
    name: str, inputs: Sequence[ValueInfoProto], dims: Mapping[str, int], arrays: Mapping[str, Array]
) -> dict[str, int]:
    """`dims`, and the sizes that `arrays` imply. An array without a name belongs to the only input."""
    symbols = list(dict.fromkeys(dim for value in inputs for dim in dimensions(value) if isinstance(dim, str)))
    for dim in dims:
        if dim not in symbols:
            raise UsageError(f"{name} has no dimension '{dim}'; it has {', '.join(symbols) or 'only fixed ones'}")
        if dims[dim] < 0:
            raise UsageError(f"--dim {dim} cannot be negative, got {dims[dim]}")
    sizes = dict(dims)
    for value in inputs:
        if (array := arrays.get(value.name, arrays.get("") if len(inputs) == 1 else None)) is None:
            continue
        declared = dimensions(value)
        for dim, size in zip(declared, array.shape, strict=False):
            if isinstance(dim, str):
                sizes.setdefault(dim, size)
        if array.shape != tuple(sizes.get(dim) if isinstance(dim, str) else dim for dim in declared):
            wanted = ", ".join(f"{dim}={sizes[dim]}" if dim in sizes else str(dim) for dim in declared)
            raise IpuError(f"{name}: input '{value.name}' has shape {list(array.shape)}; expected [{wanted}]")
    return sizes


def fed_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """Older exporters list the weights among the inputs too."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in stored]


def shape_of(value: ValueInfoProto, sizes: Mapping[str, int]) -> list[int] | None:
    """None if a dimension has no size."""
    dims = [sizes.get(dim) if isinstance(dim, str) else dim for dim in dimensions(value)]
    return None if None in dims else [dim for dim in dims if dim is not None]


def unbound(inputs: Sequence[ValueInfoProto], sizes: Mapping[str, int]) -> list[str]:
    """What to tell the user about the dimensions that have no size."""
    users: dict[str, list[str]] = {}
    for value in inputs:
        for dim in dimensions(value):
            if isinstance(dim, str) and dim not in sizes:
                users.setdefault(dim, []).append(value.name)
    lines = [f"dimension '{dim}' of {', '.join(names)} has no size" for dim, names in users.items()]
    flags = " ".join(f"--dim {shlex.quote(f'{dim}=SIZE')}" for dim in users)
    return [*lines, f"add {flags}, or pass --inputs"] if users else []
