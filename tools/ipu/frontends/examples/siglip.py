"""The SigLIP So400m/14 vision tower and its parts, with seeded random weights.

Each projection keeps unit variance, times a gain. The gains make every branch and the softmax matter to the output,
so that a compiler that dropped or reordered a layer would fail the check.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from ipu.graph import Graph, Tensor

PATCH_VALUES = 14 * 14 * 3
EPSILON = 1e-6
GELU_RMS = 0.652  # Of gelu(x) for a standard normal x.
SCORE_GAIN = 1.2  # On queries and on keys, so scores spread by its square.
BRANCH_GAIN = 0.3  # Larger branches make all tokens alike, and the pooled output forgets the input.
BIAS_STD = 0.05


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    std: float
    mean: float = 0.0


Specs = dict[str, Weight]
Tensors = Mapping[str, Tensor]


def declare(g: Graph, specs: Specs, stack: tuple[int, ...] = ()) -> dict[str, Tensor]:
    """A parameter for each spec, seeded by its name, with `stack` before its shape."""
    return {
        name: g.seeded(name, stack + spec.shape, seed=zlib.crc32(name.encode()), mean=spec.mean, std=spec.std)
        for name, spec in specs.items()
    }


def linear_specs(name: str, rows: int, columns: int, gain: float = 1.0, *, bias: bool = True) -> Specs:
    specs = {name: Weight((rows, columns), float(f"{gain * rows**-0.5:.3g}"))}
    return specs | {f"{name}.bias": Weight((columns,), BIAS_STD)} if bias else specs


def linear(g: Graph, w: Tensors, name: str, x: Tensor) -> Tensor:
    y = g.gemm(x, w[name], label=name)
    return g.add(y, w[f"{name}.bias"], label=f"{name}.bias") if f"{name}.bias" in w else y


def norm_specs(name: str, width: int) -> Specs:
    return {f"{name}.scale": Weight((width,), 0.1, mean=1.0), f"{name}.bias": Weight((width,), BIAS_STD)}


def norm(g: Graph, w: Tensors, name: str, x: Tensor) -> Tensor:
    return g.layer_norm(x, w[f"{name}.scale"], w[f"{name}.bias"], EPSILON, label=name)


def mlp_specs(prefix: str, width: int, hidden: int, gain: float, *, bias: bool) -> Specs:
    up = linear_specs(f"{prefix}up", width, hidden, bias=bias)
    return up | linear_specs(f"{prefix}down", hidden, width, gain / GELU_RMS, bias=bias)


def mlp(g: Graph, w: Tensors, prefix: str, x: Tensor) -> Tensor:
    return linear(g, w, f"{prefix}down", g.gelu(linear(g, w, f"{prefix}up", x), label=f"{prefix}gelu"))


def attention_specs(prefix: str, width: int, inner: int, *, bias: bool) -> Specs:
    specs: Specs = {}
    for name, gain in (("query", SCORE_GAIN), ("key", SCORE_GAIN), ("value", 1.0)):
        specs |= linear_specs(prefix + name, width, inner, gain, bias=bias)
    return specs


def attention(g: Graph, w: Tensors, prefix: str, queries: Tensor, x: Tensor, heads: int) -> Tensor:
    def project(name: str, source: Tensor) -> Tensor:
        return linear(g, w, prefix + name, source).reshape(*source.shape[:2], heads, -1).transpose(0, 2, 1, 3)

    q, k, v = project("query", queries), project("key", x), project("value", x)
    mixed = g.attention(g.broadcast(q, k.shape[:1] + q.shape[1:]), k, v, label=f"{prefix}attention")
    return mixed.transpose(0, 2, 1, 3).reshape(x.shape[0], queries.shape[1], -1)


def build_mlp(g: Graph, batch: int, tokens: int, width: int, hidden: int, blocks: int) -> None:
    x = g.input("x", (batch, tokens, width))
    specs = mlp_specs("", width, hidden, 1.0, bias=False)
    if blocks == 1:
        g.output("y", mlp(g, declare(g, specs), "", x))
        return
    stacks = list(declare(g, specs, (blocks,)).values())
    (y,) = g.repeat(blocks, lambda h, up, down: mlp(g, {"up": up, "down": down}, "", h), [x], stacked=stacks)
    g.output("y", y)


def build_attention(g: Graph, batch: int, tokens: int, heads: int, head_dim: int) -> None:
    width = heads * head_dim
    x = g.input("x", (batch, tokens, width))
    g.output("y", attention(g, declare(g, attention_specs("", width, width, bias=False)), "", x, x, heads))


def _encoder(g: Graph, x: Tensor, hidden: int, heads: int, inner: int, layers: int) -> Tensor:
    width = x.shape[-1]
    specs = norm_specs("norm1", width) | attention_specs("", width, inner, bias=True)
    specs |= linear_specs("out", inner, width, BRANCH_GAIN)
    specs |= norm_specs("norm2", width) | mlp_specs("", width, hidden, BRANCH_GAIN, bias=True)

    def layer(h: Tensor, *rows: Tensor) -> Tensor:
        w = dict(zip(specs, rows, strict=True))
        normed = norm(g, w, "norm1", h)
        h = g.add(h, linear(g, w, "out", attention(g, w, "", normed, normed, heads)), label="residual1")
        return g.add(h, mlp(g, w, "", norm(g, w, "norm2", h)), label="residual2")

    if layers == 1:
        return layer(x, *declare(g, specs).values())
    return g.repeat(layers, layer, [x], stacked=list(declare(g, specs, (layers,)).values()), label="layers")[0]


def _pooling_head(g: Graph, x: Tensor, hidden: int, heads: int, inner: int) -> Tensor:
    width = x.shape[-1]
    specs = {"head.probe": Weight((1, 1, width), 1.0)} | attention_specs("head.", width, inner, bias=True)
    specs |= linear_specs("head.out", inner, width, 2.0) | norm_specs("head.norm", width)
    w = declare(g, specs | mlp_specs("head.", width, hidden, BRANCH_GAIN, bias=True))
    pooled = linear(g, w, "head.out", attention(g, w, "head.", w["head.probe"], x, heads))
    return g.add(pooled, mlp(g, w, "head.", norm(g, w, "head.norm", pooled)), label="head.residual")


def build_tower(
    g: Graph, batch: int, tokens: int, width: int, hidden: int, heads: int, head_dim: int, layers: int
) -> None:
    x = g.input("x", (batch, tokens, PATCH_VALUES))
    w = declare(g, linear_specs("patch", PATCH_VALUES, width) | {"position": Weight((tokens, width), 0.5)})
    h = g.add(linear(g, w, "patch", x), w["position"], label="position")
    h = _encoder(g, h, hidden, heads, heads * head_dim, layers)
    h = norm(g, declare(g, norm_specs("norm", width)), "norm", h)
    g.output("y", _pooling_head(g, h, hidden, heads, heads * head_dim))
