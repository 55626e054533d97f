"""`check_lowering` judges every result of an op."""

import pytest

from ipu import plugin
from ipu.extension import registration
from ipu.plugin import graph
from ipu.testing import check_lowering
from ipu_device.kernels.expression import parse_expression
from ipu_passes.lowerings.elementwise import elementwise


@pytest.fixture
def signs():
    """Registers an op that gives |x| and -x, whose lowering makes the second result by the given function."""

    def register(second):
        @plugin.register_op
        class SignsOp(graph.GraphOp):
            name = "checking.signs"

            def infer_types(self):
                return [self.operands[0].type] * 2

            def evaluate(self, x):
                return abs(x), -x

        @plugin.register_lowering
        class SignsLowering(plugin.Lowering):
            op = SignsOp
            keys = ()

            def candidates(self, op, site):
                return [{}]

            def emit(self, op, plan, b, operands):
                layout = plugin.in_rows(op.dtype, op.shape, b.tiles)
                functions = (parse_expression(f"{name}.f16($0)") for name in ("abs", second))
                return [elementwise(b, function, operands, layout).value for function in functions]

        return SignsOp

    class Done(Exception):
        pass

    with pytest.raises(Done), registration.all_or_nothing():
        yield register
        raise Done


def test_a_wrong_second_result_is_found(signs):
    kind = signs("relu")
    with pytest.raises(AssertionError, match="output 'y1'"):
        check_lowering(lambda g, *shape: g.apply(kind, g.input("x", shape)), [(3, 17)], [2])


def test_several_results_unpack(signs):
    def build(g, *shape):
        size, negated = g.apply(kind, g.input("x", shape))
        assert (size.value.index, negated.value.index) == (0, 1)
        return negated

    kind = signs("neg")
    assert check_lowering(build, [(3, 17)], [2]) == 1
