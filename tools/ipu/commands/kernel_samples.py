"""A typical call of a kernel or a pointwise function, of any width, for `ipu kernels NAME` to show."""

from collections.abc import Callable, Iterator, Mapping

from ipu_device.kernels import Specialisation, copy, kernel_named, kernels
from ipu_device.kernels.expression import parse_expression, reads
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import as_params
from ipu_dialects.layout import Layout
from ipu_passes.codegen import body_of
from ipu_target.block import Block, left_order, output_order, panel_depth, right_order
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest

ROWS = 6
"""One for each worker."""
PARTIALS = 8

Operands = tuple[list[Block], list[Block], dict[str, object]]
_CONDITIONS = ("eq", "ne", "lt", "le", "gt", "ge", "isnan", "and", "or", "not")


def _rows(dtype: str, *shape: int) -> Block:
    return Layout.of(dtype, shape).block


def _panels(dtype: str, width: int) -> Block:
    return Layout.of(dtype, (ROWS, width), order=left_order(2, max(16, panel_depth(dtype)))).block


def _pointwise(expression: str, dtype: str, width: int) -> Operands:
    parsed = parse_expression(expression)
    inputs = [_rows(dtype, ROWS, width)] * (max(reads(parsed), default=-1) + 1)
    if "add_partials" in expression:
        inputs[1:2] = [_rows(dtype, PARTIALS, ROWS, width)]
    return [_rows(parsed.dtype, ROWS, width)], inputs, {"expression": expression}


def _function(name: str, dtype: str, width: int) -> Operands:
    result = "i1" if name in _CONDITIONS else {"f16": "f8"}.get(dtype, "f16") if name == "cast" else dtype
    arguments = ", ".join(f"${index}" for index in range(FUNCTIONS[name].arity))
    return _pointwise(f"{name}.{result}({arguments})", dtype, width)


def _gemm(dtype: str, width: int) -> Operands:
    depth, wide = panel_depth(dtype), dtype == "f32"
    out = Layout.of("f32" if wide else "f16", (width, 16), order=output_order(2) if wide else left_order(2, 16))
    left = Layout.of(dtype, (width, depth), order=left_order(2, depth))
    return [out.block], [left.block, Layout.of(dtype, (depth, 16), order=right_order(2, depth)).block], {}


def _built_in(dtype: str, width: int) -> dict[str, Callable[[], Operands]]:
    x, row, norm = _rows(dtype, ROWS, width), _rows(dtype, 1, width), {"epsilon": 1e-5, "centred": 1}
    pair, moments = _rows("f32", ROWS, 2), _rows("f32", ROWS, 4)
    scores = "f16" if dtype == "f8" else dtype
    return {
        "pointwise": lambda: _function("add", dtype, width),
        "gemm": lambda: _gemm(dtype, width),
        "reduce": lambda: ([_rows("f32", ROWS, 1)], [x], {"function": "sum"}),
        "gather": lambda: ([x], [x, _rows("i32", ROWS)], {"size": ROWS}),
        "norm": lambda: ([x], [x, row, row], norm),
        "norm_statistics": lambda: ([moments], [x], norm),
        "norm_apply": lambda: ([x], [x, moments, row, row], norm),
        "softmax": lambda: ([_panels(dtype, width), pair], [_panels(scores, width)], {"scale": 0.125}),
        "merge": lambda: ([x], [x, pair], {}),
    }


def _guesses(name: str, dtype: str, width: int, params: Mapping[str, str]) -> Iterator[Operands]:
    if "expression" in params and name == "pointwise":
        yield _pointwise(params["expression"], dtype, width)
    elif name in (known := _built_in(dtype, width)):
        yield known[name]()
    elif name in kernels():
        yield from (([_rows(dtype, ROWS, width)], [_rows(dtype, ROWS, width)] * count, {}) for count in range(1, 7))
    elif name in FUNCTIONS:
        yield _function(name, dtype, width)
    else:
        raise UsageError(f"no kernel or function is called '{name}'; {suggest(name, [*kernels(), *FUNCTIONS])}")


def sample(name: str, dtype: str, width: int, params: Mapping[str, str]) -> Specialisation:
    """A plug-in's kernel is tried with more and more row-major inputs of one shape, until it takes them."""
    if name == copy.Copy.name:
        return copy.SPECIALISATION
    kernel, reasons = name if name in kernels() else "pointwise", list[str]()
    try:
        for results, inputs, usual in _guesses(name, dtype, width, params):
            used = tuple(block.extents for block in (*results, *inputs))
            spec = Specialisation(kernel, tuple(results), tuple(inputs), as_params({**usual, **params}), (used,))
            try:
                kernel_named(kernel).check(spec)
                body_of(spec)
                return spec
            except (ValueError, TypeError, LookupError, IpuError) as error:
                reasons.append(str(error))
    except ValueError as error:
        reasons.append(str(error))
    raise IpuError(f"cannot make a sample call of '{name}' on {dtype}: {reasons[0]}; try --dtype or --param")
