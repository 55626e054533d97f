"""Generated pointwise code, run on a tile, against f64 references written apart from it."""

import math

import numpy as np
import pytest
from kernel_kit import assert_law, block, model, run, specialise

from ipu_device.kernels.expression import Apply, Input, reads, substitute
from ipu_device.kernels.functions import FUNCTIONS
from ipu_passes.codegen.outlines.functions import BODIES
from ipu_target import numbers
from ipu_target.block import left_order, output_order, right_order, row_major

erf = np.vectorize(math.erf)
INF, NAN = np.inf, np.nan


def apply(function, dtype, *arrays, types=None):
    types = types or [dtype] * len(arrays)
    shape, arguments = np.shape(arrays[0]), ", ".join(f"${index}" for index in range(len(arrays)))
    inputs, expression = [block(each, shape) for each in types], f"{function}.{dtype}({arguments})"
    spec = specialise("pointwise", [block(dtype, shape)], inputs, [shape] * (1 + len(arrays)), expression=expression)
    assert_law(ran := run(spec, [np.asarray(array) for array in arrays]))
    return ran.results[0]


def rounded(values, dtype):
    return numbers.decode(numbers.encode(np.asarray(values), dtype), dtype).astype(np.float64)


def sample(low, high, dtype, seed=0):
    near_zero = np.geomspace(1e-3, 1, 100) * min(high, 1)
    return rounded(np.r_[np.random.default_rng(seed).uniform(low, high, 901), near_zero], dtype)


def gelu_tanh(x):
    return x / (1 + np.exp(-2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


UNARY = {
    # The reference, the range, and the relative error allowed in f32.
    "exp": (np.exp, -9, 9, 2e-7),
    "log": (np.log, 0.01, 900, 2e-7),
    "tanh": (np.tanh, -9, 9, 2e-7),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), -9, 9, 3e-7),
    "sqrt": (np.sqrt, 0, 900, 6e-8),
    "rsqrt": (lambda x: x**-0.5, 0.01, 900, 2e-7),
    "reciprocal": (lambda x: 1 / x, 0.01, 900, 6e-8),
    "erf": (erf, -6, 6, 4e-7),
    "neg": (np.negative, -9, 9, 0),
    "abs": (np.abs, -9, 9, 0),
    "relu": (lambda x: np.maximum(x, 0), -9, 9, 0),
    "floor": (np.floor, -9, 9, 0),
    "ceil": (np.ceil, -9, 9, 0),
    "trunc": (np.trunc, -9, 9, 0),
    "round": (np.rint, -900, 900, 0),
}


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("name", UNARY)
def test_a_function_keeps_its_stated_relative_error(name, dtype):
    reference, low, high, error = UNARY[name]
    x = sample(low, high, dtype)
    np.testing.assert_allclose(
        apply(name, dtype, x), reference(x), rtol=error + (dtype == "f16" and error > 0) * 2**-11
    )


@pytest.mark.parametrize(("dtype", "error"), [("f16", 1e-3), ("f32", 3e-7)])
@pytest.mark.parametrize("name", ["gelu_tanh", "gelu_erf"])
def test_gelu_keeps_its_stated_error_and_does_not_overflow(name, dtype, error):
    x = np.r_[sample(-10, 10, dtype), 60000, -60000, 300, -300]
    with np.errstate(over="ignore"):
        expected = gelu_tanh(x) if name == "gelu_tanh" else x / 2 * (1 + erf(x / np.sqrt(2)))
    assert (np.abs(apply(name, dtype, x) - expected) <= error * np.maximum(1, np.abs(x))).all()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_keep_their_stated_error(name):
    near, far = np.r_[sample(-7, 7, "f32"), sample(-1e4, 1e4, "f32")], sample(-1e7, 1e7, "f32")[:901]
    np.testing.assert_allclose(apply(name, "f32", near), getattr(np, name)(near), rtol=0, atol=3e-7)
    assert (np.abs(apply(name, "f32", far) - getattr(np, name)(far)) <= np.spacing(np.abs(far).astype("f4"))).all()


def test_powers():
    base, exponent = sample(0.1, 9, "f32"), sample(-31, 31, "f32", 1)
    np.testing.assert_allclose(apply("pow", "f32", base, exponent), base**exponent, rtol=3e-6)
    pairs = [(3, 6), (-2, 5), (-2, 40), (-1, 101), (0, 0), (0, 2.5), (-8, 0.5), (1, INF), (2, -3), (0, -1), (NAN, 0)]
    base, exponent = np.array(pairs).T
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(apply("pow", "f32", base, exponent), base**exponent)
    base, exponent = np.array([(3, 19), (-2, 31), (-1, 77), (1, -5), (-1, -3), (7, -1), (0, 0), (0, 99)]).T
    np.testing.assert_array_equal(apply("pow", "i32", base, exponent), [3**19, -(2**31), -1, 1, -1, 0, 1, 0])


def test_integer_division_is_exact():
    rng, ends = np.random.default_rng(0), [-(2**31), -(2**31) + 1, -7, -1, 1, 3, 2**24 + 1, 2**31 - 1]
    x, y = (rng.integers(-(2**31), 2**31, 3000) >> rng.integers(0, 31, 3000) for _ in range(2))
    x, y = np.r_[x, np.repeat(ends, len(ends)), y * 5 >> 3], np.r_[y, np.tile(ends, len(ends)), y >> 3]
    y[y == 0] = 1
    np.testing.assert_array_equal(apply("rem", "i32", x, y), np.fmod(x, y))
    np.testing.assert_array_equal(apply("div", "i32", x, y), ((x - np.fmod(x, y)) // y).astype(np.int32))


def test_the_remainder_of_floats_is_exact():
    x, y = sample(-400, 400, "f32"), sample(0.1, 9, "f32", 1)
    x, y = np.r_[x, 6, 0.3, 5], rounded(np.r_[y, -3, 0.1, INF], "f32")
    np.testing.assert_array_equal(apply("rem", "f32", x := rounded(x, "f32"), y), np.fmod(x, y))


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_nan_and_infinity_go_through_minimum_and_maximum(dtype):
    x, y = np.array([NAN, 1, -INF, 2, INF]), np.array([1, NAN, -5, -INF, 3])
    np.testing.assert_array_equal(apply("max", dtype, x, y), np.maximum(x, y))
    np.testing.assert_array_equal(apply("min", dtype, x, y), np.minimum(x, y))
    np.testing.assert_array_equal(apply("relu", dtype, x), np.maximum(x, 0))


def test_casts():
    wide = np.array([1.0004, 1e9, -1e9, -INF, INF, NAN, 6e-8])
    expected = [1, 65504, -65504, -INF, INF, NAN, 2.0**-24]
    np.testing.assert_array_equal(apply("cast", "f16", wide, types=["f32"]), expected)
    np.testing.assert_array_equal(apply("cast", "i32", [2.5, -2.75, 3.5], types=["f16"]), [2, -2, 3])
    np.testing.assert_array_equal(apply("cast", "i1", [0, -0.0, 0.1, NAN], types=["f32"]), [0, 0, 1, 1])
    np.testing.assert_array_equal(apply("cast", "f16", [3, -70000, 2049], types=["i32"]), [3, -65504, 2048])


def test_every_built_in_function_has_code():
    built_in = {
        name
        for name, each in FUNCTIONS.items()
        if "ipu_device" in getattr(each.compute, "__module__", "") or isinstance(each.compute, np.ufunc)
    }
    assert built_in - {"cast", "add_partials"} <= set(BODIES)


def random_storage(rng):
    """Extents, an order, grains and spare grains, most of them awkward."""
    rank = int(rng.integers(0, 5))
    used = tuple(int(rng.choice([1, 2, 3, 5, 7, 16, 19, 40][: 8 if rank < 4 else 5])) for _ in range(rank))
    orders = [row_major(rank), tuple((int(axis), 1) for axis in rng.permutation(rank))]
    orders += [left_order(rank, 16), right_order(rank, 16), output_order(rank)] if rank in (2, 3) else []
    order = orders[rng.integers(len(orders))]
    grains = [max(unit for owner, unit in order if owner == axis) for axis in range(rank)]
    grains = [grain if grain > 1 else int(rng.choice([1, 1, 4])) for grain in grains]
    return used, order, grains, [int(rng.integers(2)) for _ in used]


def broadcast_input(rng, dtype, used, order, grains, spare):
    thin = [rng.random() < 0.25 for _ in used]
    shape, grains, spare = (
        [one if t else x for t, x in zip(thin, each, strict=True)] for one, each in ((1, used), (1, grains), (0, spare))
    )
    order = tuple((axis, unit) for axis, unit in order if unit == 1 or not thin[axis])
    values = rng.integers(0, 2, shape) if dtype == "i1" else rng.integers(-24, 25, shape) / (1 if dtype == "i32" else 8)
    return block(dtype, shape, order, grains, spare), values


EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "abs": np.abs,
    "floor": np.floor,
}
COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}


def random_expression(rng, dtype, depth, new_input):
    """An expression whose every step is correctly rounded, and its value."""
    if depth == 0 or (depth < 3 and rng.random() < 0.15):
        return new_input(dtype)

    def part(of):
        return random_expression(rng, of, depth - 1, new_input)

    other = str(rng.choice(["f16", "f32", "i32", "i1"]))
    if (kind := rng.random()) < 0.15:
        name, parts = "select", [part("i1"), part(dtype), part(dtype)]
        function = np.where
    elif kind < 0.3:
        name, parts, function = "cast", [part(other)], np.trunc if dtype == "i32" else np.asarray
    elif dtype == "i1" and other == "i1":
        name = str(rng.choice(["and", "or", "not"]))
        parts, function = [part("i1") for _ in range(FUNCTIONS[name].arity)], getattr(np, f"logical_{name}")
    else:
        table = COMPARISONS if dtype == "i1" else EXACT
        name = str(rng.choice(list(table)))
        function, of = table[name], other if dtype == "i1" else dtype
        parts = [part(of) for _ in range(FUNCTIONS[name].arity)]
        if len(parts) == 2 and rng.random() < 0.3:
            constant = int(rng.integers(-3, 4)) if of == "i32" else float(rng.integers(-6, 7) / 4)
            parts.insert(rng.integers(2), (constant, constant))
            parts = parts[:2]
    value = function(*(np.asarray(value, np.float64) for _, value in parts))
    return Apply(name, dtype, tuple(expression for expression, _ in parts)), rounded(value, dtype)


def check_random_expression(seed):
    rng = np.random.default_rng(seed)
    storage, dtype, inputs = random_storage(rng), str(rng.choice(["f16", "f16", "f32", "i32", "i1"])), []

    def new_input(of):
        same = [index for index, (each, _) in enumerate(inputs) if each.dtype == of]
        if not same or (len(inputs) < 3 and rng.random() < 0.6):
            inputs.append(broadcast_input(rng, of, *storage))
            same = [len(inputs) - 1]
        index = int(rng.choice(same))
        return Input(index), inputs[index][1]

    expression, expected = random_expression(rng, dtype, 3, new_input)
    read = sorted(set(reads(expression)))
    expression, inputs = substitute(expression, lambda index: Input(read.index(index))), [inputs[i] for i in read]
    blocks, arrays = [each for each, _ in inputs], [values for _, values in inputs]
    used = [storage[0], *map(np.shape, arrays)]
    spec = specialise("pointwise", [block(dtype, *storage)], blocks, used, expression=expression)
    ran = run(spec, arrays, in_place=seed % 2)
    np.testing.assert_array_equal(ran.results[0], np.broadcast_to(expected, storage[0]), str(expression))
    np.testing.assert_array_equal(ran.results[0], model(spec, arrays)[0], str(expression))
    assert_law(ran)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_expression_in_a_random_order_matches_numpy(seed):
    check_random_expression(seed)


@pytest.mark.parametrize("dtype", ["f16", "f32", "i32"])
@pytest.mark.parametrize(
    ("terms", "shape", "panels"), [(1, (7, 20), 1), (3, (5, 48), 1), (4, (3, 12), 0), (23, (13, 33), 1)]
)
def test_partial_sums_are_rounded_once_and_take_an_epilogue(dtype, terms, shape, panels):
    rng, order, grains = (
        np.random.default_rng(terms),
        left_order(2, 16) if panels else row_major(2),
        (1, 16 if panels else 4),
    )
    arrays = [
        rounded(rng.integers(-900, 900, each) / (1 if dtype == "i32" else 8), dtype)
        for each in (shape, (terms, *shape), (1, shape[1]))
    ]
    stacked = ((0, 1), *((axis + 1, unit) for axis, unit in order))
    out, stack = (
        block(dtype, shape, order, grains, (1, 0)),
        block(dtype, (terms, *shape), stacked, (1, *grains), (0, 1, 0)),
    )
    expression = f"relu.{dtype}(add.{dtype}(add_partials.{dtype}($0, $1), $2))"
    inputs = [out, stack, block(dtype, (1, shape[1]), order, grains)]
    spec = specialise("pointwise", [out], inputs, [shape, *map(np.shape, arrays)], expression=expression)
    assert_law(ran := run(spec, arrays, in_place=True))
    expected = np.maximum(rounded(rounded(arrays[0] + arrays[1].sum(axis=0), dtype) + arrays[2], dtype), 0)
    np.testing.assert_array_equal(ran.results[0], expected)
    np.testing.assert_array_equal(model(spec, arrays)[0], expected)


@pytest.mark.parametrize("shape", [(5, 64), (7, 41), (1, 3), (2, 40, 100), (33, 17)])
@pytest.mark.parametrize("source", ["left", "rows", "right"])
def test_a_cast_to_f8_changes_panels_and_zeroes_its_padding(shape, source):
    rank, x = len(shape), rounded(np.random.default_rng(0).normal(size=shape) * 9, "f16")
    out = block("f8", shape, (right_order if source == "right" else left_order)(rank, 32), scale=-3)
    order = {"left": left_order(rank, 16), "rows": row_major(rank), "right": right_order(rank, 16)}[source]
    grains = (*[1] * (rank - 1), 4) if source == "rows" else None
    assert_law(
        ran := run(
            specialise("pointwise", [out], [block("f16", shape, order, grains)], [shape] * 2, expression="cast.f8($0)"),
            [x],
        )
    )
    expected = np.zeros(out.extents)
    expected[tuple(map(slice, shape))] = numbers.decode_f8(numbers.encode_f8(x.astype(np.float32), -3), -3)
    np.testing.assert_array_equal(ran.padded[0], expected)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (5, 3)])
def test_a_cast_to_f8_of_rows_shorter_than_a_vector(shape):
    x = rounded(np.random.default_rng(0).normal(size=shape) * 9, "f16")
    out = block("f8", shape, left_order(2, 32), scale=-3)
    ran = run(specialise("pointwise", [out], [block("f16", shape)], [shape] * 2, expression="cast.f8($0)"), [x])
    np.testing.assert_array_equal(ran.results[0], numbers.decode_f8(numbers.encode_f8(x.astype(np.float32), -3), -3))
