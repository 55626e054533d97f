import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ipu
from ipu import plugin
from ipu.extension import registration
from ipu.testing import check_lowering

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load():
    """Runs a plug-in's text, and forgets afterwards what it registered."""

    class Done(Exception):
        pass

    def run(text):
        names = {"__name__": __name__}
        exec(text, names)
        return names

    with pytest.raises(Done), registration.all_or_nothing():
        yield run
        raise Done


def example(name):
    return (ROOT / "examples/plugins" / f"{name}.py").read_text()


def test_softplus_matches_its_reference_and_imports_from_onnx(load):
    op = load(example("softplus"))["SoftplusOp"]
    assert check_lowering(lambda g, *shape: g.apply(op, g.input("x", shape)), tiles=(5,)) >= 4
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "example": 1]>'
        " g (float[3] x) => (float[3] y) { y = example.Softplus(x) }"
    )
    result = ipu.compile(model, tiles=2).run(x=np.float32([-2, 0, 30]))
    np.testing.assert_allclose(result.outputs["y"], [0.1269, 0.6931, 30], rtol=2e-3)


def gated(activation):
    g = ipu.Graph()
    x = g.input("x", (128, 64))
    g.output(
        "y",
        activation(g, x @ g.seeded("gate", (64, 256), seed=1, std=0.1), x @ g.seeded("up", (64, 256), seed=2, std=0.1)),
    )
    return g


def test_swiglu_is_as_fast_as_its_decomposition_and_its_package_names_it(load, tmp_path):
    op = load(example("swiglu"))["SwigluOp"]
    assert check_lowering(lambda g, *shape: g.apply(op, -g.input("a", shape), g.input("b", shape)), tiles=(5,)) >= 8
    x = np.random.default_rng(0).normal(size=(128, 64))
    fused = ipu.compile(gated(lambda g, a, b: g.apply(op, a, b)), tiles=16)
    ours, theirs = fused.run(x=x), ipu.compile(gated(lambda g, a, b: a * g.sigmoid(a) * b), tiles=16).run(x=x)
    assert ours.cycles < 1.01 * theirs.cycles  # The generator makes one loop of the decomposition too.
    np.testing.assert_allclose(ours.outputs["y"], theirs.outputs["y"], atol=0.02)
    fused.save(tmp_path / "m.ipuexe")
    command = [Path(sys.executable).with_name("ipu"), "run", tmp_path / "m.ipuexe"]
    subprocess.run(command, capture_output=True, check=True)  # Its code is in the package; only its model is not.
    without = subprocess.run([*command, "--engine", "models"], capture_output=True, text=True)
    assert without.returncode == 1
    assert "swiglu" in without.stderr


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("gate / 2", "gate", AssertionError, "--pin 'subject:"),
        ("return [gate *", "return [0 * gate.sum(axis=-1, keepdims=True) + gate *", AssertionError, "poisoned padding"),
        (
            "[layout.like(op.dtype)])",
            "[__import__('dataclasses').replace(layout, zeroed=True)])",
            ipu.IpuError,
            "promises zeros",
        ),
    ],
)
def test_the_helper_catches_a_faulty_lowering(load, old, new, error, message):
    op = load(example("swiglu").replace(old, new))["SwigluOp"]
    with pytest.raises(error, match=message):
        check_lowering(lambda g, *shape: g.apply(op, g.exp(g.input("a", shape)), g.exp(g.input("b", shape))), [(3, 17)])


@pytest.mark.parametrize(("cycles", "wins"), [(600, True), (60000, False)])
def test_a_second_lowering_of_a_built_in_op_competes_on_price(load, cycles, wins):
    @plugin.register_kernel
    class Table(plugin.Kernel):
        name = f"gelu_by_table_{cycles}"

        def cost(self, spec, used):
            return plugin.Cost(cycles)

        def compute(self, call):
            return [plugin.graph.GeluOp.create().evaluate(call.inputs[0])]

    @plugin.register_lowering
    class ByTable(plugin.Lowering):
        op, name = plugin.graph.GeluOp, "table"

        def emit(self, op, plan, b, operands):
            layout = plugin.in_rows(op.dtype, op.shape, b.tiles)
            return [b.compute(Table.name, [b.move(operands[0], layout)], [layout])[0].value]

    g = ipu.Graph()
    g.output("y", g.gelu(g.input("x", (16, 256))))
    exe = ipu.compile(g, tiles=4)
    assert any("gelu_by_table" in kernel.symbol for kernel in exe.package.kernels) == wins
    np.testing.assert_allclose(exe.run(x=np.ones((16, 256))).outputs["y"], 0.8412, atol=1e-3)


def test_a_direct_call_of_a_declared_kernel(load):
    load(example("swiglu"))
    g = ipu.Graph()
    a, b = g.input("a", (5, 6)), g.input("b", (5, 6))
    (y,) = g.kernel_call("swiglu", [-a, b], [((5, 6), "f16")], aliases=[0])
    g.output("y", y)
    a, b = np.random.default_rng(0).normal(size=(2, 5, 6))
    np.testing.assert_allclose(ipu.compile(g, tiles=3).run(a=a, b=b).outputs["y"], -a / (1 + np.exp(a)) * b, atol=5e-3)


def test_the_tutorial_runs(load):
    names = load("\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text())))
    assert names["checked"] > 0
    np.testing.assert_allclose(np.linalg.norm(names["result"].outputs["y"].astype(float), axis=1), 1, atol=2e-3)
