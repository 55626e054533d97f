import argparse
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ipu
from ipu.cli import COMMANDS
from ipu.commands import compile as compile_command
from ipu_passes.options import OPTIONS
from ipu_passes.pipelines import parse_pipeline

MLP = "example:siglip-mlp --dim tokens=9 --dim width=32 --dim hidden=48"
FIGURES = {"tiles", "cycles", "compute_cycles", "exchange_cycles", "flops", "estimated_share", "max_tile_bytes"}
IPU = str(Path(sys.executable).with_name("ipu"))


@pytest.mark.parametrize("command", ["ipu", "ipu-opt", *(f"ipu {name}" for name in COMMANDS)])
def test_every_command_has_help_with_an_example(sh, command):
    assert re.search(r"Examples?:\s+ipu", sh(f"{command} --help").out)


def test_every_flag_that_changes_a_compile_is_a_pipeline_option():
    parser = argparse.ArgumentParser()
    compile_command.add_arguments(parser)
    others = {"model", "dim", "load_plugin", "output", "report", "json", "work_limit", "work_report", "check_analyses"}
    assert set(vars(parser.parse_args(["m"]))) - others == set(OPTIONS)
    for name, option in OPTIONS.items():
        value = "true" if isinstance(option.default, bool) else (option.choices or ["2"])[0]
        assert list(parse_pipeline(f"compile{{{option.flag}={value}}}")[0].given) == [name]


def test_the_main_job_in_steps_gives_the_bytes_of_one_compile(sh):
    sh(f"ipu import {MLP} -o m.mlir")
    sh("ipu-opt m.mlir --pass-pipeline=builtin.module(graph-to-mid{tiles=8},mid-to-low,low-to-target) -o t.mlir")
    sh("ipu compile t.mlir -o steps.ipuexe")
    predicted = sh("ipu compile m.mlir --tiles 8 -o whole.ipuexe --json").json
    ipu.compile("m.mlir", tiles=8).save("python.ipuexe")
    assert Path("steps.ipuexe").read_bytes() == Path("whole.ipuexe").read_bytes() == Path("python.ipuexe").read_bytes()
    ran = sh("ipu run steps.ipuexe --check --reference m.mlir --outputs y.npz --json").json
    assert FIGURES | {"compile_seconds"} <= set(predicted) < set(ran) >= {"simulate_seconds", "max_abs_error"}
    assert (ran["tiles"], ran["flops"]) == (8, 4 * 9 * 32 * 48)
    assert ran["cycles"] == pytest.approx(predicted["cycles"], rel=0.01)
    assert ran["cosine"] > 0.9999
    assert np.load("y.npz")["y"].shape == (1, 9, 32)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (f"{MLP} --dim blocks=2", "tiles=6 replicate-inputs conservative-exchange effort=0"),
        (f"{MLP.replace('-mlp', '')} --dim heads=2 --dim head_dim=16 --dim layers=2", "tiles=4 effort=0 plan=p.json"),
    ],
    ids=["mlp", "tower"],
)
def test_the_text_after_any_pass_resumes_to_the_same_bytes(sh, model, options):
    sh(f"ipu import {model} -o m.mlir")
    if "plan=" in options:  # Searching again from every dump would be slow; the other case does that.
        sh("ipu compile m.mlir --tiles 4 --effort 0 --save-plan p.json")
    dumps = sh("ipu-opt m.mlir --print-ir-after-all -o last.mlir -p", f"compile{{{options}}}").err
    sh("ipu compile last.mlir -o last.ipuexe")
    texts = re.split(r"// -----// IR Dump After .*\n", dumps)[1:]
    distinct = {re.sub(r'ipu.after = ".*?"', "", text): text[: text.index("\n}\n") + 2] for text in texts}
    assert len(distinct) > 5
    Path("elsewhere").mkdir()
    for text in list(distinct.values())[:: 3 if "plan=" in options else 1]:  # The smaller model tries every pass.
        Path("elsewhere/dump.mlir").write_text(text)
        sh("ipu compile elsewhere/dump.mlir -o again.ipuexe")
        assert Path("again.ipuexe").read_bytes() == Path("last.ipuexe").read_bytes(), text[:400]


def test_an_option_for_a_finished_stage_is_refused(sh):
    sh(f"ipu import {MLP} -o m.mlir")
    sh("ipu-opt m.mlir -p graph-to-mid{tiles=4} -o mid.mlir")
    assert "was lowered with tiles=4" in sh("ipu compile mid.mlir --tiles 8", status=2).err
    assert "already past" in sh("ipu compile mid.mlir --save-plan p.json", status=2).err
    assert "lowered IR" in sh("ipu import mid.mlir -o back.mlir", status=1).err
    assert "the reference example:gemm takes" in sh("ipu run m.mlir --reference example:gemm", status=1).err
    sh("ipu compile mid.mlir --tiles 4 --conservative-exchange")


def test_the_work_limit_is_exact_on_a_whole_compile(sh):
    sh(f"ipu import {MLP} -o m.mlir")
    command = "ipu-opt m.mlir -p compile{tiles=8} -o out.mlir"
    charged = int(sh(f"{command} --work-report").err.splitlines()[-1].removeprefix("total charged: "))
    sh(f"{command} --work-limit={charged}")
    before = Path("out.mlir").read_text()
    assert "work exhausted" in sh(f"{command} --work-limit={charged - 1}", status=1).err
    assert Path("out.mlir").read_text() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_ir_reads_the_same_however_it_was_saved(sh, encoding):
    sh(f"ipu import {MLP} -o m.mlir")
    clean = sh("ipu-opt m.mlir").out
    text = Path("m.mlir").read_text().replace("  ", "\t").replace("\n", "\r\n").rstrip()
    Path("m.mlir").write_bytes(text.encode(encoding))
    assert sh("ipu-opt m.mlir").out == clean


def test_inputs_read_the_same_however_they_were_saved(sh):
    sh(f"ipu compile {MLP} --tiles 4 -o m.ipuexe")
    x = np.random.default_rng(0).standard_normal((1, 9, 32)).astype(np.float16)
    np.savez_compressed("a.npz", x=np.asfortranarray(x.astype(">f8")), empty_cache=np.zeros((1, 0)))
    np.save("b.npy", x)
    expected = ipu.load("m.ipuexe").run(x=x).outputs["y"]
    for command in ("m.ipuexe --inputs a.npz", "m.ipuexe --inputs b.npy", f"{MLP} --tiles 4 --inputs b.npy --check"):
        sh(f"ipu run {command} --outputs y.npz")
        np.testing.assert_array_equal(np.load("y.npz")["y"], expected)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("ipu", 2, "usage"),
        ("ipu compil", 2, "did you mean 'compile'"),
        ("ipu compile example:gemm --tiles 0", 2, "tiles must be at least 1"),
        ("ipu compile example:gemm --tiles 1473", 2, "from 1 to 1472"),
        ("ipu compile example:gemm --effort 4", 2, "from 0 to 3"),
        ("ipu compile example:gemm --precision f64", 2, "one of f32, f16, f8"),
        ("ipu compile example:gemm --dim m", 2, "NAME=SIZE"),
        ("ipu compile example:gemm --target ipu22", 2, "did you mean 'ipu21'"),
        ("ipu compile example:gemm --target tensix", 1, "no back end"),
        ("ipu compile example:gemm --target gc200 --precision f8", 1, "has no f8"),
        ("ipu compile example:gemm -o no/where.ipuexe", 1, "no folder no"),
        ("ipu compile missing.mlir", 1, "missing.mlir: cannot read"),
        ("ipu run missing.ipuexe", 1, "missing.ipuexe: cannot read"),
        ("ipu fit m.ipuexe", 1, "already a package"),
        (f"ipu run {MLP} --inputs z.npz --outputs ./z.npz", 2, "would overwrite the input z.npz"),
        ("ipu-opt -p compile{tiles=4,effort=0}", 2, "separated by spaces"),
        ("ipu compile m.ipuexe", 1, "already a package"),
        ("ipu run example:gemm --dim m=1000000 --dim k=20000", 1, "bytes"),
        ("ipu run example:gemm --dim m=1000000 --dim k=20000 --target cuda", 1, "are seeded"),
        ("ipu run m.ipuexe --tiles 4", 2, "already compiled"),
        ("ipu run m.ipuexe --check", 2, "add --reference"),
        (f"ipu run {MLP} --inputs x.npy", 1, "has shape [3]; expected [1, 9, 32]"),
        (f"ipu run {MLP} --inputs z.npz", 1, "inputs are 'x', but the file holds 'z'"),
        (f"ipu run {MLP} --target rdu --profile p", 2, "no back end"),
        (f"ipu run {MLP} --tiles 4 --check --min-cosine 1", 1, "check failed: output 'y' has cosine"),
        ("ipu-opt -p compile{tile=4}", 2, "did you mean 'tiles'"),
        ("ipu-opt -p builtin.module(compile", 2, "expected ',' or ')'"),
        ("ipu-opt -p graph.gemm(compile)", 2, "nested under"),
    ],
)
def test_mistakes_get_a_message_and_a_status(sh, command, status, message):
    np.save("x.npy", np.zeros(3))
    np.savez("z.npz", z=np.zeros(3))
    assert message in sh(command, status=status).err


def test_json_stays_alone_on_stdout(sh):
    finished = sh(f"ipu compile {MLP} --tiles 4 --explain --json")
    assert finished.json["tiles"] == 4
    assert "grid=" in finished.err


@pytest.mark.parametrize(("name", "entry"), [("examples", "siglip"), ("targets", "gc200"), ("kernels", "copy")])
def test_listings(sh, name, entry):
    assert entry in sh(f"ipu {name}").out
    assert entry in [item["name"] for item in sh(f"ipu {name} --json").json[name]]


def test_a_target_is_shown_in_full(sh):
    assert re.search(r"(?s)modelled.*flash_attention +refuse", sh("ipu targets generic").out)


def test_a_target_without_a_back_end_is_evaluated_under_its_contract(sh):
    tensix, generic = (sh(f"ipu run {MLP} --target {name} --check --json").json for name in ("tensix", "generic"))
    assert generic["max_abs_error"] < 1e-5 < 1e-3 < tensix["max_abs_error"] < 0.1
    assert (tensix["weight_bytes"], generic["weight_bytes"]) == (2 * 2 * 32 * 48, 4 * 2 * 32 * 48)
    assert tensix["fused_ops"] == 1 and 0 < tensix["fused_stray"] < 0.032
    assert tensix["modelled"] and tensix["weights_fit"]
    assert generic["roofline_cycles"] >= generic["flops"] / (256 * 32)
    assert not sh("ipu run example:gemm --dim m=1 --dim n=64 --target generic --tiles 1 --json").json["weights_fit"]


@pytest.mark.parametrize(("command", "status"), [("targets ipu21", 0), (f"run {MLP} --target rdu --min-cosine 1", 1)])
def test_a_closed_pipe_is_quiet_and_hides_no_failure(command, status):
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([IPU, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    said = [line for line in finished.stderr.splitlines() if not line.startswith(b"note: ")]
    assert (finished.returncode, len(said)) == (status, status)


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [(KeyboardInterrupt(), 128 + signal.SIGINT, "interrupted"), (OSError(28, "No space left"), 1, "No space left")],
)
def test_a_write_that_is_cut_short_keeps_the_earlier_output(sh, monkeypatch, fault, status, message):
    def fail(*arguments):
        raise fault

    Path("m.ipuexe").write_text("earlier")
    monkeypatch.setattr(os, "replace", fail)
    assert message in sh(f"ipu compile {MLP} --tiles 4 -o m.ipuexe", status=status).err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"m.ipuexe": "earlier"}


def test_python_keywords_are_checked():
    with pytest.raises(ipu.UsageError, match="did you mean 'replicate_inputs'"):
        ipu.compile("example:gemm", replicate_input=True)
    with pytest.raises(ipu.UsageError, match="whole numbers"):
        ipu.compile("example:gemm", dims={"m": "3"})
    exe = ipu.compile("example:gemm", dims={"m": 2, "k": 2, "n": 2}, tiles=1, effort=0)
    assert repr(exe) == "Executable(ipu21, 1 tiles)"
    with pytest.raises(ipu.UsageError, match=r"run\(x=array\)"):
        exe.run(np.ones((2, 2)))


def test_progress_shows_only_on_a_terminal(sh, monkeypatch):
    assert sh(f"ipu run {MLP} --tiles 2 --json").err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    finished = sh(f"ipu run {MLP} --tiles 2 --json")
    assert finished.json["tiles"] == 2
    assert "graph-to-mid" in finished.err and "simulating" in finished.err
