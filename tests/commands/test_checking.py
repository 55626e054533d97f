"""What `ipu run --check` says, and that no command loses a file or garbles the terminal."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

from ipu_dialects.moves import lattices
from ipu_target import host_memory

MLP = "example:siglip-mlp --dim tokens=3 --dim width=16 --dim hidden=16"


def save(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    onnx.save(model, "m.onnx")
    return model


def test_a_failed_check_names_the_op_and_calibration_mends_it(sh):
    save("g (float[2, 4] x, int64[2] n) => (y, m) { [shift] d = Sub(x, year) y = Relu(d) m = Neg(n) }", year=2020)
    np.savez("in.npz", x=np.float32([[2019.3, 2020.4, 2021.6, 2020.1], [2022.4, 2020, 2020, 2020]]), n=[1, 2])
    failed = sh("ipu run m.onnx --tiles 2 --inputs in.npz --check --json", status=1)
    assert failed.json["first_stray_op"] == "shift" and "pass --calibrate IN.npz" in failed.err
    outputs = failed.json["outputs"]
    assert (outputs["y"]["passed"], outputs["m"]["passed"], outputs["y"]["argmax_agreement"]) == (False, True, 1)
    assert outputs["y"]["worst"]["index"] in ([0, 1], [0, 2], [1, 0])
    mended = sh("ipu run m.onnx --tiles 2 --inputs in.npz --check --calibrate in.npz")
    assert "stays in f32" in mended.err and "arg-max agrees in 100.0%" in mended.out


def test_the_graph_stage_rounds_as_its_types_say(sh):
    errors = [sh(f"ipu run {MLP} --stage graph --check --json --precision", each).json for each in ("f32", "f16", "f8")]
    assert errors[0]["max_abs_error"] < 1e-6 < errors[1]["max_abs_error"] < 0.01 < errors[2]["max_abs_error"]


def test_corrected_cycles_say_so(sh):
    Path("c.json").write_text(json.dumps({"version": 1, "phase_cycles": 300}))
    assert not sh(f"ipu compile {MLP} --tiles 2 --json").json["corrected"]
    sh(f"ipu compile {MLP} --tiles 2 --cost-model c.json -o m.ipuexe")
    assert "simulated, corrected by --cost-model" in sh("ipu run m.ipuexe --engine models").out
    assert "corrected by --cost-model; the count of executed code above is not" in sh("ipu run m.ipuexe").out
    assert not sh("ipu run m.ipuexe --json").json["corrected"]


@pytest.mark.parametrize("beside", ["nothing", "other IR", "a part of it", "not IR"])
def test_importing_leaves_a_checkpoint_alone(sh, beside):
    if beside == "a part of it":
        sh(f"ipu import {MLP} -o model.mlir")
    elif beside != "nothing":
        Path("model.mlir").write_text("func.func @main() { func.return }" if beside == "other IR" else "notes")
    save_file({name: np.ones((16, 16), "f4") for name in ("up", "down", "head")}, "model.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "model.safetensors exists" in sh(f"ipu import {MLP} -o model.mlir", status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_importing_again_replaces_its_own_weights(sh):
    sh(f"ipu import {MLP} -o model.mlir")
    sh(f"ipu import {MLP} --dim hidden=32 -o model.mlir")
    sh("ipu run model.mlir --stage graph --check")


def test_a_weight_may_be_called_metadata(sh):
    save("g (float[1, 9] x) => (y) { y = MatMul(x, __metadata__) }", __metadata__=np.arange(81).reshape(9, 9))
    for _ in range(2):
        sh("ipu import m.onnx -o m.mlir")
    sh("ipu run m.mlir --stage graph --check --reference m.onnx")


@pytest.mark.parametrize("way", ["file", "pipe", "absolute"])
def test_a_folder_of_ir_can_be_moved(sh, way):
    Path("old/lowered").mkdir(parents=True)
    sh(f"ipu import {MLP} -o old/m.mlir")
    lowered = "lowered/mid.mlir" if way == "file" else "mid.mlir"
    text = sh("ipu-opt old/m.mlir -p graph-to-mid{tiles=2} -o", f"old/{lowered}" if way == "file" else "-").out
    if way != "file":
        Path("old", lowered).write_text(text.replace('"old/', '"/gone/') if way == "absolute" else text)
    assert Path.cwd().parent.name not in Path("old", lowered).read_text()
    shutil.move("old", "new")
    sh(f"ipu run new/{lowered} --check --reference new/m.mlir")


def test_names_cannot_send_escapes_to_the_terminal(sh):
    model = save("g (float[4] x) => (y) { y = Log(x) }")
    model.graph.node[0].name, model.graph.node[0].output[0] = "\x1b]0;op\x07", "\x1b[31my"
    model.graph.output[0].name = "\x1b[31my"
    onnx.save(model, "m.onnx")
    compiling = "ipu compile m.onnx --tiles 2 --explain -o m.ipuexe"
    running = "ipu run m.onnx --tiles 2 --check --profile p.ipuprofile"
    for command in (compiling, running, "ipu inspect m.ipuexe --tile 0", "ipu profile inspect p.ipuprofile"):
        finished = sh(command)
        assert "\x1b" not in finished.out + finished.err
    assert "?]0;op?" in finished.out


@pytest.mark.parametrize("command", ["compile", "run --stage graph"])
def test_work_that_would_exhaust_the_host_is_refused_by_name(sh, monkeypatch, command):
    monkeypatch.setattr(host_memory, "MAX_STEP_BYTES", 1 << 14)
    monkeypatch.setattr(lattices, "_FEW_BOXES", 0)
    save("g (float[301, 303] x) => (y) { s = Shape(x) t = Transpose(x) r = Reshape(t, s) y = Add(x, r) }")
    err = sh(f"ipu {command} m.onnx", status=1).err
    assert "of this machine's memory" in err and "graph." in err
