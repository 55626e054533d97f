import os
import random
from dataclasses import dataclass

import pytest
from manager_kit import chain, make_pass, mutate, run, softmaxes
from xdsl.pattern_rewriter import RewritePattern

from ipu_dialects import graph
from ipu_dialects.base import Diagnostic, position_of
from ipu_dialects.parsing import MAX_NESTING, parse_module, print_module
from ipu_passes.manager import Pass
from ipu_passes.pipeline_syntax import build_pass, parse_items
from ipu_passes.pipelines import Nested, parse_pipeline, pass_text
from ipu_target.errors import IpuError, UsageError

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 200))
TEXT = """builtin.module attributes {ipu.tiles = 4, ipu.pin = ["a:b=c"]} {
  func.func @main() {
    %x = graph.input "x" : tensor<4x8xf16>
    %y = graph.softmax %x, axis = 1 {label = "s"} : tensor<4x8xf16>
    graph.output "y", %y
    func.return
  }
}
"""


@dataclass
class Replace(RewritePattern):
    old: type
    new: type

    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, self.old):
            rewriter.replace(op, self.new(op.operands[0]))


def rewriting(*patterns):
    return make_pass(lambda module, context: context.rewrite(module, patterns))


def test_a_rewrite_keeps_the_location():
    module = parse_module(TEXT, "m.mlir")
    run(module, rewriting(Replace(graph.SoftmaxOp, graph.ExpOp)))
    assert [position_of(op) for op in module.walk() if isinstance(op, graph.ExpOp)] == [("m.mlir", 4, 5)]


def test_patterns_that_undo_each_other_are_stopped():
    undo = Replace(graph.ExpOp, graph.LogOp), Replace(graph.LogOp, graph.ExpOp)
    with pytest.raises(Diagnostic, match=r"m.mlir:4:5: error: .* do not converge"):
        run(parse_module(TEXT, "m.mlir"), rewriting(Replace(graph.SoftmaxOp, graph.ExpOp), *undo))


def test_a_pass_that_breaks_dominance_is_named():
    def swap(module, context):
        first, second = softmaxes(module)[:2]
        first.detach()
        second.parent.insert_op_after(first, second)

    with pytest.raises(Diagnostic, match=r"(?s)does not dominate.*pass 'swap' left"):
        run(chain(), make_pass(swap, "swap"))


def test_an_op_that_was_verified_is_verified_again_once_edited():
    edits = [make_pass(lambda module, _, axis=axis: setattr(softmaxes(module)[1], "axis", axis)) for axis in (0, 2)]
    with pytest.raises(Diagnostic, match="axis 2 is out of range"):
        run(chain(), *edits)


def test_a_lowering_that_leaves_an_earlier_op_fails():
    with pytest.raises(Diagnostic, match=r"m.mlir:3:5: error: 'graph.input' remains after lazy"):
        run(parse_module(TEXT, "m.mlir"), make_pass(lambda module, context: None, "lazy", produces="mid"))


def test_a_pass_for_a_later_stage_says_what_to_run_first():
    with pytest.raises(Diagnostic, match="works on low IR, but this is graph IR; run graph-to-mid first"):
        run(chain(), make_pass(None, stage="low"))


def test_a_nested_pipeline_sees_one_function_at_a_time():
    module = parse_module("func.func @a() { func.return }\nfunc.func @b() { func.return }")
    seen, before = [], print_module(module)
    run(module, Nested("func.func", [make_pass(lambda m, _: seen.append([f.sym_name.data for f in m.ops]))]))
    assert seen == [["a"], ["b"]]
    assert print_module(module) == before


@dataclass(frozen=True)
class Optioned(Pass):
    name = "optioned"
    size: int
    rate: float = 1.0
    file_name: str | None = None
    on: bool = False
    sizes: tuple[int, ...] = ()

    def run(self, module, context):
        pass


def optioned(text):
    return build_pass(Optioned, parse_items(text)[0].options)


def test_options_of_every_type_print_and_parse_back():
    step = optioned('optioned{size=-3 rate=0.5 file-name="a \\"b\\"}, é" on sizes=1,2}')
    assert step == Optioned(-3, 0.5, 'a "b"}, é', True, (1, 2))
    assert optioned(pass_text(step)) == step


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("o{size=x}", "size must be a whole number"),
        ("o{sise=1}", "did you mean 'size'"),
        ("o", "needs the option 'size'"),
    ],
)
def test_bad_options_are_wrong_usage(text, message):
    with pytest.raises(UsageError, match=message):
        optioned(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("builtin.module attributes {a = " + "[" * 999 + "]" * 999 + "} {}", f"more than {MAX_NESTING} deep"),
        ("builtin.module {" * 999 + "}" * 999, f"more than {MAX_NESTING} deep"),
        ("builtin.module attributes {a = " + "tuple<" * 9999, "nested"),
        ("builtin.module attributes {a = dense<0> : tensor<99999999999xi32>} {}", "at most 16,777,216 elements"),
        ('builtin.module attributes {a = "' + "x" * 999, "before closing string literal"),
    ],
    ids=["arrays", "regions", "types", "splat", "string"],
)
def test_the_parser_has_limits(text, message):
    with pytest.raises(Diagnostic, match=message):
        parse_module(text)


def test_names_in_any_script_print_and_parse_back():
    text = print_module(parse_module(TEXT.replace('"s"', '"größe/層"')))
    assert softmaxes(parse_module(text))[0].label == "größe/層"


def refusals(parse, text):
    """How many damaged copies of `text` are refused. Anything but a user's error fails the test."""
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            parse(mutate(text, rng))
        except IpuError:
            refused += 1
    return refused


@pytest.mark.parametrize("generic", [False, True])
def test_damaged_ir_is_refused_cleanly(generic):
    assert refusals(parse_module, print_module(parse_module(TEXT), generic)) > ROUNDS / 2


def test_damaged_pipelines_are_refused_cleanly():
    text = 'builtin.module(func.func(graph-legalise),compile{tiles=64 pin="up:grid=4x4x4" fuse=false})'
    assert refusals(parse_pipeline, text) > ROUNDS / 2


def test_damaged_target_descriptions_are_refused_cleanly():
    from ipu_target.description import BUILT_IN, parse_target

    assert refusals(parse_target, (BUILT_IN / "tensix.toml").read_text()) > ROUNDS / 3
