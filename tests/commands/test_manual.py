"""The code and the commands in the manual run."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from manager_kit import chain, run

DOCS = Path(__file__).parents[2] / "docs"


def python_in(page):
    names = {"__name__": __name__}
    exec(re.search(r"(?s)```python\n(.*?)```", (DOCS / page).read_text())[1], names)
    return names


def test_the_python_example():
    result = python_in("commands.md")["result"]
    assert result.outputs["y"] == pytest.approx(0.8412, abs=1e-3)
    assert result.cycles > 0
    assert result.profile is not None


def test_the_example_of_state():
    names = python_in("state.md")
    assert names["before"].tolist() == [0.5] * 8
    assert not names["after"].any()


def test_the_example_pass(capsys):
    run(chain(3), python_in("passes.md")["PrintCounts"]())
    assert "// graph.softmax: 3" in capsys.readouterr().out


def commands_in(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (DOCS / page).read_text())
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines() if line]
    # Set-up has its own check, and a download is left to benchmarks/models.py.
    return [line for line in lines if line[0].startswith("ipu") and not any("hf:" in word for word in line)]


def test_the_page_on_machine_code(sh):
    Path("twice.S").write_text(re.search(r"(?s)```asm\n(.*?)```", (DOCS / "machine-code.md").read_text())[1])
    for program, *arguments in commands_in("machine-code.md"):
        sh(program, *arguments)
    np.save("x.npy", halves := np.arange(24, dtype=np.float16))
    sh("ipu exec twice.S --entry twice --set m2=0x90000 --load 0x90000=x.npy --save 0x90000:48=y.npy")
    assert np.load("y.npy").view(np.float16).tolist() == (2 * halves).tolist()


@pytest.mark.parametrize(
    "page", ["../README.md", "exchange.md", "formats.md", "onnx.md", "passes.md", "profiling.md", "targets.md"]
)
def test_the_commands_on_a_page_run(sh, scratch_registries, page):
    """On a small MLP that stands in for the full one, and with the files that the page takes as given."""
    shutil.copytree(DOCS.parent / "examples", "examples")
    Path("examples/siglip-mlp.mlir").write_text((DOCS / "../examples/tour.mlir").read_text())
    header = '<ir_version: 8, opset_import: ["": 17]>'
    onnx.save(onnx.parser.parse_model(header + "g (float[3] x) => (float[3] y) { y = Relu(x) }"), "model.onnx")
    small = ["--dim", "tokens=24", "--dim", "width=32", "--dim", "hidden=64", "--tiles", "8"]
    sh("ipu compile example:siglip-mlp -o mlp.ipuexe", *small)
    sh("ipu run mlp.ipuexe --profile card.ipuprofile")
    commands = commands_in(page)
    assert commands
    for program, *arguments in commands:
        sh(program, *arguments, *small * ("example:siglip-mlp" in arguments))


@pytest.mark.parametrize("page", ["mlir.md", "ipu-opt.md", "selftest.md"])
def test_the_commands_on_the_examples_run(sh, page):
    Path("examples").symlink_to(DOCS.parent / "examples")
    commands = commands_in(page)
    assert commands
    for command in commands:
        sh(*command)
