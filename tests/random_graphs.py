"""Seeded random graphs over the general graph ops, with awkward sizes, and a check of what the tiles make of them.

Steps are written so that errors stay small: functions get arguments inside their domains, and anything with a jump,
such as a comparison, sees only values that every precision holds exactly.
"""

import math
import random

import numpy as np

import ipu
from ipu.graph import Graph
from ipu_dialects.graph.inputs import seeded_inputs

SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 31, 32, 33, 48, 65)
MAX_ELEMENTS = 6000
TILES = (1, 3, 7, 64, 1472)
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "f8": 0.15}


class Maker:
    def __init__(self, seed, dtype):
        self.random, self.dtype, self.g = random.Random(seed), dtype, Graph()
        self.count = 0
        self.in_loop = False
        self.seen = []

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def size(self, room):
        return self.random.choice([size for size in SIZES if size <= max(room, 1)])

    def shape(self):
        shape = []
        for _ in range(self.random.choice((1, 2, 2, 2, 3, 3, 4))):
            shape.append(self.size(MAX_ELEMENTS // 3 // math.prod(shape)))
        return self.random.sample(shape, len(shape))

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        start = self.random.choice((0, 0, self.random.randint(0, len(shape))))
        return [size if self.random.random() < 0.75 else 1 for size in shape[start:]]

    def weight(self, shape, std=1.0):
        return self.g.seeded(self.name(), shape, self.dtype, seed=self.random.getrandbits(30), std=std)

    def exact(self, shape, dtype=None):
        dtype = dtype or self.dtype
        if self.in_loop or self.random.random() < 0.25:
            values = np.random.default_rng(self.count).integers(0, 2, shape)
            return self.g.constant(values, dtype)
        return self.g.input(self.name(), shape, dtype)

    def other(self, shape):
        earlier = [x for x in self.seen if x.shape == tuple(shape)]
        if earlier and self.random.random() < 0.6:
            return self.random.choice(earlier)
        return self.random.choice((self.weight, self.exact))(shape)

    def axis(self, x):
        return self.random.randrange(x.rank)

    def room(self, x):
        return MAX_ELEMENTS // math.prod(x.shape)

    def unary(self, x):
        g = self.g
        plain = (g.neg, g.abs, g.relu, g.tanh, g.sigmoid, g.erf, g.sin, g.cos, g.gelu, lambda x: g.gelu(x, exact=True))
        positive = (g.log, g.sqrt, g.rsqrt, g.reciprocal, lambda x: x**0.7, lambda x: g.exp(-x))
        function = self.random.choice(plain + positive)
        return function(x if function in plain else g.abs(x) + 1)

    def binary(self, x):
        g, y = self.g, self.other(self.narrowed(x.shape))
        choices = (g.add, g.sub, g.minimum, g.maximum, lambda a, b: a * g.tanh(b), lambda a, b: a / (g.abs(b) + 1))
        return self.random.choice(choices)(*self.random.sample([x, y], 2))

    def logic(self, x):
        g, predicate = self.g, self.random.choice(("eq", "ne", "lt", "le", "gt", "ge"))
        whole = g.floor(self.exact(self.narrowed(x.shape)) * 2)
        condition = g.compare(predicate, self.random.choice((whole, g.cast(whole, "i32"))), 0)
        flag = self.exact(self.narrowed(x.shape), "i1")
        condition = self.random.choice((condition & flag, condition | ~flag, condition | g.isnan(x)))
        return g.select(condition, x, self.other(self.narrowed(x.shape)))

    def integers(self, x):
        g = self.g
        n = g.cast(self.exact(self.narrowed(x.shape) or [1]) * 4, "i32")
        steps = (lambda: n * n / 7, lambda: g.maximum(-n, 2) - g.abs(n), lambda: g.cumsum(n, self.axis(n)) / 8)
        reduced = lambda: g.reduce(self.random.choice(("max", "min", "sum")), n, [self.axis(n)], keepdims=True) / 4  # noqa: E731
        return x + g.cast(self.random.choice((*steps, reduced, lambda: self.bits(n)))(), self.dtype) * 0.125

    def bits(self, n):
        g, halves = self.g, self.g.cast(n, self.dtype) * 0.5
        whole = g.cast(g.round(halves) + g.ceil(halves) - g.trunc(halves), "i32")
        words = g.bit_or(g.shl(g.bit_and(whole, 7), 4), g.bit_xor(g.shr(n, 1), g.rem(n, 3))).reshape([*n.shape, 1])
        wide = g.dequantise(words, g.constant(0.25, self.dtype), g.constant(2, self.dtype), 4)
        return g.reduce("max", wide, [-1])

    def cast(self, x):
        return self.g.cast(self.g.tanh(self.g.cast(x, "f32")), self.dtype)

    def reshape(self, x):
        rest, shape = math.prod(x.shape), []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        return x.reshape([*shape, rest])

    def transpose(self, x):
        return x.transpose(*self.random.sample(range(x.rank), x.rank))

    def slice(self, x):
        steps = [self.random.choice((1, 1, 1, 2, 3, -1, -2)) for _ in x.shape]
        starts = [self.random.randint(0, size // 3) for size in x.shape]
        return x[
            tuple(
                slice(start if step > 0 else -1 - start, None, step) for start, step in zip(starts, steps, strict=True)
            )
        ]

    def broadcast(self, x):
        axis, size = self.random.randint(0, x.rank), self.size(self.room(x))
        before, after = x.shape[:axis], x.shape[axis:]
        return self.g.broadcast(x.reshape([*before, 1, *after]), (*before, size, *after)) if x.rank < 5 else x

    def pad(self, x):
        low, high = ([self.random.choice((0, 0, 1, 3)) for _ in x.shape] for _ in range(2))
        fits = math.prod(map(sum, zip(low, x.shape, high, strict=True))) <= MAX_ELEMENTS
        return self.g.pad(x, low, high) if fits else x

    def window(self, x):
        axis, dilation = self.axis(x), self.random.randint(1, 2)
        size = self.size(min(3, self.room(x), (x.shape[axis] - 1) // dilation + 1))
        return self.g.window(x, [axis], [size], [self.random.randint(1, 3)], [dilation]) if x.rank < 5 else x

    def concat(self, x):
        shape, axis = list(x.shape), self.axis(x)
        shape[axis] = self.size(shape[axis] * (self.room(x) - 1))
        return self.g.concat(self.random.sample([x, self.other(shape)], 2), axis)

    def reduce(self, x):
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(2, x.rank)))
        kind, keepdims = (
            self.random.choice(("sum", "mean", "max", "min")),
            len(axes) == x.rank or self.random.random() < 0.5,
        )
        y = self.g.reduce(kind, x, axes, keepdims=keepdims)
        return y / math.prod(x.shape[axis] for axis in axes) if kind == "sum" else y

    def cumsum(self, x):
        axis = self.axis(x)
        return self.g.cumsum(x, axis) / x.shape[axis]

    def gather(self, x):
        axis = self.axis(x)
        size = x.shape[axis]
        count = self.size(size * self.room(x))
        if self.random.random() < 0.5:
            return self.g.gather(x, self.g.input(self.name(), [count], "i32"), axis)
        return self.g.gather(x, [self.random.randrange(-size, size) for _ in range(count)], axis)

    def norm(self, x):
        vectors = [self.weight(x.shape[-1:]) for _ in range(self.random.randint(1, 2))]
        return self.random.choice((self.g.layer_norm, self.g.rms_norm))(x, *vectors, epsilon=0.25)

    def softmax(self, x):
        return self.g.softmax(x, self.axis(x))

    def gemm(self, x):
        x = x if x.rank > 1 else x.reshape(1, -1)
        flip_lhs, flip_rhs = self.random.random() < 0.25, self.random.random() < 0.25
        inner = x.shape[-2 if flip_lhs else -1]
        matrix = [inner, self.size(min(inner * self.room(x), MAX_ELEMENTS // inner))][:: -1 if flip_rhs else 1]
        if self.random.random() < 0.6:
            y = self.weight(matrix, inner**-0.5)
        else:
            batch = self.narrowed(x.shape[:-2]) if math.prod(x.shape[:-2] + tuple(matrix)) < MAX_ELEMENTS else []
            y = self.other(batch + matrix) * inner**-0.5
        return self.g.gemm(x, y, transpose_lhs=flip_lhs, transpose_rhs=flip_rhs)

    def attention(self, x):
        q = x.reshape([-1, *(1, 1, *x.shape)[-3:]])
        batch, heads, queries, width = q.shape
        groups = self.random.choice([n for n in range(1, heads + 1) if heads % n == 0])
        keys = self.size(MAX_ELEMENTS // (batch * heads * max(width, queries)))
        k = self.other([batch, groups, keys, width])
        v = self.other([batch, groups, keys, self.random.choice((width, self.size(width)))])
        mask = self.g.select(
            self.exact(self.narrowed([batch, heads, queries, keys]), "i1"), self.g.constant(0, self.dtype), -np.inf
        )
        return self.g.attention(q, k, v, self.random.choice((None, mask)), causal=self.random.random() < 0.3)

    def image(self, x):
        """x as [N, *space, C], and a geometry in which a window of up to 3 fits."""
        x = x.reshape([*(1, 1, *x.shape)[-max(3, min(4, x.rank)) : -1], -1]) if x.rank < 5 else x
        sizes = [self.random.randint(1, min(3, size + 1)) for size in x.shape[1:-1]]
        low = [size // 2 for size in sizes]
        return x, sizes, {"strides": [self.random.randint(1, 2) for _ in sizes], "low": low, "high": low}

    def conv(self, x):
        x, sizes, geometry = self.image(x)
        channels = x.shape[-1]
        groups = self.random.choice((1, 1, channels))
        filters = channels if groups > 1 else self.size(channels * self.room(x) // 2)
        shape = [filters, *sizes, channels // groups]
        bias = self.weight([filters]) if self.random.random() < 0.5 else None
        return self.g.conv(x, self.weight(shape, math.prod(shape[1:]) ** -0.5), bias, groups=groups, **geometry)

    def pool(self, x):
        x, sizes, geometry = self.image(x)
        return self.g.pool(self.random.choice(("max", "mean")), x, sizes, **geometry)

    def scatter(self, x):
        shape, axis = list(x.shape), self.axis(x)
        shape[axis] = self.random.randint(1, 3)
        return self.g.scatter(x, self.g.input(self.name(), [shape[axis]], "i32"), self.other(shape), axis)

    def repeat(self, x):
        count, width = self.random.randint(1, 3), x.shape[-1]

        def body(h, invariant, row, matrix=None):
            outer, self.seen, self.in_loop = self.seen, [h], True
            y = self.random.choice((self.unary, self.binary, self.norm, self.softmax))(
                h if matrix is None else h @ matrix
            )
            self.seen, self.in_loop = outer, False
            return self.g.tanh(y + row) + invariant

        stacked = [self.other([count, width])]
        if x.rank > 1 and width <= max(SIZES):
            stacked.append(self.weight([count, width, width], width**-0.5))
        return self.g.repeat(count, body, [x], [self.other(self.narrowed(x.shape))], stacked)[0]

    STEPS = (
        *(unary, unary, binary, binary, logic, integers, cast, reshape, transpose, slice, broadcast, pad, window),
        *(concat, reduce, cumsum, gather, norm, softmax, gemm, gemm, gemm, attention, repeat, conv, pool, scatter),
    )


def random_graph(seed, dtype="f16"):
    maker = Maker(seed, dtype)
    x = maker.g.input("x", maker.shape(), dtype)
    for _ in range(maker.random.randint(1, 5)):
        maker.seen.append(x)
        x = maker.random.choice(Maker.STEPS)(maker, x)
    maker.g.output("y", x)
    if maker.random.random() < 0.3:
        maker.g.output("z", maker.random.choice(maker.seen))
    return maker.g


def options_for(seed):
    chooser = random.Random(~seed)
    return {"tiles": chooser.choice(TILES), "precision": chooser.choice(("f32", "f32", "f16", "f16", "f8"))}


def assert_close(outputs, expected, precision):
    """The root mean square error, and ten times more for any one element, relative to the values or to 1."""
    for name, want in expected.items():
        error = np.abs(np.asarray(outputs[name], np.float64) - want)
        allowed = TOLERANCES[precision] * max(1.0, np.sqrt(np.mean(want**2)))
        assert np.sqrt(np.mean(error**2)) <= allowed and error.max() <= 10 * allowed, f"{name} is off by {error.max()}"


def check_on_tiles(seed):
    """Two inferences on one loaded package."""
    options = options_for(seed)
    g = random_graph(seed, "f32" if options["precision"] == "f32" else "f16")
    executable = ipu.compile(g, effort=0, **options)
    for inputs in (seeded_inputs(g.module, 0), seeded_inputs(g.module, 1)):
        assert_close(executable.run(inputs).outputs, g.evaluate(**inputs), options["precision"])
    assert executable.figures["estimated_share"] == 0
