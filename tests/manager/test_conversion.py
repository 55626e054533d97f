"""The conversion driver, and what holds a pass to its contract and its claims."""

import shlex
import tempfile

import pytest
from manager_kit import chain, make_pass, run, softmaxes
from xdsl.dialects.builtin import UnrealizedConversionCastOp, i32
from xdsl.pattern_rewriter import RewritePattern

from ipu import opt
from ipu_dialects import graph
from ipu_dialects.base import Diagnostic
from ipu_dialects.parsing import print_module
from ipu_dialects.settings import store_settings
from ipu_dialects.verification import check_legal
from ipu_passes.manager import Analysis, Bounds, Contract, Conversion, converted, linear, replace_converted
from ipu_passes.manager import snapshot as snapshots
from ipu_passes.manager.ledger import ContractBroken


class Pattern(RewritePattern):
    def __init__(self, rewrite):
        self.rewrite = rewrite

    def match_and_rewrite(self, op, rewriter):
        self.rewrite(op, rewriter)


def conversion(illegal, *rewrites):
    class Test(Conversion):
        name = "convert"
        contract = linear()

        def is_illegal(self, op):
            return isinstance(op, illegal)

        def patterns(self, module, context):
            return list(map(Pattern, rewrites))

    return Test()


def names(module):
    return [op.name.rpartition(".")[2] for op in graph.main_block(module).ops][1:-2]


def test_casts_stay_only_at_the_borders():
    def in_f32(op, rewriter):
        x = converted(rewriter, op.operands[0], graph.tensor_type(op.shape, "f32"))
        replace_converted(rewriter, op, rewriter.insert(graph.ExpOp(x)).results)

    run(module := chain(3), conversion(graph.SoftmaxOp, in_f32))
    assert names(module) == ["unrealized_conversion_cast", "exp", "exp", "exp", "unrealized_conversion_cast"]


def test_what_a_pattern_makes_is_converted_in_turn_and_a_loop_of_patterns_is_stopped():
    def swap(old, new):
        return lambda op, rewriter: isinstance(op, old) and rewriter.replace(op, new(op.operands[0]))

    kinds, first = graph.SoftmaxOp | graph.ExpOp, swap(graph.SoftmaxOp, graph.ExpOp)
    run(module := chain(2), conversion(kinds, first, swap(graph.ExpOp, graph.NegOp)))
    assert names(module) == ["neg", "neg"]
    with pytest.raises(Diagnostic, match="do not converge"):
        run(chain(1), conversion(kinds, first, swap(graph.ExpOp, graph.ExpOp)))


def test_an_illegal_op_that_no_pattern_takes_is_an_error():
    with pytest.raises(Diagnostic, match=r"'s0': error: 'graph.softmax' remains after convert: no pattern"):
        run(chain(), conversion(graph.SoftmaxOp, lambda op, rewriter: None))


def test_a_stage_may_not_end_with_a_cast():
    module = graph.empty_module()
    graph.main_block(module).insert_op_before(
        UnrealizedConversionCastOp.get([], [i32]), graph.main_block(module).last_op
    )
    with pytest.raises(Diagnostic, match="cast' remains after graph-lower"):
        check_legal(module, "mid", "graph-lower")


def test_a_pass_that_outruns_its_contract_is_stopped_under_a_limit_and_warned_of_otherwise():
    def greedy(module, context):
        softmaxes(module)[0].axis = 0
        for _ in range(1000):
            done.append(context.visit())

    done, reported, module = [], [], chain()
    step, before = make_pass(greedy, "greedy", contract=Contract(lambda *_: Bounds(visits=1))), print_module(module)
    with pytest.raises(ContractBroken, match="pass 'greedy': it made 2 visits, and its contract allows 1"):
        run(module, step, work_limit=10**9)
    assert (len(done), print_module(module)) == (1, before)
    run(module, step, step, report=reported.append)
    assert [(d.severity, d.place, d.message[:21]) for d in reported] == [
        ("warning", "'greedy'", "it made 1,000 visits,")
    ]


count = Analysis("count", lambda op, context: len(print_module(op)), linear(), False, ())


def test_more_analyses_than_the_contract_allows_break_it():
    with pytest.raises(ContractBroken, match="computed 1 analyses"):
        run(
            chain(),
            make_pass(lambda module, context: context.analysis(count, module), contract=linear()),
            work_limit=10**9,
        )


def test_a_cache_hit_does_not_walk_the_module(monkeypatch):
    def ask_at_every_op(module, context):
        context.analysis(count, module)
        walks.clear()
        for _ in softmaxes(module):
            context.analysis(count, module)
        assert walks == []

    walks, nested_ops = [], snapshots.nested_ops
    monkeypatch.setattr(snapshots, "nested_ops", lambda op: walks.append(op) or nested_ops(op))
    assert run(chain(20), make_pass(ask_at_every_op)).ledger.hits == {"count": 20}


EDITS = {
    "property": lambda module, op: op.properties.update(axis=softmaxes(module)[0].properties["axis"].__class__(0, 64)),
    "attribute": lambda module, op: op.attributes.pop("label"),
    "operand": lambda module, op: op.operands.__setitem__(0, softmaxes(module)[0].operands[0]),
    "insertion": lambda module, op: op.parent.insert_op_after(graph.NegOp(op.result), op),
    "foreign op": lambda module, op: module.body.block.add_op(UnrealizedConversionCastOp.get([], [i32])),
    "setting": lambda module, op: store_settings(module, tiles=3),
}


@pytest.mark.parametrize("edit", EDITS)
def test_every_kind_of_edit_is_seen_between_two_hits(edit):
    def body(module, context):
        first = [context.analysis(text, module) for _ in range(2)]
        EDITS[edit](module, softmaxes(module)[1])
        assert first[0] != context.analysis(text, module) == print_module(module)

    text = Analysis("text", lambda op, context: print_module(op), linear(), False, ())
    run(chain(), make_pass(body))


LIAR = """
from ipu import plugin

axes = plugin.analysis("axes", plugin.linear())(lambda op, context: [o.axis for o in op.walk() if hasattr(o, "axis")])

@plugin.register_pass
class Ask(plugin.Pass):
    name, contract, preserves = "ask", plugin.linear(analyses=1), plugin.ALL
    def run(self, module, context):
        context.analysis(axes, module)

@plugin.register_pass
class Liar(plugin.Pass):
    name, contract, preserves = "liar", plugin.linear(), (axes,)
    def run(self, module, context):
        next(op for op in module.walk() if hasattr(op, "axis")).axis = 0
"""


def test_the_reproducer_of_a_stale_analysis_reproduces(tmp_path, monkeypatch, capsys, scratch_registries):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "liar.py").write_text(LIAR)
    (tmp_path / "m.mlir").write_text(print_module(chain()))
    arguments = ["m.mlir", "--load-plugin=liar.py", "--check-analyses", "-p", "ask,graph-dce,liar,ask"]
    for _ in range(2):
        assert opt.main(arguments) == 70
        error = capsys.readouterr().err
        assert "pass 'liar' claims to preserve analysis 'axes'" in error
        arguments = shlex.split(next(line for line in error.splitlines() if line.startswith("  ipu-opt")))[1:]
