"""Each function adds one pattern to a model and gives its result. All are well conditioned in f32."""

import math

import numpy as np

from onnx_fuzz.attention import attention, softmax


def _near(b, value):
    return value * b.mostly(1.0, 1.0008, 0.9992, 1.0002, 1.00001, 1.02, -1.0)


def _activation(b, *shape):
    x = b.input(b.normal(*shape, std=b.pick(1.0, 2.5)))
    return b.linear(x, shape[-1], shape[-1]) if b.chance(0.3) else x


def gelu(b):
    x = _activation(b, 2, 12)
    inner = b.mostly(x, b("Abs", x))
    if b.chance(0.5):
        sign = b.pick(1.0, 1.0, -1.0)
        root = b("Div", inner, _near(b, sign * 2**0.5)) if b.chance(0.5) else b("Mul", inner, _near(b, sign * 0.5**0.5))
        curve = b(b.mostly("Erf", "Tanh"), root)
    else:
        sign, power = 1.0, b.mostly(3.0, 2.0)
        cube = b("Pow", inner, power) if b.chance(0.5) else b("Mul", b("Mul", inner, x), inner)
        total = b.commuted(b.mostly("Add", "Sub"), inner, b.commuted("Mul", cube, _near(b, 0.044715)))
        curve = b(b.mostly("Tanh", "Erf"), b.commuted("Mul", total, _near(b, math.sqrt(2 / math.pi))))
    gate = b.commuted("Add", curve, _near(b, 1.0)) if sign > 0 else b(b.mostly("Sub", "Add"), _near(b, 1.0), curve)
    if b.chance(0.1):
        b.output(gate)
    first, second, third = b.random.sample([x, gate, _near(b, 0.5)], 3)
    return b.commuted("Mul", b("Mul", first, second), third)


def norm(b):
    width = b.pick(6, 8)
    x = _activation(b, width, width)

    def mean(value):
        axes, keepdims = b.mostly(([-1], 1), ([0], 1), ([-1], 0), ([0, 1], 1))
        if b.chance(0.75):
            return b.reduce("Mean", value, axes, keepdims)
        return b("Div", b.reduce("Sum", value, axes, keepdims), b.mostly(float(width), width - 1.0))

    def square(value):
        return b("Pow", value, 2.0) if b.chance(0.5) else b.mostly(b("Mul", value, value), b("Abs", value))

    centre = mean(x) if b.chance(0.65) else None
    centred = b(b.mostly("Sub", "Add"), x, centre) if centre else x
    if centre and b.chance(0.25):
        variance = b("Max", 0.0, b("Sub", mean(square(x)), square(centre)))
        variance = b("Add", variance, 0.25)  # A near miss may have clamped it to nothing.
    else:
        variance = b.commuted(
            "Add", mean(square(b.mostly(centred, x))), b.pick(1e-12, 1e-5, 0.5, np.full(width, 0.1, "f4"))
        )
    scale = b.either(b.normal(*b.mostly((width,), (width, 1), (1, width), (2, 1, width), (1,))))
    match b.pick("quotient", "reciprocal", "power", "grouped"):
        case "quotient":
            y = b("Div", b.mostly(centred, x), b("Sqrt", variance))
        case "reciprocal":
            y = b.commuted("Mul", centred, b("Reciprocal", b("Sqrt", variance)))
        case "power":
            y = b.commuted("Mul", centred, b("Pow", variance, b.mostly(-0.5, 0.5)))
        case _:
            y = b.commuted("Mul", centred, b.commuted("Mul", b("Div", 1.0, b("Sqrt", variance)), scale))
    if b.chance(0.1):
        b.output(y)
    for op_type in b.pick((), ("Mul",), ("Mul", "Add"), ("Add", "Mul"), ("Mul", "Mul", "Add", "Add"), ("Mul", "Sub")):
        y = b.commuted(op_type, y, b.pick(scale, b.normal(width)))
    return y


def folded(b):
    """One node on a constant, and the same node on an input."""
    b.opset = b.pick(11, 12, 13, 15, 19)
    array, axis = b.normal(2, 3, 4, 4), b.random.randrange(-4, 4)
    sliding = {"kernel_shape": [b.pick(2, 3), 2], "strides": [b.pick(1, 2), 2], "pads": [b.pick(0, 1)] * 4}
    sliding["ceil_mode"], padding = b.pick(0, 1), b.pick(0, 1)
    vectors, axes = [*b.normal(3, 3), np.abs(b.normal(3)) + 0.5], b.random.sample([-1, -2, -3, 0, 1], 2)
    node = b.pick(
        lambda x: b("Softmax", x, axis=axis),
        lambda x: b("LogSoftmax", x, axis=axis),
        lambda x: b("Hardmax", x, axis=axis),
        lambda x: b("BatchNormalization", x, *vectors, momentum=0.9),
        lambda x: b("InstanceNormalization", x, *vectors[:2]),
        lambda x: b("Unsqueeze", x, axes) if b.opset >= 13 else b("Unsqueeze", x, axes=axes),
        lambda x: b("MaxPool", x, **sliding),
        lambda x: b("AveragePool", x, count_include_pad=padding, **sliding),
        lambda x: b.reduce("LogSumExp", b("Mul", x, 64.0), [axis]),
        lambda x: b("CumSum", x, axis, exclusive=padding, reverse=sliding["ceil_mode"]),
        lambda x: b("Cast", b("ArgMax", x, axis=axis, keepdims=padding), to=1),
    )
    b.output(node(b.input(array)))
    return b("Add", node(b.constant(array)), b.input(b.normal(1, std=0.1)))


def views(b):
    """Chains of what canonicalisation merges, moves or drops."""
    shape = [b.pick(1, 2, 3, 4) for _ in range(b.pick(2, 3, 4))]
    x = b.input(b.normal(*shape))
    for _ in range(b.random.randint(2, 6)):
        axis = b.random.randrange(len(shape))
        match b.pick("transpose", "transpose", "merge", "gather", "expand", "identity", "linear", "reduce", "pool"):
            case "transpose":
                order = b.random.sample(range(len(shape)), len(shape))
                x, shape = b("Transpose", x, perm=order), [shape[index] for index in order]
            case "merge":
                shape = b.pick([math.prod(shape[:axis]), math.prod(shape[axis:])], shape[::-1], [1, *shape][-4:])
                x = b("Reshape", x, [-1, *shape[1:]])
            case "gather":
                start, step = b.random.randrange(-shape[axis], shape[axis]), b.pick(-2, -1, 0, 1, 2)
                indices = [index for n in range(3) if -shape[axis] <= (index := start + n * step) < shape[axis]]
                x, shape[axis] = b("Gather", x, indices, axis=axis), len(indices)
            case "expand":
                shape = [2 if size == 1 else size for size in shape]
                x = b(b.pick("Relu", "Tanh", "Neg"), b("Expand", x, shape))
            case "identity":
                neutral = b.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Max", -np.inf), ("Min", np.inf), ("Max", 0))
                x = b.commuted(neutral[0], x, np.full(b.pick((), shape[-1:]), neutral[1], np.float32))
            case "linear":
                y = b.linear(b("Reshape", x, [-1, shape[-1]]), shape[-1], 3)
                x, shape = b("Reshape", y, [*shape[:-1], 3]), [*shape[:-1], 3]
            case "reduce":
                total = b.reduce(b.pick("Sum", "Max"), b("Abs", x), [axis], 0)
                count, shape[axis] = float(b.mostly(shape[axis], 5)), 1
                shape = b.mostly(shape, shape[::-1])
                x = b("Div", b("Reshape", total, shape), count)
            case _ if len(shape) == 4:
                x = b("Mul", b("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), b.normal(shape[1], 1, 1))
    return b("Add", x, b.input(b.normal(*shape)))


def layers(b):
    """Layers that can be rolled, unless one differs."""
    h = previous = b.input(b.normal(2, 4))
    for _ in range(b.pick(3, 4, 5)):
        y = b(b.mostly("Tanh", "Sigmoid"), b("MatMul", h, b.normal(4, 4, std=0.5)))
        h, previous = b("Add", b("Mul", y, b.pick(0.5, 0.25)), b.mostly(h, previous)), h
        if b.chance(0.06):
            b.output(b.pick(h, y))
    return h


def ranges(b):
    """What the graph itself shows that f16 cannot hold."""
    x = b.input(b.normal(3, 8))
    match b.pick("ids", "angles", "weights", "logs", "rounding", "filled", "thresholds"):
        case "ids":
            ids = b.input(b.numbers.integers(2040, 2100, (2, 3)).astype(np.float32))
            ids = b.pick(ids, b("Add", ids, 1.0), b("Floor", b("Add", ids, 0.5)), b("Transpose", ids))
            return b("Gather", b.normal(2102, 1), b("Cast", ids, to=7))
        case "angles":
            steps, rates = b.input(b.numbers.uniform(0, 300, (3, 1)).astype(np.float32)), np.abs(b.normal(1, 8)) / 3
            return b("Mul", x, b(b.pick("Sin", "Cos"), b(b.pick("Mul", "MatMul"), steps, rates)))
        case "weights":
            size = b.pick(1e-8, 1e-6, 1e6)
            y = (
                b("MatMul", x, b.normal(8, 9) * np.float32(size))
                if b.chance(0.6)
                else b.linear(b("Mul", x, size), 8, 9)
            )
            return b("Div", b.pick(y, b("Relu", y)), size)
        case "logs":
            weights = b.pick(softmax(b, b("Mul", x, 8.0), -1, b.chance(0.3)), b("Sigmoid", b("Mul", x, 2.0)))
            return b("Log", b.pick(weights, b("Transpose", weights), b("Add", weights, 1e-10)))
        case "rounding":
            exact = b.input(b.numbers.standard_normal((3, 8), np.float32))
            return b("Add", b("Cast", b("Transpose", b("Cast", exact, to=b.pick(10, 10, 16))), to=1), b.normal(3))
        case "filled":
            keep = b.numbers.random((3, 8)) < 0.6
            keep[:, 0] = True
            hidden = b.pick(
                b("Where", b.either(keep), x, -np.inf), b("Add", x, np.where(keep, 0, -np.inf).astype("f4"))
            )
            hidden = b.pick(hidden, b("Mul", hidden, 0.5), b("Sub", hidden, b.normal(8)))
            return b.pick(b("Softmax", hidden), b("Exp", hidden), b.reduce("Max", hidden, [-1]), hidden)
    years = b.input(b.numbers.integers(2047, 2052, (3, 8)).astype(np.float32))
    return b("Where", b(b.pick("Equal", "Less", "Greater"), years, 2049.0), x, b("Neg", x))


PATTERNS = (attention, attention, attention, gelu, gelu, norm, norm, folded, views, layers, ranges, ranges)
