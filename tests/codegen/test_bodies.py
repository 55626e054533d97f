"""How fast the generated loops are, and the ways in which a plug-in gives a kernel its code."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from kernel_kit import assert_law, block, run, specialise

import ipu
from ipu import cli, plugin
from ipu_device.kernels import kernel_named
from ipu_passes.codegen import body_of, cycles_of
from ipu_target import isa
from ipu_target.isa.elf import write_object

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


pytestmark = pytest.mark.usefixtures("scratch_registries")


def shown(capsys, *arguments):
    assert cli.main(["kernels", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "elements", "turns"), [("gelu_tanh", 4, 10), ("cast", 8, 2), ("softmax", 16, 30), ("add", 4, 3)]
)
def test_the_turns_of_an_inner_loop(capsys, name, elements, turns):
    found = shown(capsys, name)
    assert found["turns_per_element"] * elements == sum(loop["turns"] for loop in found["loops"]) == turns
    assert "rpt" in found["code"]


def test_each_further_partial_takes_one_turn_for_8_elements():
    def cycles(terms):
        out, arrays = block("f16", (48,)), [np.ones(48), np.ones((terms, 48))]
        inputs, used = [out, block("f16", (terms, 48))], [(48,), (48,), (terms, 48)]
        return run(specialise("pointwise", [out], inputs, used, expression="add_partials.f16($0, $1)"), arrays).cycles

    assert cycles(30) - cycles(10) == 20 * 6


def test_shapes_share_a_program():
    def loop(width):
        each = block("f16", (3, width))
        return body_of(specialise("pointwise", [each], [each], [(3, width)] * 2, expression="tanh.f16($0)"))[1]

    assert loop(40) == loop(4000)


def test_an_unknown_name_is_refused(capsys):
    assert cli.main(["kernels", "gelu_tan"]) == 2
    assert "gelu_tanh" in capsys.readouterr().err


def pointwise(expression, x):
    each = block("f32", x.shape)
    return specialise("pointwise", [each], [each], [x.shape] * 2, expression=expression)


def test_a_function_written_in_numpy_gets_code_for_free():
    plugin.register_function("mish", 1, lambda x: np.where(x > 20, x, x * np.tanh(np.log1p(np.exp(x)))))
    x = np.linspace(-30, 30, 101, dtype=np.float32).astype(np.float64)
    assert_law(ran := run(pointwise("mish.f32($0)", x), [x]))
    np.testing.assert_allclose(ran.results[0], x * np.tanh(np.logaddexp(0, x)), rtol=1e-6)


def test_a_function_that_needs_arrays_runs_as_its_numerics():
    plugin.register_function("bessel", 1, np.i0, bundles=50)
    spec = pointwise("bessel.f32($0)", np.zeros(12))
    assert body_of(spec) is None
    assert cycles_of(spec, spec.variants[0]).estimated


def test_an_outline_must_not_differ_between_variants():
    @plugin.register_kernel
    class Mean(plugin.Kernel):
        name = "shape_in_code"

        def outline(self, k):
            k.elementwise(lambda x: x / k.used[0][0])

        def compute(self, call):
            return [call.inputs[0] / call.used[0][0]]

    with pytest.raises(ipu.IpuError, match="differs between variants"):
        body_of(specialise("shape_in_code", [block("f32", (9,))], [block("f32", (9,))], [(7,)] * 2))


@pytest.mark.parametrize("as_object", [False, True])
def test_a_body_in_assembly_or_an_object_file(as_object, monkeypatch):
    runpy.run_path(str(EXAMPLES / "negate.py"))
    kernel, written = kernel_named("negate"), kernel_named("negate").body

    def objects(spec):
        return tuple(x._replace(source=write_object(isa.assemble(x.source, x.name))) for x in written(spec))

    if as_object:
        monkeypatch.setattr(kernel, "body", objects)
    g, x = ipu.Graph(), np.arange(-30, 31 + as_object)
    g.output("y", *g.kernel_call("negate", [g.input("x", x.shape, "i32")], [(x.shape, "i32")]))
    executable = ipu.compile(g, tiles=2)
    result = executable.run(x=x)
    np.testing.assert_array_equal(result.outputs["y"], -x)
    assert result.estimated_share == 0
    assert result.cycles == pytest.approx(executable.figures["cycles"], abs=12)
