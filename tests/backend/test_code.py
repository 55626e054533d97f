"""Packages run their own kernel code, keep it apart from data, and say where there is none."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ipu
from ipu_device.kernels import Unit
from ipu_device.kernels.gemm import Gemm
from ipu_device.simulator import Simulator
from ipu_dialects.parsing import parse_module, print_module
from ipu_passes import codegen
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target import isa
from ipu_target.description import BUILT_IN
from ipu_target.errors import IpuError
from ipu_target.isa.elf import write_object
from ipu_target.memory import FETCH_AHEAD_BYTES, element
from ipu_target.package import EXECUTE

FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"
DIMS = {"tokens": 96, "width": 96, "hidden": 96}
PINS = ["up:grid=2x1x2,orientation=normal", "down:grid=2x1x2,orientation=normal"]


@pytest.fixture(scope="module")
def mlp():
    return ipu.compile("example:siglip-mlp", dims=DIMS, tiles=4, pin=PINS, effort=0).package


def outputs(package, engine="code"):
    simulator = Simulator(package, engine=engine)
    return simulator.run(simulator.random_inputs())


def shared_code(package):
    main = next(symbol.address for symbol in package.debug_symbols if symbol.name == "main")
    return {
        segment.address + 4 * index: int(word)
        for segment in package.tiles[0].segments
        if segment.flags & EXECUTE and segment.address < main
        for index, word in enumerate(np.frombuffer(segment.data, "<u4"))
    }


def survives(package, address, word, expected):
    """Whether the package still gives the same outputs with one word changed on every tile."""

    def patched(segment):
        at, data = address - segment.address, segment.data
        inside = 0 <= at < len(data)
        return replace(segment, data=data[:at] + word.to_bytes(4, "little") + data[at + 4 :]) if inside else segment

    tiles = [replace(image, segments=list(map(patched, image.segments))) for image in package.tiles]
    try:
        return np.array_equal(outputs(replace(package, tiles=tiles)).outputs["y"], expected)
    except IpuError:
        return False


def spoiled(word):
    """An arithmetic instruction with a source made zero, or else no instruction. None for other words."""
    form, values, _ = isa.decode(word)
    if form.pipeline == "main":
        return isa.NOP | isa.BUNDLED if "st32" in form.mnemonic or "st64" in form.mnemonic else None
    for index, (operand, value) in enumerate(zip(form.operands, values, strict=True)):
        if operand.role == "in" and operand.file == "a" and operand.count < 4 and value < 8:
            return isa.encode(form.id, *values[:index], 14, *values[index + 1 :], bundled=True)
    return isa.FNOP | isa.BUNDLED if word != isa.FNOP | isa.BUNDLED else None


def test_changing_any_arithmetic_or_store_in_an_inner_loop_spoils_the_result(mlp):
    code, run, changed = shared_code(mlp), outputs(mlp), set()
    assert run.estimated_share == 0
    for address, word in code.items():
        if not (rpt := isa.decode(word)) or rpt.form.mnemonic != "rpt":
            continue
        first = address + (8 if rpt.bundled else 4)
        if survives(mlp, first, 0xFFFFFFFF, run.outputs["y"]):
            continue  # This program never runs the loop.
        for at in range(first, first + 8 * (rpt.values[1] + 1), 4):
            if (other := spoiled(code[at])) is not None:
                assert not survives(mlp, at, other, run.outputs["y"]), mlp.name_address(0, at)
                changed.add(isa.decode(code[at]).form.mnemonic)
    assert changed >= {"f16v4hihov4amp", "ld2xst64pace", "f16v2tanh", "f16v4mul", "ldst64pace"}


def test_no_data_lies_in_a_bank_with_code(mlp):
    code = [buffer for buffer in mlp.buffers if buffer.role == "code"]
    fetched = {element(at) for each in code for at in (each.address, each.address + each.size + FETCH_AHEAD_BYTES - 1)}
    data = [
        each for each in mlp.buffers if each.role != "code" and each.name not in ("host transfer code", "status words")
    ]
    assert {"stacks", "kernel constants", "copy and patch tables"} < {each.name for each in data}
    assert not fetched & {element(at) for each in data for at in (each.address, each.address + each.size - 1)}


def test_the_models_engine_takes_its_cycles_from_the_package(mlp):
    executed, modelled = outputs(mlp), outputs(mlp, "models")
    assert modelled.cycles == pytest.approx(executed.cycles, rel=0.01)
    np.testing.assert_allclose(modelled.outputs["y"], executed.outputs["y"], atol=0.02)
    slower = [replace(step, cycles=2 * step.cycles) for step in mlp.steps]
    assert outputs(replace(mlp, steps=slower), "models").compute_cycles > 1.9 * modelled.compute_cycles


def product(**options):
    return ipu.compile("example:gemm", dims={"m": 24, "k": 32, "n": 16}, tiles=1, effort=0, **options).package


@pytest.fixture
def gemm_body(monkeypatch):
    def give(body):
        monkeypatch.setattr(Gemm, "body", lambda self, spec, own=Gemm.body: body(own(self, spec)))
        codegen.body_of.cache_clear()

    yield give
    codegen.body_of.cache_clear()


def test_a_kernel_with_no_code_runs_as_its_model(gemm_body):
    expected = outputs(product())
    gemm_body(lambda body: None)
    run = outputs(package := product())
    assert [kernel.has_code for kernel in package.kernels if kernel.symbol.startswith("gemm")] == [False]
    assert run.estimated_share == pytest.approx(package.summary.estimated_share, abs=0.02) != 0
    np.testing.assert_allclose(run.outputs["y"], expected.outputs["y"], atol=0.01)


def test_a_body_of_object_files_survives_printing(gemm_body):
    def lowered():
        module = parse_module((FIXTURES / "v1.low.mlir").read_text())
        PassManager().run(module, parse_pipeline("low-to-target"))
        return print_module(module)

    expected = emit(parse_module(lowered()))
    gemm_body(lambda body: tuple(Unit(name, write_object(isa.assemble(text, name))) for name, text in body))
    assert 'target.unit "gemm" elf "7f454c46' in (text := lowered())
    assert shared_code(emit(parse_module(text))) == shared_code(expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda body: (*body, Unit("gemm", "nop")), "two different units of kernel code are named 'gemm'"),
        (lambda body: body[:-1], "undefined symbol 'gemm_f16_"),
        (lambda body: (*body, Unit("mine", "\nfly $m0")), "mine:2:.*fly"),
    ],
)
def test_a_bad_body_is_refused(gemm_body, body, message):
    gemm_body(body)
    with pytest.raises(IpuError, match=message):
        product()


def test_the_flags_of_the_amp_travel_from_the_target_to_the_tile(tmp_path):
    path, text = tmp_path / "other.toml", (BUILT_IN / "ipu21.toml").read_text()
    lines = [line for line in text.splitlines() if not line.startswith("amp_flags")]
    lines.insert(lines.index("[figures]") + 1, 'amp_flags = { value = [4, 0, 3, 1], modelled = "another guess" }')
    path.write_text("\n".join(lines))
    usual, other = product(), product(target=str(path))
    assert other.amp_flags == [4, 0, 3, 1] != usual.amp_flags and shared_code(other) != shared_code(usual)
    np.testing.assert_array_equal(outputs(other).outputs["y"], outputs(usual).outputs["y"])
