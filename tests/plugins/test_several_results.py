"""An op with two results of different types, lowered in each way, through every tool."""

import numpy as np
import pytest
from xdsl.pattern_rewriter import RewritePattern

import ipu
from ipu import cli, plugin
from ipu.plugin import graph, mid
from ipu.testing import check_lowering
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.parsing import print_module

pytestmark = pytest.mark.usefixtures("scratch_registries")


def declare():
    @plugin.register_op
    class Polar(graph.GraphOp):
        name = "test.polar"

        def infer_types(self):
            (x,) = self.operands
            return [x.type, graph.tensor_type(graph.shape_of(x), "i1")]

        def evaluate(self, x):
            return np.abs(x), x < 0

    return Polar


def expressions(op, comparison="lt"):
    return f"abs.{op.dtype}($0)", f"{comparison}.i1($0, 0.0)"


def by_lowering(kind, comparison="lt"):
    @plugin.register_lowering
    class Both(plugin.Lowering):
        op = kind

        def emit(self, op, plan, b, operands):
            layout = plugin.in_rows(op.dtype, op.shape, b.tiles)
            parsed = map(plugin.parse_expression, expressions(op, comparison))
            return [plugin.elementwise(b, expression, operands, layout).value for expression in parsed]


def by_decomposition(kind):
    plugin.register_decomposition(kind)(lambda g, op, x: (g.abs(x), g.compare("lt", x, 0)))


def by_pattern(kind):
    @plugin.register_pattern("graph-lower")
    class Both(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if isinstance(op, kind):
                layout = plugin.in_rows(op.dtype, op.shape, 2)
                x = plugin.distributed(rewriter, op.operands[0], layout)
                steps = [
                    mid.ComputeOp(op.label, "pointwise", [x], [layout.like(dtype)], {"expression": expression})
                    for dtype, expression in zip((op.dtype, "i1"), expressions(op), strict=True)
                ]
                plugin.replace_converted(rewriter, op, [step.results[0] for step in rewriter.insert(steps)])


def layers(kind):
    """Equal layers, which are rolled into a loop; then each result alone, and the op on a constant."""
    g = ipu.Graph()
    x = g.input("x", (4, 64), "f32")
    for index in range(3):
        size, negative = g.apply(kind, x @ g.seeded(f"w{index}", (64, 64), "f32", seed=index, std=0.1))
        x = g.select(negative, size * -0.5, size)
    _, negative = g.apply(kind, g.input("z", (4, 64), "f32"))
    size, _ = g.apply(kind, g.constant(np.arange(-32, 32) / 32, "f32"))
    g.output("y", x + size)
    g.output("negative", negative)
    return g


@pytest.mark.parametrize("way", [by_lowering, by_decomposition, by_pattern])
def test_both_results_are_right(way, tmp_path):
    way(kind := declare())
    g = layers(kind)
    inputs = seeded_inputs(g.module)
    outputs, expected = ipu.compile(g, tiles=2, effort=0, precision="f16").run(inputs).outputs, g.evaluate(**inputs)
    np.testing.assert_allclose(outputs["y"], expected["y"], atol=0.01)
    np.testing.assert_array_equal(outputs["negative"], expected["negative"])
    (path := tmp_path / "m.mlir").write_text(print_module(g.module))
    flags = ["--tiles", "2", "--effort", "0", "--precision", "f32", "--check", "--check-ops"]
    assert cli.main(["run", str(path), *flags]) == 0


def test_a_wrong_second_result_is_found(tmp_path, capsys):
    by_lowering(kind := declare(), comparison="gt")
    with pytest.raises(AssertionError):
        check_lowering(lambda g, *shape: g.apply(kind, g.input("x", shape)), [(3, 17)], [1])
    g = ipu.Graph()
    size, _ = g.apply(kind, g.input("x", (4, 64)), label="polar")
    g.output("y", size)
    (path := tmp_path / "m.mlir").write_text(print_module(g.module))
    assert cli.main(["run", str(path), "--tiles", "2", "--effort", "0", "--check-ops"]) == 1
    assert "result 1 of op 'polar' is the first to stray" in capsys.readouterr().err
