"""The shapes and types of a model's inputs, with symbolic dimensions bound."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from onnx import ModelProto, ValueInfoProto

from ipu.frontends.onnx.dimensions import size_of, terms
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError, UsageError

Dimension = int | str
NO_NAMES = ("?", "*", "-1", "None", "")
"""What exporters write for an axis that has no name. Two such axes need not be equal."""


def dimensions(value: ValueInfoProto) -> list[Dimension]:
    """An axis with neither a size nor a name is called INPUT.AXIS."""
    dims: list[Dimension] = []
    for axis, dim in enumerate(value.type.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            dims.append(dim.dim_value)
        else:
            dims.append(f"{value.name}.{axis}" if dim.dim_param in NO_NAMES else str(dim.dim_param))
    return dims


def _given_sizes(name: str, inputs: Sequence[ValueInfoProto], dims: Mapping[str, int]) -> dict[str, int]:
    """`dims`, checked. A size for `?` goes to every axis that is written so."""
    named = [dim for value in inputs for dim in dimensions(value) if isinstance(dim, str)]
    symbols = list(dict.fromkeys(symbol for dim in named for symbol in (*terms(dim), dim)))
    written = {
        f"{value.name}.{axis}": dim.dim_param
        for value in inputs
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param and dim.dim_param in NO_NAMES
    }
    for dim in dims:
        if dim not in symbols and dim not in written.values():
            raise UsageError(f"{name} has no dimension '{dim}'; it has {', '.join(symbols) or 'only fixed ones'}")
        if dims[dim] < 0:
            raise UsageError(f"--dim {dim} cannot be negative, got {dims[dim]}")
    return {axis: dims[mark] for axis, mark in written.items() if mark in dims} | dict(dims)


def bind(
    name: str, inputs: Sequence[ValueInfoProto], dims: Mapping[str, int], arrays: Mapping[str, Array]
) -> dict[str, int]:
    """`dims`, and the sizes that `arrays` imply. An array without a name belongs to the only input.

    An array overrules a formula, since exporters write `past + 1` for masks that may be longer.
    """
    sizes = _given_sizes(name, inputs, dims)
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


def override_initializers(model: ModelProto, given: Collection[str]) -> None:
    """An initializer that is listed among the inputs is only a default, which a `given` array replaces."""
    overridden = {value.name for value in model.graph.input if value.name in given}
    for index in reversed(range(len(model.graph.initializer))):
        if model.graph.initializer[index].name in overridden:
            del model.graph.initializer[index]


def fed_inputs(model: ModelProto) -> list[ValueInfoProto]:
    """Older exporters list the weights among the inputs too."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in stored]


def shape_of(value: ValueInfoProto, sizes: Mapping[str, int]) -> list[int] | None:
    """None if a dimension has no size."""
    dims = [size_of(dim, sizes) if isinstance(dim, str) else dim for dim in dimensions(value)]
    return None if None in dims else [dim for dim in dims if dim is not None]


def unbound(inputs: Sequence[ValueInfoProto], sizes: Mapping[str, int]) -> list[str]:
    """What to tell the user about the dimensions that have no size.

    A formula is asked for whole if none of its terms is met elsewhere, since it may be only a name, as `batch-size` is.
    """
    named = {dim for value in inputs for dim in dimensions(value) if isinstance(dim, str)}
    uses = Counter(term for dim in {*named, *sizes} for term in terms(dim))
    users: dict[str, list[str]] = {}
    for value in inputs:
        for dim in dimensions(value):
            if isinstance(dim, str) and size_of(dim, sizes) is None:
                missing = [term for term in terms(dim) if term not in sizes]
                for term in missing if missing and any(uses[term] > 1 for term in terms(dim)) else [dim]:
                    users.setdefault(term, []).append(value.name)
    lines = [f"dimension '{dim}' of {', '.join(dict.fromkeys(names))} has no size" for dim, names in users.items()]
    flags = " ".join(f"--dim {shlex.quote(f'{dim}=SIZE')}" for dim in users)
    return [*lines, f"add {flags}, or pass --inputs"] if users else []
