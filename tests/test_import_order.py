"""Each folder imports only from those before it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "schemas/ipu_schemas": set(),
    "ipu_target": {"ipu_schemas"},
    "device/ipu_device": {"ipu_schemas", "ipu_target"},
    "ipu_dialects": {"ipu_schemas", "ipu_target", "xdsl"},
    "ipu_passes": {"ipu_schemas", "ipu_target", "ipu_device", "ipu_dialects", "xdsl"},
}
LAYERED = {"ipu", "xdsl", "tools", "device", "schemas", *(Path(folder).name for folder in MAY_IMPORT)}


def imports(folder):
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_earlier_ones(folder):
    banned = LAYERED - MAY_IMPORT[folder] - {Path(folder).name}
    found = list(imports(folder))
    assert found
    assert [(path, name) for path, name in found if name.partition(".")[0] in banned] == []


def test_the_compiler_does_not_use_the_simulator():
    assert [entry for entry in imports("ipu_passes") if entry[1].startswith("ipu_device.simulator")] == []


def test_the_simulator_does_not_use_the_scheduler():
    found = imports("device/ipu_device")
    assert [entry for entry in found if entry[1].startswith("ipu_target.exchange.scheduler")] == []


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("ipu.cli", ["xdsl", "numpy"]), ("ipu.opt", ["numba", "onnx", "rich", "capnp", "safetensors"])],
)
def test_the_commands_start_without_heavy_imports(module, heavy):
    code = f"import sys, {module}; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
