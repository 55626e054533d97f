"""Every candidate of every built-in lowering, through the helper that plug-ins use."""

import ast
import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import ipu_passes.lowerings
from ipu import plugin
from ipu.testing import check_lowering
from ipu_passes.lowerings.lowering import BUILT_IN_MODULES

WIDE = ((1, 1), (3, 17), (2, 523))


def computed(g, name, shape, dtype="f16"):
    """A value that is already on tiles, with padding that is not zero."""
    return g.exp(g.input(name, shape, dtype) * 0.5) - 1.1


def gemm(dtype):
    return lambda g, m, k, n: computed(g, "x", (m, k), dtype) @ g.seeded("w", (k, n), dtype, seed=1)


def attention(dtype="f16", masked=False, **parameters):
    def build(g, heads, groups, queries, keys, size):
        q, k, v = (
            g.input(n, (1, h, t, size), dtype)
            for n, h, t in [("q", heads, queries), ("k", groups, keys), ("v", groups, keys)]
        )
        mask = np.where(np.random.default_rng(0).random((queries, keys)) < 0.3, -np.inf, 0)
        mask[0] = -np.inf
        return g.attention(q, k, v, g.constant(mask, dtype) if masked else None, scale=size**-0.5, **parameters)

    return build


CASES = {
    "gemm f16": (gemm("f16"), [(1, 1, 1), (7, 33, 17), (37, 130, 50)], {}),
    "gemm f32": (gemm("f32"), [(5, 25, 65)], {}),
    "gemm f8": (gemm("f16"), [(19, 97, 49)], {"precision": "f8"}),
    "batched gemm": (
        lambda g, m: g.gemm(computed(g, "a", (2, 1, 17, m)), computed(g, "b", (3, 17, 9)), transpose_lhs=True),
        [(5,)],
        {},
    ),
    "pointwise": (lambda g, r, c: computed(g, "x", (c, r)).transpose(1, 0) * computed(g, "row", (c,)), WIDE, {}),
    "layer norm": (
        lambda g, r, c: g.layer_norm(computed(g, "x", (r, c)), g.input("s", (c,)), g.input("b", (c,))),
        WIDE,
        {},
    ),
    "rms norm": (lambda g, r, c: g.rms_norm(g.input("x", (r, c), "f32"), g.input("s", (c,), "f32")), WIDE[1:], {}),
    "softmax": (lambda g, r, c: g.softmax(computed(g, "x", (c, r)), 0), WIDE, {}),
    "sum": (lambda g, r, c: g.reduce("sum", computed(g, "x", (r, 3, c)), [1, 2]), WIDE, {}),
    "max": (lambda g, r, c: g.reduce("max", -g.exp(g.input("x", (c, r))), [0]), WIDE[1:], {}),
    "cumsum": (lambda g, r, c: g.cumsum(computed(g, "x", (r, c), "f32"), 1), WIDE, {}),
    "gather": (lambda g, r, c: g.gather(g.seeded("t", (c, 19), seed=1), g.input("i", (r, 29), "i32")), WIDE[::2], {}),
    "conv": (
        lambda g, c, groups: g.conv(
            computed(g, "x", (2, 5, 7, c * groups)), g.seeded("w", (32, 2, 3, c), seed=1), low=[1, 1], groups=groups
        ),
        [(3, 1), (32, 2)],
        {},
    ),
    "pool": (lambda g, c: g.pool("max", computed(g, "x", (2, 9, c)), [3], strides=[2], high=[2]), [(19,)], {}),
    "attention": (attention(), [(1, 1, 1, 1, 1), (4, 2, 19, 70, 24)], {}),
    "masked attention": (attention(masked=True, causal=True), [(2, 1, 37, 67, 9)], {}),
    "f32 attention": (attention("f32"), [(2, 2, 5, 35, 7)], {}),
    "f8 attention": (attention(), [(2, 2, 9, 70, 16)], {"precision": "f8"}),
}


@pytest.mark.parametrize("name", CASES)
def test_every_candidate(name):
    build, shapes, options = CASES[name]
    assert check_lowering(build, shapes, tiles=(1, 7), **options) >= 2 * len(shapes)


def private_imports(source):
    """What a module imports from the project that a plug-in could not get from `ipu.plugin`."""
    page = runpy.run_path(str(Path(__file__).parents[2] / "docs/reference/plugin_page.py"))
    declared_in, modules = page["declared_in"], [m for n in plugin.__all__ if inspect.ismodule(m := getattr(plugin, n))]
    public = {(declared_in(name), name) for name in plugin.__all__}
    public |= {(declared_in(name, m.__name__), name) for m in modules for name in page["exported_by"](m)}
    private = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            private += [alias.name for alias in node.names if alias.name.startswith("ipu")]
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("ipu"):
            private += [a.name for a in node.names if (declared_in(a.name, node.module), a.name) not in public]
    return private


def test_built_in_lowerings_import_only_public_names():
    folder = Path(ipu_passes.lowerings.__file__).parent
    sources = {path.stem: path.read_text() for path in folder.glob("*.py")}
    assert {name for name, source in sources.items() if "\n@register_lowering" in source} == set(BUILT_IN_MODULES)
    assert private_imports("\n".join(sources[name] for name in BUILT_IN_MODULES)) == []


def test_a_private_import_is_found_in_any_package_and_under_a_public_name():
    source = """
from ipu_target.numbers import ceil_div, encode
from ipu_dialects.graph.builder import Tensor
import ipu_device.runtime
"""
    assert private_imports(source) == ["encode", "Tensor", "ipu_device.runtime"]
