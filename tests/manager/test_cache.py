import numpy as np
import pytest
from manager_kit import chain, make_pass, run, softmaxes
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from ipu_dialects import graph
from ipu_dialects.settings import store_settings
from ipu_passes.manager import ALL, Analysis, linear
from ipu_passes.manager.cache import ScopeError, StaleAnalysis, same


def declare(name, compute, local=False):
    return Analysis(name, compute, linear(analyses=1), local, ("label",))


axes = declare("axes", lambda op, context: [s.axis for s in softmaxes(op)])
total = declare("total", lambda op, context: sum(context.analysis(axes, op)))
count = declare("count", lambda op, context: len(softmaxes(op)))
axis = declare("axis", lambda op, context, scale=1: (op.axis * scale, context.settings.tiles), local=True)


def computed(manager):
    return [entry.name for entry in manager.ledger.runs if entry.kind == "analysis"]


def ask(answers, *analyses):
    return make_pass(lambda module, context: answers.extend(context.analysis(a, module) for a in analyses))


def flip(module, context=None):
    softmaxes(module)[0].axis = 0


def relabel(module, context):
    softmaxes(module)[0].label = "other"


def test_a_result_is_computed_once_and_a_hit_is_free():
    answers = []
    once = run(chain(), ask([], axes), ask([]))
    twice = run(chain(), ask(answers, axes), ask(answers, axes), check_analyses=True)
    assert answers == [[1, 1, 1]] * 2
    assert computed(twice) == ["axes"]
    assert twice.ledger.hits == {"axes": 1}
    assert twice.ledger.charged == once.ledger.charged


@pytest.mark.parametrize("preserves", [(), ALL])
def test_an_edit_in_place_drops_results_even_if_the_pass_claims_to_make_none(preserves):
    answers = []
    run(chain(), ask(answers, total), make_pass(flip, preserves=preserves), ask(answers, total))
    assert answers == [3, 2]


def test_an_edit_is_seen_within_the_same_pass():
    def body(module, context):
        assert context.analysis(total, module) == 3
        flip(module)
        answers.append(context.analysis(total, module))

    answers = []
    run(chain(), make_pass(body))
    assert answers == [2]


def test_an_edit_between_runs_is_seen():
    module, answers = chain(), []
    manager = run(module, ask(answers, total))
    flip(module)
    manager.run(module, [make_pass(relabel, preserves=(axes, total)), ask(answers, total)])
    assert answers == [3, 2]


def test_a_pass_keeps_just_what_it_preserves():
    manager = run(chain(), ask([], axes, count), make_pass(flip, preserves=(count,)), ask([], axes, count))
    assert computed(manager) == ["axes", "count", "axes"]


@pytest.mark.parametrize(("preserves", "again"), [((total,), ["total", "axes"]), ((total, axes), [])])
def test_a_result_is_dropped_with_what_it_asked_for(preserves, again):
    manager = run(chain(), ask([], total), make_pass(relabel, preserves=preserves), ask([], total))
    assert computed(manager)[2:] == again


def test_the_checking_mode_catches_a_false_claim_to_preserve():
    with pytest.raises(StaleAnalysis, match=r"'liar' claims to preserve analysis 'axes'"):
        run(chain(), ask([], axes), make_pass(flip, "liar", preserves=(axes,)), ask([], axes), check_analyses=True)


def test_equal_ops_share_a_local_result():
    def each(module, context):
        answers.append([context.analysis(axis, op)[0] for op in softmaxes(module)])

    answers = []
    manager = run(chain(), make_pass(each), make_pass(flip), make_pass(each), check_analyses=True)
    assert answers == [[1, 1, 1], [0, 1, 1]]
    assert computed(manager) == ["axis", "axis"]


def test_arguments_and_settings_are_part_of_a_local_key():
    def first(module, context):
        answers.extend(context.analysis(axis, softmaxes(module)[0], scale) for scale in (1, 5))

    answers = []
    run(chain(), make_pass(first), make_pass(lambda module, _: store_settings(module, tiles=7)), make_pass(first))
    assert answers == [(1, 1472), (5, 1472), (1, 7), (5, 7)]


def test_an_op_that_uses_values_from_outside_cannot_be_analysed():
    def body(module, context):
        outer = softmaxes(module)[0]
        inner = ModuleOp(Region(Block([graph.NegOp(outer.result)])))
        outer.parent.insert_op_after(inner, outer)
        context.analysis(count, inner)

    with pytest.raises(ScopeError, match=r"pass 'test-pass'.*'count'.*outside its scope"):
        run(chain(), make_pass(body))


def test_results_are_compared_in_depth():
    a, b = softmaxes(chain(2))
    assert same({a: [np.array([1.0, np.nan])]}, {a: [np.array([1.0, np.nan])]})
    assert not same({a: [np.array([1.0])]}, {a: [np.array([2.0])]})
    assert not same({a: 1}, {b: 1})
