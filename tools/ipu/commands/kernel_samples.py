"""A typical call of a kernel or a pointwise function, of any width, for `ipu kernels NAME` to show."""

from collections.abc import Callable, Iterator, Mapping

from ipu_device.kernels import Specialisation, copy, kernel_named, kernels
from ipu_device.kernels.decoding import RECORD, UNIT
from ipu_device.kernels.expression import parse_expression, reads
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import as_params
from ipu_device.kernels.selftest import RESULTS
from ipu_dialects.layout import Layout
from ipu_passes.codegen import body_of
from ipu_passes.lowerings import halos
from ipu_target.block import Block, left_order, output_order, panel_depth, right_order
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import suggest

ROWS = 6
"""One for each worker."""
PARTIALS, HEAD = 8, 64

Operands = tuple[list[Block], list[Block], dict[str, object]]
_CONDITIONS = ("eq", "ne", "lt", "le", "gt", "ge", "isnan", "and", "or", "not")


def _rows(dtype: str, *shape: int) -> Block:
    return Layout.of(dtype, shape).block


def _in_fours(dtype: str, *shape: int) -> Block:
    return Layout.of(dtype, shape, grains=(*[1] * (len(shape) - 1), 4)).block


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


def _gemm(dtype: str, width: int, adds: bool = False) -> Operands:
    depth, wide = panel_depth(dtype), dtype == "f32"
    out = Layout.of("f32" if wide else "f16", (width, 16), order=output_order(2) if wide else left_order(2, 16))
    left = Layout.of(dtype, (width, depth), order=left_order(2, depth))
    right = Layout.of(dtype, (depth, 16), order=right_order(2, depth))
    return [out.block], [*[out.block] * adds, left.block, right.block], {}


def _sliding(dtype: str, width: int, is_conv: bool) -> Operands:
    """Three taps along a line of pixels, with one panel of channels."""
    depth = panel_depth(dtype)
    features, order = (16, halos.product_order(3, dtype)) if is_conv else (depth, halos.panel_order(3, depth))
    out = Layout.of(dtype, (1, width, features), order=order).block
    x = Layout.of(dtype, (1, 1, width + 2, depth), order=halos.panel_order(4, depth)).block
    weights = Layout.of(dtype, (16, 3, depth), order=halos.weight_order(3, dtype, depth)).block
    params = {"depth": depth} if is_conv else {"sizes": 3, "function": "max"}
    return [out], [x, weights][: 1 + is_conv], {"strides": 1, "dilations": 1, **params}


def _dequantise(width: int) -> Operands:
    codes = [_rows("i32", ROWS, width // 4), _rows("f16", ROWS, width // 8)]
    return [_rows("f16", ROWS, width)], codes, {"bits": 8, "zero": 128}


def _built_in(dtype: str, width: int) -> dict[str, Callable[[], Operands]]:
    x, row, norm = _rows(dtype, ROWS, width), _rows(dtype, 1, width), {"epsilon": 1e-5, "centred": 1}
    pair, moments = _rows("f32", ROWS, 2), _rows("f32", ROWS, 4)
    scores = "f16" if dtype == "f8" else dtype
    table, summed = _in_fours(dtype, ROWS, width), {"kernel": "reduce", "params": '{"function": "sum"}', "before": 0}
    # Decoding takes one token, with a query for each worker and `width` keys or columns.
    cache, queries = _rows("f16", 2, 1, width, HEAD), _rows("f16", 1, 1, ROWS, HEAD)
    logits, position = _rows("f32", 1, 1, ROWS, width), _rows("i32", 1)
    records, weights = _rows("f32", 1, 1, ROWS * HEAD // UNIT, RECORD), _rows("f16", 1, 1, ROWS, width, 2)
    wide, heads = _rows("f16", 2, 1, 2, width), _rows("f16", 1, 1, ROWS + 2, width)
    token, matrix = _rows("f16", 1, width), _rows("f16", 1, ROWS, width)
    return {
        "pointwise": lambda: _function("add", dtype, width),
        "gemm": lambda: _gemm(dtype, width),
        "gemm_add": lambda: _gemm(dtype, width, adds=True),
        "reduce": lambda: ([_rows("f32", ROWS, 1)], [x], {"function": "sum"}),
        "gather": lambda: ([x], [x, _rows("i32", ROWS)], {"size": ROWS}),
        "norm": lambda: ([x], [x, row, row], norm),
        "norm_statistics": lambda: ([moments], [x], norm),
        "norm_apply": lambda: ([x], [x, moments, row, row], norm),
        "softmax": lambda: ([_panels(dtype, width), pair], [_panels(scores, width)], {"scale": 0.125}),
        "merge": lambda: ([x], [x, pair], {}),
        "scatter": lambda: ([table], [table, _rows("i32", ROWS), table], {"size": ROWS}),
        "conv": lambda: _sliding(dtype, width, is_conv=True),
        "pool": lambda: _sliding(dtype, width, is_conv=False),
        "widen": lambda: ([_rows("i32", ROWS, width)], [_rows("u8", ROWS, width)], {}),
        "fused": lambda: ([_rows("f32", ROWS, 1)], [x, x], {**summed, "expression": f"mul.{dtype}($0, $1)"}),
        "matvec": lambda: ([_rows("f32", 1, 1, 1, ROWS)], [token, matrix], {}),
        "sum_parts": lambda: ([_rows("f16", 1, 1, width)], [_in_fours("f32", PARTIALS, 1, 1, width)], {}),
        "cache_write": lambda: ([wide, _rows("f16", 1, 1, ROWS, width)], [wide, heads, position], {"size": 2}),
        "scores": lambda: ([logits], [queries, cache], {}),
        "attend": lambda: ([records, weights], [logits, cache, position], {"scale": 0.125}),
        "merge_parts": lambda: ([_rows("f16", 1, 1, width, UNIT)], [_rows("f32", PARTIALS, 1, width, RECORD)], {}),
        "pick": lambda: ([_rows("f32", 1, 1), _rows("i32", 1, 1)], [_rows("f32", width, 1)], {}),
        "dequantise": lambda: _dequantise(width),
        "selftest": lambda: ([_rows(RESULTS["timing"][0], *RESULTS["timing"][1])], [], {"probe": "timing"}),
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
