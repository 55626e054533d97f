"""Each folder imports only from those before it."""

import ast
import graphlib
import pkgutil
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


LAYERS = {
    "ipu_passes": [
        "options manager plan_file",
        "codegen cleanup",
        "cost",
        "movement memory",
        "graph",
        "lowerings",
        "legalise mid low target",
        "planning",
        "default_pipeline pipeline_syntax configure registry",
        "pipelines",
        "planner",
    ],
    "tools/ipu": [
        "console graph",
        "frontends profile",
        "extension report",
        "api plugin",
        "generation",
        "checking",
        "testing",
        "commands",
        "cli opt",
    ],
}
"""Inside a package, a part imports only those on earlier lines. One that is not listed must not be in a cycle."""


def parts_imported(folder, found):
    """For each module or subpackage of a folder, the others that it imports."""
    package, uses = Path(folder).name, {}
    for path, name in found:
        own = path.relative_to(ROOT / folder).parts[0].removesuffix(".py")
        if name.startswith(f"{package}.") and (other := name.split(".")[1]) != own:
            uses.setdefault(own, set()).add(other)
    return uses


def upward_imports(folder, found):
    layer = {part: index for index, line in enumerate(LAYERS[folder]) for part in line.split()}
    pairs = [(own, other) for own, others in parts_imported(folder, found).items() for other in others]
    return [(own, other) for own, other in pairs if own in layer and layer.get(other, -1) >= layer[own]]


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way_inside_a_package(folder):
    found = list(imports(folder))
    assert upward_imports(folder, found) == []
    graphlib.TopologicalSorter(parts_imported(folder, found)).prepare()


def test_an_import_from_above_or_from_beside_is_found():
    planted = [("manager/manager.py", "ipu_passes.pipelines.named"), ("low/merging.py", "ipu_passes.target.emit")]
    found = upward_imports("ipu_passes", [(ROOT / "ipu_passes" / path, name) for path, name in planted])
    assert found == [("manager", "pipelines"), ("low", "target")]


def test_the_file_codecs_do_not_load_the_exchange_package():
    modules = "ipu_target.package, ipu_target.profile, ipu_target.records"
    code = f"import sys, {modules}; print('ipu_target.exchange' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    "name",
    [
        "ipu.execute_low:execute_low",
        "ipu.onnx_import.conformance",
        "ipu.testing:check_lowering",
        *(f"ipu_passes.manager:{name}" for name in ("ALL", "Pass", "analysis", "linear")),
        "ipu_passes.low.calls:calls_of",
        "ipu_passes.low.loads:load_of",
        "ipu_passes.mid.buffers:buffer_plan",
        "ipu_passes.mid.buffers:slot_layouts",
        "ipu_passes.mid.outlines:kernel_outlines",
        "ipu_passes.mid.schedule:schedule",
        "ipu_passes.planning.candidates:plan_candidates",
        "ipu_passes.planning.clusters:fusion_clusters",
        "ipu_passes.target.emit:emit",
        "ipu_passes.target.evaluate:place_only",
        "ipu_passes.target.evaluate:predict",
    ],
)
def test_what_the_released_manual_showed_can_be_imported(name):
    assert pkgutil.resolve_name(name)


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
