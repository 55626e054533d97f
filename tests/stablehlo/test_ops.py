"""Each op, converted and interpreted, against numpy or against its definition written as loops."""

import math

import numpy as np
import pytest
from stablehlo_kit import Program, check, listed, region

X = np.float32([-30, -2.5, -1, -0.5, -0.03, -1e-6, 0, 1e-6, 0.05, 0.5, 0.9, 1.5, 2.5, 3.49, 20])
UNIT = np.float32([-0.9999, -0.7, -1e-4, 0, 0.2, 0.99])
SEEDS = range(25)


def floats(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def sizes(random, count, most=3):
    return random.integers(1, most + 1, count).tolist()


def test_functions_of_floats(tmp_path):
    erf = np.vectorize(math.erf, [np.float32])
    wide = {"cbrt": np.cbrt, "ceil": np.ceil, "exponential_minus_one": np.expm1, "sign": np.sign, "tan": np.tan}
    wide |= {"round_nearest_even": np.rint, "round_nearest_afz": lambda x: np.trunc(x + np.sign(x) / 2)}
    wide |= {"chlo.atan": np.arctan, "chlo.asinh": np.arcsinh, "chlo.sinh": np.sinh, "chlo.cosh": np.cosh}
    wide |= {"chlo.erfc": lambda x: 1 - erf(x), "logistic": lambda x: 1 / (1 + np.exp(-x))}
    unit = {"log_plus_one": np.log1p, "chlo.asin": np.arcsin, "chlo.acos": np.arccos, "chlo.atanh": np.arctanh}
    p = Program()
    x, u, y, e = map(p.argument, (X, UNIT, X[::-1], erf(2 * UNIT)))
    results = [
        p.op(f"{name if '.' in name else 'stablehlo.' + name} {{0}}", [value], function(value.array))
        for table, value in ((wide, x), (unit, u))
        for name, function in table.items()
    ]
    results.append(p.op("stablehlo.atan2 {0}, {1}", [x, y], np.arctan2(X, y.array)))
    p.check(tmp_path, *results, p.op("chlo.erf_inv {0}", [e], 2 * UNIT))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
def test_integers_wrap_at_their_own_width(tmp_path, dtype):
    random, limits, p = np.random.default_rng(0), np.iinfo(dtype), Program()
    a, b = (random.integers(limits.min, limits.max, 200, dtype, endpoint=True) for _ in "ab")
    b = (b >> random.integers(0, limits.bits, 200).astype(dtype)) | 2
    counts = random.integers(0, limits.bits + 2, 200).astype(dtype)
    x, y, n = map(p.constant if dtype == "uint32" else p.argument, (a, b, counts))
    signed, unsigned = (a.view(f"{kind}{a.itemsize}") for kind in "iu")
    binary = {"add": a + b, "multiply": a * b, "xor": a ^ b, "maximum": np.maximum(a, b), "remainder": np.fmod(a, b)}
    binary["divide"] = np.trunc(a / b).astype(dtype)
    shifts = {"left": a << counts, "right_arithmetic": (signed >> counts.view(signed.dtype)).view(dtype)}
    shifts["right_logical"] = (unsigned >> counts.view(unsigned.dtype)).view(dtype)
    p.check(
        tmp_path,
        *(p.op(f"stablehlo.{name} {{0}}, {{1}}", [x, y], result) for name, result in binary.items()),
        *(p.op(f"stablehlo.shift_{name} {{0}}, {{1}}", [x, n], result) for name, result in shifts.items()),
        p.op("stablehlo.not {0}", [x], ~a),
        p.op("stablehlo.compare LT, {0}, {1}", [x, y], a < b),
        *(p.op("stablehlo.convert {0}", [x], a.astype(other)) for other in ("float32", "int8", "uint16")),
    )


def test_bits_read_as_floats(tmp_path):
    p, values = Program(), np.float32([1.5, -3e38, 0, 1e-3, np.inf, np.nan])
    p.check(tmp_path, p.op("stablehlo.bitcast_convert {0}", [p.argument(values.view(np.int32))], values))


def spread(p, random, value, shape):
    """`value` broadcast to `shape`, if its axes can be placed there in some order."""
    for _ in range(20):
        places = random.permutation(len(shape))[: value.array.ndim].tolist()
        if len(places) == value.array.ndim and all(
            size in (1, shape[at]) for size, at in zip(value.array.shape, places, strict=True)
        ):
            new = tuple(set(range(len(shape))) - set(places))
            array = np.broadcast_to(np.expand_dims(value.array.transpose(np.argsort(places)), new), shape)
            return p.op(f"stablehlo.broadcast_in_dim {{0}}, dims = {places}", [value], array)
    return p.argument(floats(random, *shape))


@pytest.mark.parametrize("seed", SEEDS)
def test_arithmetic_and_reductions_under_any_views(tmp_path, seed):
    random, p = np.random.default_rng(seed), Program()
    values = [p.argument(floats(random, *sizes(random, 3))), p.constant(np.float32(2))]
    zero, lowest = p.constant(np.float32(0)), p.constant(np.float32(-np.inf))
    for _ in range(20):
        x, y = (values[index] for index in random.integers(len(values), size=2))
        array, axes = x.array, random.permutation(x.array.ndim).tolist()
        match random.integers(7):
            case 0:
                made = p.op(f"stablehlo.transpose {{0}}, dims = {axes}", [x], array.transpose(axes))
            case 1:
                shape = [size for size in array.shape if size > 1]
                shape.insert(random.integers(len(shape) + 1), 1)
                made = p.op("stablehlo.reshape {0}", [x], array.reshape(shape))
            case 2:
                made = spread(
                    p, random, x, random.permutation([*array.shape, *sizes(random, int(array.ndim < 4))]).tolist()
                )
            case 3:
                (name, function, init), axes = [("add", np.sum, zero), ("maximum", np.max, lowest)][seed % 2], axes[:2]
                text = f"stablehlo.reduce({{0}} init: {{1}}) applies stablehlo.{name} across dimensions = {axes}"
                made = p.op(text, [x, init], function(array, tuple(axes)))
            case _:
                y = spread(p, random, y, array.shape)
                a, b = (x, y) if random.integers(2) else (y, x)
                made = p.op("stablehlo.subtract {0}, {1}", [a, b], a.array - b.array)
        values.append(made)
    p.check(tmp_path, *values)


@pytest.mark.parametrize("seed", SEEDS)
def test_dot_general_with_any_axes(tmp_path, seed):
    random, p = np.random.default_rng(seed), Program()
    batch, summed, left, right = (letters[: random.integers(3)] for letters in ("ab", "kl", "mn", "xy"))
    size = dict(zip("abklmnxy", sizes(random, 8), strict=True))
    orders = ["".join(random.permutation([*batch, *summed, *free])) for free in (left, right)]
    a, b = (floats(random, *(size[letter] for letter in order)) for order in orders)
    if seed % 5 == 0:
        a, b = (np.asarray(9 * x).astype(np.int32) for x in (a, b))
    free = "".join(letter for letter in "".join(orders) if letter not in batch + summed)
    dims = [" x ".join(str([order.index(letter) for letter in group]) for order in orders) for group in (batch, summed)]
    text = f"stablehlo.dot_general {{0}}, {{1}}, batching_dims = {dims[0]}, contracting_dims = {dims[1]}"
    y = p.op(text, [p.argument(a), p.argument(b)], np.einsum(f"{','.join(orders)}->{batch}{free}", a, b))
    if y.array.ndim and seed % 5:  # A maximum makes it look like the scores of an attention.
        axis, lowest = random.integers(y.array.ndim), p.constant(np.float32(-np.inf))
        text = f"stablehlo.reduce({{0}} init: {{1}}) applies stablehlo.maximum across dimensions = [{axis}]"
        p.check(tmp_path, y, p.op(text, [y, lowest], y.array.max(axis)))
    else:
        p.check(tmp_path, y)


def taps(size, count, width, stride, gap, step, low):
    """[window, tap]: the element that each tap reads, or -1 for padding."""
    places = np.arange(count)[:, None] * stride + np.arange(width) * gap - low
    return np.where((places >= 0) & (places % step == 0) & (places // step < size), places // step, -1)


def sliding(random, rank):
    """Random windows over axes of size 6, and the taps of each axis."""
    widths, strides, gaps, steps = (sizes(random, rank, 2) for _ in range(4))
    pads = random.integers(-1, 3, (rank, 2)).tolist()
    axes = []
    for width, stride, gap, step, (low, high) in zip(widths, strides, gaps, steps, pads, strict=True):
        count = (5 * step + 1 + low + high - (width - 1) * gap - 1) // stride + 1
        axes.append(taps(6, count, width, stride, gap, step, low))
    return widths, strides, gaps, steps, pads, axes


@pytest.mark.parametrize("seed", range(12))
def test_convolution(tmp_path, seed):
    random, p, groups = np.random.default_rng(seed), Program(), 1 + seed % 2
    widths, strides, gaps, steps, pads, (rows, columns) = sliding(random, 2)
    x, kernel = floats(random, 2, 6, 6, groups, 3), floats(random, groups, 2, 3, *widths)
    patches = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0), (0, 0)])[:, rows][:, :, :, columns]
    y = np.einsum("bhiwjgc,gocij->bgohw", patches, kernel[:, :, :, ::-1])
    window = f"stride = {strides}, pad = {pads}, lhs_dilate = {steps}, rhs_dilate = {gaps}, reverse = [true, false]"
    text = "stablehlo.convolution({0}, {1}) dim_numbers = [b, 0, 1, f]x[o, i, 0, 1]->[b, f, 0, 1], "
    text += f"window = {{{window}}} {{feature_group_count = {groups} : i64}}"
    operands = [p.argument(x.reshape(2, 6, 6, -1)), p.argument(kernel.reshape(-1, 3, *widths))]
    p.check(tmp_path, p.op(text, operands, y.reshape(2, -1, *y.shape[3:])))


@pytest.mark.parametrize("seed", range(12))
def test_reduce_window(tmp_path, seed):
    random, p = np.random.default_rng(seed), Program()
    name, function, fill = [("add", np.sum, 0), ("maximum", np.max, -np.inf), ("minimum", np.min, 0.5)][seed % 3]
    widths, strides, gaps, steps, pads, (rows, columns) = sliding(random, 2)
    x = floats(random, 6, 2, 6)
    y = function(np.pad(x, [(0, 1), (0, 0), (0, 1)], constant_values=fill)[rows][..., columns], (1, 4), initial=fill)
    lists = {"window_dimensions": widths, "window_strides": strides, "window_dilations": gaps, "base_dilations": steps}
    properties = ", ".join(f"{key} = {listed([first, 1, last])}" for key, (first, last) in lists.items())
    properties += f", padding = dense<{[pads[0], [0, 0], pads[1]]}> : tensor<3x2xi64>"
    text = f'"stablehlo.reduce_window"({{0}}, {{1}}) <{{{properties}}}> {region(name)}'
    p.check(tmp_path, p.op(text, [p.argument(x), p.constant(np.float32(fill))], y))


def test_running_sums_and_maxima(tmp_path):
    p, x = Program(), floats(np.random.default_rng(0), 2, 7)

    def running(name, init, pad, expected):
        properties = f"window_dimensions = {listed([1, 7])}, padding = dense<[[0, 0], {pad}]> : tensor<2x2xi64>"
        text = f'"stablehlo.reduce_window"({{0}}, {{1}}) <{{{properties}}}> {region(name)}'
        return p.op(text, [p.argument(x), p.constant(np.float32(init))], expected)

    sums = running("add", 0, [0, 6], x[:, ::-1].cumsum(1)[:, ::-1])
    model = p.check(tmp_path, sums, running("maximum", -np.inf, [6, 0], np.maximum.accumulate(x, 1)))
    assert "graph.cumsum" in str(model.module) and "graph.window" not in str(model.module)


ARG_MAX = """
func.func @main(%x: tensor<3x5xf32>) -> (tensor<3xf32>, tensor<3xi32>) {
  %i = stablehlo.iota dim = 1 : tensor<3x5xi32>
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %y:2 = stablehlo.reduce(%x init: %low), (%i init: %zero) across dimensions = [1]
      : (tensor<3x5xf32>, tensor<3x5xi32>, tensor<f32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
   reducer(%a: tensor<f32>, %c: tensor<f32>) (%b: tensor<i32>, %d: tensor<i32>) {
    %more = stablehlo.compare GT, %a, %c, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %nan = stablehlo.compare NE, %a, %a, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %wins = stablehlo.or %more, %nan : tensor<i1>
    %same = stablehlo.compare EQ, %a, %c, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %sooner = stablehlo.compare LT, %b, %d, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %ties = stablehlo.and %same, %sooner : tensor<i1>
    %keeps = stablehlo.or %wins, %ties : tensor<i1>
    %value = stablehlo.select %wins, %a, %c : tensor<i1>, tensor<f32>
    %index = stablehlo.select %keeps, %b, %d : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  return %y#0, %y#1 : tensor<3xf32>, tensor<3xi32>
}
"""


@pytest.mark.parametrize("known", [True, False])
def test_arg_max_takes_the_first_nan_or_the_first_largest(tmp_path, known):
    x = np.float32([[1, 7, 3, 7, 2], [9, 1, np.nan, 4, np.nan], [-np.inf] * 5])
    text = ARG_MAX if known else ARG_MAX.replace("or %more, %nan", "or %nan, %more")
    model = check(tmp_path, text, {"arg0": x}, x.max(1), x.argmax(1))
    assert ("graph.reduce" in str(model.module)) == known


def test_sorts_are_stable(tmp_path):
    p, x = Program(), np.float32([[3, 1, np.nan, 1, -2], [0, 5, 5, 5, 4]])
    body = "%r = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>"
    body = f"({{^bb0(%a: tensor<f32>, %b: tensor<f32>): {body} stablehlo.return %r : tensor<i1>}})"
    p.check(
        tmp_path, p.op(f'"stablehlo.sort"({{0}}) <{{dimension = 0 : i64}}> {body}', [p.argument(x.T)], np.sort(x).T)
    )
    types = "(tensor<2x3xf32>, tensor<2x3xi32>)"
    text = f"""func.func @main(%x: tensor<2x5xf32>) -> {types} {{
      %v, %i = chlo.top_k(%x, k = 3) : tensor<2x5xf32> -> {types}
      return %v, %i : {types[1:-1]}}}"""
    check(tmp_path, text, {"arg0": x}, np.float32([[np.nan, 3, 1], [5, 5, 5]]), [[2, 0, 1], [1, 2, 3]])


def test_views(tmp_path):
    p, array = Program(), floats(np.random.default_rng(0), 3, 4)
    x, fill = p.argument(array), p.argument(np.float32(9))
    wide = np.full((6, 9), 9, np.float32)
    wide[1::2, 2:6] = array
    nothing = p.op("stablehlo.slice {0} [0:0, 0:4]", [x], array[:0])
    p.check(
        tmp_path,
        p.op("stablehlo.pad {0}, {1}, low = [1, 2], high = [-1, 3], interior = [1, 0]", [x, fill], wide[:-1]),
        p.op("stablehlo.slice {0} [1:3, 0:4:3]", [x], array[1:, ::3]),
        p.op("stablehlo.reverse {0}, dims = [1]", [x], array[:, ::-1]),
        p.op("stablehlo.concatenate {0}, {1}, {2}, dim = 0", [x, nothing, x], np.vstack([array, array])),
    )
