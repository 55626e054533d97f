"""The models behind `example:NAME`. Each graph has an input `x`, an output `y` and seeded random weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu.frontends.examples import selftest, siglip
from ipu.graph import Graph
from ipu_dialects.settings import store_settings
from ipu_target.errors import UsageError


@dataclass(frozen=True)
class Example:
    """`build` takes the dimensions. It fills a graph that it is given first, or for a `lowered` one returns the IR."""

    description: str
    build: Callable[..., Any]
    dims: Mapping[str, int]
    precision: str = "f16"
    lowered: bool = False


def _build_gemm(g: Graph, m: int, k: int, n: int) -> None:
    x = g.input("x", (m, k))
    g.output("y", g.gemm(x, siglip.declare(g, siglip.linear_specs("w", k, n, bias=False))["w"], label="gemm"))


_TOKENS = {"batch": 1, "tokens": 729}
_MLP = {"width": 1152, "hidden": 4304}
_HEADS = {"heads": 16, "head_dim": 72}

EXAMPLES = {
    "gemm": Example("x[m,k] @ w[k,n]", _build_gemm, {"m": 2048, "k": 2048, "n": 2048}),
    "siglip-mlp": Example("GEMM up, tanh GELU, GEMM down", siglip.build_mlp, _TOKENS | _MLP | {"blocks": 1}),
    "siglip-attention": Example("Q, K and V projections, and attention", siglip.build_attention, _TOKENS | _HEADS),
    "siglip": Example(
        "the SigLIP So400m/14 vision tower", siglip.build_tower, _TOKENS | _MLP | _HEADS | {"layers": 27}, "f8"
    ),
    "selftest": Example(
        "no graph: probes that a card can answer", selftest.build, {"probes": len(selftest.PROBES)}, lowered=True
    ),
}


def _chosen(name: str, dims: Mapping[str, int] | None) -> tuple[Example, dict[str, int]]:
    if (example := EXAMPLES.get(name)) is None:
        raise UsageError(f"there is no example '{name}'; choose from {', '.join(EXAMPLES)}")
    for dim, size in (dims or {}).items():
        if dim not in example.dims:
            raise UsageError(f"example:{name} has no dimension '{dim}'; it has {', '.join(example.dims)}")
        if size < 1:
            raise UsageError(f"--dim {dim} must be at least 1, got {size}")
    return example, {**example.dims, **(dims or {})}


def build_example(name: str, dims: Mapping[str, int] | None = None) -> Graph:
    (example, sizes), g = _chosen(name, dims), Graph()
    example.build(g, **sizes)
    store_settings(g.module, precision=example.precision)
    return g


def example_module(name: str, dims: Mapping[str, int] | None = None) -> ModuleOp:
    example, sizes = _chosen(name, dims)
    return example.build(**sizes) if example.lowered else build_example(name, dims).module
