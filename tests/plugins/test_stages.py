"""A plug-in joins every stage: as a pass in the pipeline, a pattern, a decomposition or a dialect."""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from manager_kit import make_pass
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def, result_def
from xdsl.pattern_rewriter import RewritePattern

import ipu
from ipu import cli, plugin
from ipu.plugin import graph, low, mid
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.parsing import parse_module, print_module
from ipu_passes.default_pipeline import positions
from ipu_passes.manager import Observer, PassManager
from ipu_passes.pipelines import named, parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target.package import encode_package

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"
QUICK = {"tiles": 2, "effort": 0}
pytestmark = pytest.mark.usefixtures("scratch_registries")


def register(body, name="mine", before=None, after=None, **declarations):
    plugin.register_pass(type(make_pass(body, name, **declarations)), before=before, after=after)


def one_op(build, shape=(4, 64), dtype="f16"):
    g = ipu.Graph()
    g.output("y", build(g, g.input("x", shape, dtype)))
    return g


def product():
    return one_op(lambda g, x: g.gemm(x, g.seeded("w", (64, 32), seed=1, std=0.1), label="up"))


def assert_right(g, **options):
    inputs = seeded_inputs(g.module)
    exe, expected = ipu.compile(g, **QUICK | options), g.evaluate(**inputs)
    for name, array in exe.run(inputs).outputs.items():
        np.testing.assert_allclose(array, expected[name], atol=0.02, rtol=0.01)
    return exe


def run_text(g, tmp_path, *flags):
    (path := tmp_path / "m.mlir").write_text(print_module(g.module))
    return cli.main(["run", str(path), "--tiles", "2", "--effort", "0", *flags])


@pytest.mark.parametrize(
    ("place", "neighbours", "lowering"),
    [
        ({"before": "graph-plan"}, ("graph-lower-added", "graph-plan"), "graph-to-mid"),
        ({"after": "graph-to-mid"}, ("graph-lower", "mid-canonicalise"), "graph-to-mid"),
        ({"before": "mid-to-low"}, ("graph-lower", "mid-canonicalise"), "mid-to-low"),
        ({"before": "mid-lower"}, ("mid-write-records", "mid-outline-kernels"), "mid-to-low"),
        ({"after": "mid-lower", "before": "low-place"}, ("mid-expand-moves", "low-pack-phases"), "mid-to-low"),
        ({"after": "graph-cse"}, ("graph-cse", "graph-roll-layers"), "graph-to-mid"),
    ],
)
def test_a_pass_takes_its_place(place, neighbours, lowering):
    register(None, "first", **place)
    register(None, "second", **place)
    names = [position.name for position in positions()]
    at = names.index("first")
    assert names[at - 1 : at + 3] == [neighbours[0], "first", "second", neighbours[1]]
    assert positions()[at].within[1] == lowering


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"before": "graph-plann"}, "did you mean 'graph-plan'"),
        ({"before": "print-tile"}, "not in the default pipeline"),
        ({"before": "graph-plan", "after": "low-place"}, "cannot run both before"),
        ({"after": "graph-lower", "stage": "graph"}, "works on graph IR, but after 'graph-lower' the module is mid IR"),
    ],
)
def test_a_place_that_cannot_be_is_refused(place, message):
    with pytest.raises(ipu.IpuError, match=message):
        register(None, **place)


def test_the_planner_prices_what_a_pass_does():
    def tax_exchanges(module, context):
        for op in [op for op in context.walk(module) if isinstance(op, low.ExchangeOp)]:
            op.parent.insert_ops_after([op.clone() for _ in range(60)], op)

    def grid():
        g = one_op(lambda g, x: g.gemm(x, g.seeded("w", (2048, 16), seed=1), label="up"), (1, 2048))
        return re.search(r"grid=(\w+)", next(s.plan for s in ipu.compile(g, tiles=2).package.steps if s.plan))[1]

    assert grid() == "1x1x2"
    register(tax_exchanges, after="mid-to-low")
    assert grid() == "1x1x1"


def test_the_ledger_sees_a_pass_and_every_dump_resumes_to_the_same_bytes():
    def negate_outputs(module, context):
        for op in [op for op in context.walk(module) if isinstance(op, mid.OutputOp)]:
            step = mid.ComputeOp("n", "pointwise", [op.input], [mid.layout_of(op.input)], {"expression": "neg.f16($0)"})
            op.parent.insert_op_before(step, op)
            op.operands = step.results

    class Dumps(Observer):
        def after(self, step, module, changed):
            if changed and step.name.startswith(("mi", "graph-plan", "graph-lower")):
                texts.append(print_module(module))

    def package(module, *steps, **options):
        (manager := PassManager(**options)).run(module, steps)
        return encode_package(emit(module)), manager.ledger

    texts = []
    register(negate_outputs, before="mid-to-low")
    whole, ledger = package(product().module, named("compile", pin="up:grid=1x1x2", **QUICK), observers=[Dumps()])
    assert {run.kind for run in ledger.runs if run.name == "mine"} == {"pass", "trial"}
    assert len(texts) >= 5
    released_mark = re.sub("mid-to-low/mid-expand-moves", "mid-to-low/mid-lower", texts[-1])
    assert released_mark != texts[-1]
    for text in (*texts, released_mark):
        assert package(parse_module(text), named("compile"))[0] == whole


def test_a_pass_that_breaks_a_trial_is_named():
    def drop_first_buffer(module, context):
        buffer = next(op for op in module.walk() if isinstance(op, low.BufferOp))
        buffer.detach()

    register(drop_first_buffer, "careless", after="mid-lower")
    with pytest.raises(ipu.IpuError, match="pass 'careless' left the IR like this"):
        ipu.compile(product(), **QUICK)


def test_verify_numerics_blames_a_pass_that_lowers_an_op_wrongly(tmp_path, capsys):
    example = runpy.run_path(str(EXAMPLES / "hardswish.py"))
    g = one_op(lambda g, x: g.apply(example["HardSwishOp"], -x))
    assert run_text(g, tmp_path, "--verify-numerics", "--check-ops", "--check") == 0
    example["HardSwishOp"].evaluate = lambda self, x: x
    assert run_text(g, tmp_path, "--verify-numerics") == 1
    assert "pass 'lower-hardswish' changed the answer" in capsys.readouterr().err


def test_an_op_lowered_early_goes_through_every_graph_pass():
    example = runpy.run_path(str(EXAMPLES / "hardswish.py"))
    pattern = example["HardSwishToMid"](2)
    register(lambda module, context: context.rewrite(module, [pattern]), before="graph-optimise")

    def layers(g, x):
        for index in range(3):
            x = g.apply(example["HardSwishOp"], g.tanh(x @ g.seeded(f"w{index}", (64, 64), "f32", seed=index, std=0.1)))
        return x

    assert_right(one_op(layers, dtype="f32"), precision="f16")


def test_the_peephole_keeps_the_answer():
    runpy.run_path(str(EXAMPLES / "join_transfers.py"))
    assert_right(product(), pin=["up:grid=1x1x2"])


def test_a_whole_pipeline_replaces_the_default(tmp_path, capsys):
    seen = []
    register(lambda module, context: seen.append(context.is_trial))
    pipeline = "graph-label,graph-plan,graph-lower,mine,mid-lower,low-to-target"
    assert_right(product(), pass_pipeline=pipeline, save_plan=tmp_path / "plan.json")
    assert seen == [True, False]
    assert (tmp_path / "plan.json").exists()
    assert run_text(product(), tmp_path, "--check", "--pass-pipeline", "builtin.module(mine,compile)") == 0
    assert run_text(product(), tmp_path, "--pass-pipeline", "graph-to-mid") == 1
    assert "leaves mid IR, and target IR is needed; end it with 'compile'" in capsys.readouterr().err


@dataclass
class NegationAs(RewritePattern):
    """Lowers graph.neg to a kernel that its expression gives away."""

    expression: str

    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, graph.NegOp):
            layout = plugin.Layout.of(op.dtype, op.shape)
            x = plugin.distributed(rewriter, op.operands[0], layout)
            step = rewriter.insert(mid.ComputeOp("neg", "pointwise", [x], [layout], {"expression": self.expression}))
            plugin.replace_converted(rewriter, op, step.results)


@pytest.mark.parametrize(("benefits", "winner"), [((1, 0), "neg.f16($0)"), ((2, 1), "mul.f16"), ((2, 3), "sub.f16")])
def test_the_pattern_of_the_highest_benefit_wins(benefits, winner):
    for benefit, expression in zip(benefits, ("mul.f16($0, -1.0)", "sub.f16(0.0, $0)"), strict=True):
        plugin.register_pattern("graph-lower", benefit)(NegationAs(expression))
    module = one_op(lambda g, x: g.neg(x)).module
    PassManager().run(module, [named("graph-to-mid", **QUICK)])
    (step,) = [op for op in module.walk() if isinstance(op, mid.ComputeOp)]
    assert dict(step.param_values)["expression"].startswith(winner)


@pytest.mark.parametrize("conversion", ["mid-bufferize", "mid-call-kernels"])
def test_a_pattern_can_take_a_step_to_low_itself(conversion):
    @plugin.register_pattern(conversion)
    class ZeroByFilling(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if isinstance(op, mid.ComputeOp) and op.label.data == "zero":
                rows = plugin.Table.of(tile=np.sort(op.layout.tiles), offset=0, bytes=op.layout.nbytes)
                if mid.is_bufferized(op):
                    return plugin.replace_step(rewriter, op, [low.FillOp("zero", mid.buffers_of(op)[0], rows)])
                buffer = rewriter.insert(low.BufferOp("zeros", rows["tile"], op.layout.nbytes))
                rewriter.insert(low.FillOp("zero", buffer, rows))
                plugin.replace_converted(rewriter, op, buffer.results)

    exe = assert_right(one_op(lambda g, x: g.exp(g.sub(x, g.abs(-x) * 0 + x, label="zero"))), fuse=False)
    assert [step.name.startswith("pointwise") for step in exe.package.steps if step.op == "zero"] == [False]


def test_a_pattern_joins_the_last_conversion():
    @plugin.register_pattern("low-encode")
    class Rename(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if isinstance(op, low.ExchangeOp) and op.origin.data == "up":
                rewriter.replace(op, low.ExchangeOp("mine", op.buffers, op.table))

    exe = assert_right(product(), pin=["up:grid=1x1x2"])
    assert {step.op for step in exe.package.steps if step.horizon} == {"mine"}


def test_a_pattern_for_a_pass_that_takes_none_is_refused():
    with pytest.raises(ipu.IpuError, match=r"one of .*graph-lower.*mid-bufferize.*got 'low-place'"):
        plugin.register_pattern("low-place")


def test_a_decomposition_may_decline_and_is_held_to_the_shapes():
    plugin.register_decomposition(graph.AbsOp)(lambda g, op, x: g.maximum(x, -x) if op.label == "mine" else None)
    module = one_op(lambda g, x: g.abs(g.abs(x, label="mine") - 1, label="other")).module
    PassManager().run(module, parse_pipeline("graph-decompose"))
    labels = {op.label: op.name for op in graph.graph_ops(module)}
    assert (labels["mine"], labels["mine.part1"], labels["other"]) == ("graph.max", "graph.neg", "graph.abs")
    plugin.register_decomposition(graph.ExpOp)(lambda g, op, x: x.reshape(256))
    with pytest.raises(ipu.IpuError, match=r"'graph.exp' must give tensors of the shapes \[\[4, 64\]\], not \[\[256"):
        ipu.compile(one_op(lambda g, x: g.exp(x)), **QUICK)


def test_a_dialect_is_parsed_and_lowered_by_a_conversion_of_its_own(tmp_path):
    @irdl_op_definition
    class Flip(plugin.Op):
        name = "toy.flip"
        x = operand_def()
        y = result_def()
        assembly_format = "$x attr-dict `:` type($x) `->` type($y)"

    class FlipToGraph(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            rewriter.replace(op, graph.NegOp(op.x))

    class ToyToGraph(plugin.Conversion):
        name = "toy-to-graph"
        contract = plugin.linear()

        def is_illegal(self, op):
            return isinstance(op, Flip)

        def patterns(self, module, context):
            return [FlipToGraph()]

    plugin.register_dialect(Dialect("toy", [Flip]))
    (path := tmp_path / "toy.mlir").write_text("""func.func @main() {
      %x = graph.input "x" : tensor<8xf16>
      %y = toy.flip %x : tensor<8xf16> -> tensor<8xf16>
      graph.output "y", %y
      func.return
    }""")
    with pytest.raises(ipu.IpuError, match=r"(?s)toy.mlir:3:7: error: .*'toy.flip'.*register_pattern"):
        ipu.compile(path, **QUICK)
    plugin.register_pass(ToyToGraph, before="compile")
    assert ipu.compile(path, **QUICK).run(x=np.arange(8)).outputs["y"].tolist() == [-n for n in range(8)]
    with pytest.raises(ipu.IpuError, match="already a dialect called 'graph'"):
        plugin.register_dialect(Dialect("graph", []))


def test_the_page_on_joining_the_pipeline_runs():
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", (EXAMPLES / "../../docs/extending.md").read_text())), names)
    np.testing.assert_allclose(names["result"].outputs["y"], -1.5, atol=2e-3)


def test_a_pattern_may_lower_an_op_without_a_label_but_not_to_an_impossible_layout():
    def lowered(parts):
        class Spread(RewritePattern):
            def match_and_rewrite(self, op, rewriter):
                if isinstance(op, graph.NegOp):
                    layout = plugin.Layout.of(op.dtype, op.shape, [(0, parts)])
                    x = rewriter.insert(
                        mid.MoveOp(op.label, plugin.distributed(rewriter, op.operands[0], layout), layout)
                    )
                    step = mid.ComputeOp(op.label, "pointwise", x.results, [layout], {"expression": "neg.f16($0)"})
                    plugin.replace_converted(rewriter, op, rewriter.insert(step).results)

        module = one_op(lambda g, x: g.neg(x)).module
        PassManager().run(module, [make_pass(lambda module, context: context.rewrite(module, [Spread()]))])
        return print_module(parse_module(print_module(module)))

    assert 'mid.compute "pointwise" "pointwise"' in lowered(4)
    with pytest.raises(ipu.IpuError, match="bad layout: 5 parts of d0 leave one empty"):
        lowered(5)


def test_an_onnx_operator_that_only_a_plug_in_knows_is_checked_in_one_command(tmp_path, capsys):
    kind = runpy.run_path(str(EXAMPLES / "hardswish.py"))["HardSwishOp"]
    plugin.register_onnx("my.Swish")(lambda g, node: g.apply(kind, node[0]))
    text = '<ir_version: 8, opset_import: ["": 17, "my": 1]> g (float[64] x) => (float[64] y) { y = my.Swish(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert cli.main(["run", str(tmp_path / "m.onnx"), "--tiles", "1", "--effort", "0", "--check"]) == 0
    assert "against the imported graph at f32, as onnxruntime has no my.Swish" in capsys.readouterr().out
