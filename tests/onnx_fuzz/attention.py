"""Attention in the ways that exporters write it, and in ways that only look like it."""

import numpy as np

LOWEST = float(np.finfo(np.float32).min)
FILLS = (-np.inf, LOWEST, -1e30, -1e9, -1e5, -65504.0, -1e4, -20.0)


def _repeated(b, x, batch, groups, heads, tokens, size):
    if groups == heads:
        return x
    wide = b(
        "Expand", b("Reshape", x, [batch, groups, 1, tokens, size]), [batch, groups, heads // groups, tokens, size]
    )
    return b("Reshape", wide, [batch, heads, tokens, size])


def _operands(b, batch, heads, queries, keys, size):
    """q, k and v, and the array of k if it is an input, which may then be spoilt."""
    groups = b.pick(heads, heads, 1)
    if queries == keys and b.chance(0.5):
        x, array = b.input(b.normal(batch, keys, 6)), None
        q, k, v = (
            b("Transpose", b("Reshape", b.linear(x, 6, n * size), [batch, keys, n, size]), perm=[0, 2, 1, 3])
            for n in (heads, groups, groups)
        )
    else:
        array = b.normal(batch, groups, keys, size)
        q, k, v = b.input(b.normal(batch, heads, queries, size)), b.input(array), b.input(b.normal(*array.shape))
    return q, *(_repeated(b, item, batch, groups, heads, keys, size) for item in (k, v)), array


def _visible(b, shape, whole_rows):
    """Which scores are kept. Unless `whole_rows` may be hidden, the first key is always seen."""
    batch, _, queries, keys = shape
    if b.chance(0.35):
        return np.tri(queries, keys, b.mostly(0, 1, -1 if whole_rows else 2), dtype=bool)
    visible = b.numbers.random(b.pick((keys,), (batch, 1, 1, keys), (queries, keys), (queries, 1), shape)) < 0.55
    visible[..., 0] |= not whole_rows
    return visible


def _mask(b, scores, shape, guarded, key_array, alone):
    if b.chance(0.15):
        return b.commuted("Add", scores, b.either(b.normal(*b.pick(shape[-2:], shape[1:]))))
    fill = b.pick(*FILLS)
    # A finite fill that is added to a wholly hidden row rounds its scores, differently in each order of evaluation.
    exact = fill <= -1e30 and fill != -np.inf
    selects = b.chance(0.6)
    visible = _visible(b, shape, (guarded and alone) if fill == -np.inf else (alone and selects) or exact)
    if selects:
        if key_array is not None and alone and not guarded and b.chance(0.3):
            key_array[..., -1, 0] = np.nan
        if b.chance(0.5):
            return b("Where", b.either(visible), scores, fill)
        return b("Where", b.either(~visible), fill, scores)
    if fill != -np.inf and b.chance(0.3):
        added = b("Mul", b("Sub", 1.0, b("Cast", b.input(visible.astype(np.int64)), to=1)), fill)
    elif fill in (-np.inf, LOWEST, -1e4) and b.chance(0.4):
        added = b.either(np.where(visible, 0, fill).astype(np.float32))
    else:
        added = b("Where", b.either(visible), 0.0, fill)
    return b.commuted("Add", scores, added)


def softmax(b, x, axis, by_hand):
    if not by_hand:
        return b("Softmax", x, axis=axis)
    weights = b("Exp", b("Sub", x, b.reduce("Max", x, [axis])))
    return b("Div", weights, b.reduce(b.mostly("Sum", "Mean"), weights, [axis]))


def attention(b):
    batch, heads, keys, size = b.pick(1, 2), b.pick(1, 2), b.pick(2, 3, 5), b.pick(2, 4, 5)
    queries, guarded = b.pick(keys, keys, keys, 1, 4), b.chance(0.2)
    shape, scale, masks = (batch, heads, queries, keys), size**-0.5, b.pick(0, 1, 1, 1, 1, 2)
    q, k, v, key_array = _operands(b, batch, heads, queries, keys, size)
    k, place = b("Transpose", k, perm=[0, 1, 3, 2]), b.pick("query", "both", "product", "quotient", "masked")
    if place in ("query", "both"):
        q = b.commuted("Mul", q, b.mostly(scale, -scale, 1.5))
        k = b("Mul", k, b.mostly(0.75, -0.75)) if place == "both" else k
    scores = b("MatMul", q, k)
    if place == "product":
        scores = b.commuted("Mul", scores, b.mostly(scale, -scale, b.normal(keys)))
    elif place == "quotient":
        scores = b("Div", scores, b.mostly(1 / scale, -2.0))
    axis = -1 if masks else b.mostly(-1, -2)
    for _ in range(masks):
        scores = _mask(b, scores, shape, guarded, key_array, masks == 1)
    if place == "masked":
        scores = b("Mul", scores, scale)
    weights = softmax(b, scores, axis, by_hand=not guarded and b.chance(0.2))
    if guarded:
        weights = b("Where", b("IsNaN", weights), 0.0, weights)
    if b.chance(0.08):
        b.output(weights)
    if b.chance(0.15):
        turned = b("MatMul", *(b("Transpose", item, perm=[0, 1, 3, 2]) for item in (v, weights)))
        return b("Transpose", turned, perm=[0, 1, 3, 2])
    y = b("MatMul", weights, v)
    if b.chance(0.3):
        y = b.linear(b("Reshape", b("Transpose", y, perm=[0, 2, 1, 3]), [batch, queries, -1]), heads * size, 4)
    return y
