import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from graph_kit import assert_matches, census, optimised

import ipu
from ipu import cli
from ipu.frontends.models import load_model
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_target.memory_map import OutOfMemoryError
from ipu_target.package import encode_package

FIDELITY = Path(__file__).parents[2] / "benchmarks/fidelity.py"

SMALL_MLP = {"tokens": 50, "width": 96, "hidden": 200}
TINY_TOWER = {"tokens": 9, "width": 32, "heads": 2, "head_dim": 16, "hidden": 48, "layers": 2}


def mlp(dims=SMALL_MLP, **options):
    return ipu.compile("example:siglip-mlp", dims=dims, **{"tiles": 24, **options})


def checked(source, dims=None, cosine=0.999, **options):
    model = load_model(source, dims)
    inputs = seeded_inputs(model.module)
    exe = ipu.compile(source, dims=dims, **options)
    result = exe.simulator.run(inputs)
    assert_matches(result.outputs, model.reference(inputs), cosine)
    assert exe.figures["cycles"] == pytest.approx(result.cycles, rel=0.02)
    assert result.estimated_share == 0
    return exe


def test_the_full_mlp_beats_the_hand_tuned_plan():
    exe = checked("example:siglip-mlp", cosine=0.9999, replicate_inputs=True)
    assert exe.figures["cycles"] <= 160_000


def test_the_phases_of_the_pinned_mlp_track_the_card():
    for row in runpy.run_path(str(FIDELITY))["phases"]():
        assert row["bound"] <= row["horizon"] <= 1.1 * row["card"], row
        assert row["bound"] >= 0.5 * row["card"], row


@pytest.mark.parametrize(
    "pin",
    [
        "grid=2x2x6,result=3x2,reduction=batched:2",
        "grid=2x2x6,result=2x1,reduction=streamed",
        "grid=3x1x7,result=7x1,reduction=rotated:4,orientation=swapped",
        "grid=2x3x2,pieces=3,weights=interleaved,minor=rows",
        "grid=2x3x4,bands=3,result=4x1",
        "grid=1x6x4,weights=standard,grain=16,route=direct",
    ],
)
def test_pins_are_followed_and_right(pin):
    exe = checked("example:siglip-mlp", SMALL_MLP, tiles=24, pin=[f"down:{pin}"])
    plan = next(step.plan for step in exe.package.steps if step.op == "down")
    assert set(pin.split(",")) <= set(plan.split(","))


def test_batches_of_partials_take_more_phases():
    phases = [
        sum(
            bool(step.horizon) for step in mlp(pin=["up:grid=2x6x2", f"down:grid=1x2x12,reduction={how}"]).package.steps
        )
        for how in ("complete", "batched:4", "streamed")
    ]
    assert [count - phases[0] for count in phases] == [0, 2, 10]


def test_more_effort_is_never_slower():
    cycles = [mlp(effort=effort).figures["cycles"] for effort in range(3)]
    assert cycles == sorted(cycles, reverse=True)


def test_a_saved_plan_replays_to_the_same_bytes_and_only_for_its_graph(tmp_path):
    path = str(tmp_path / "plan.json")
    first = mlp(save_plan=path)
    assert encode_package(mlp(plan=path).package) == encode_package(first.package) == encode_package(mlp().package)
    for change, reason in [
        ({"dims": SMALL_MLP | {"tokens": 51}}, "another graph"),
        ({"tiles": 25}, "tiles 24, not 25"),
        ({"target": "gc200"}, "target ipu21, not gc200"),
    ]:
        with pytest.raises(ipu.IpuError, match=reason):
            mlp(plan=path, **change)
    Path(path).write_text(Path(path).read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(ipu.IpuError, match="format version 3"):
        mlp(plan=path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "plan é.json"
    first = mlp(save_plan=str(path), effort=0)
    path.write_bytes(path.read_text().replace("\n", "\r\n").replace(" ", "\t").encode(encoding))
    assert mlp(plan=str(path), effort=0).figures["cycles"] == first.figures["cycles"]


def test_the_pins_that_explain_prints_reproduce_the_program(capsys):
    exe = mlp(explain=True)
    text = capsys.readouterr().out
    pins = re.findall(r"--pin '(.*)'", text)
    assert [pin.partition(":")[0] for pin in pins] == ["up", "gelu", "down"]
    assert re.search(r"not .*grid=.*: .*more cycles", text)
    assert encode_package(mlp(pin=pins).package) == encode_package(exe.package)


@pytest.mark.parametrize(
    ("pin", "reason"),
    [
        ("upp:grid=1x1x1", "no op is labelled 'upp'"),
        ("up", "expected OP:KEY=VALUE"),
        ("up:grid=5x5x5", "needs 125 tiles"),
    ],
)
def test_bad_pins(pin, reason):
    with pytest.raises(ipu.IpuError, match=reason):
        mlp(pin=[pin])


@pytest.mark.parametrize("precision", ["f8", "f16", "f32"])
@pytest.mark.parametrize("rows", [4, 50])
def test_the_pieces_of_k_add_up_in_the_matrix_unit(precision, rows):
    dims, options = {"m": rows, "k": 250, "n": 40}, {"tiles": 4, "precision": precision}
    whole, pieced = (
        ipu.compile("example:gemm", dims=dims, pin=[f"gemm:grid=2x2x1,pieces={count}"], **options) for count in (1, 3)
    )
    assert sum(step.name.startswith("gemm_add") for step in pieced.package.steps) == 2
    inputs = whole.simulator.random_inputs()
    expected = whole.run(inputs).outputs["y"]
    np.testing.assert_array_equal(pieced.run(inputs).outputs["y"], expected)
    np.testing.assert_allclose(pieced.using("models").run(inputs).outputs["y"], expected, rtol=4e-3, atol=4e-3)


def test_a_memory_budget_is_kept_by_streaming():
    dims = {"m": 384, "k": 1024, "n": 384}
    free = ipu.compile("example:gemm", dims=dims, tiles=16).figures
    budget = free["max_tile_bytes"] * 6 // 10  # A little less would only place the same plan more tightly.
    tight = checked("example:gemm", dims, tiles=16, memory_budget=budget).figures
    assert tight["max_tile_bytes"] <= budget
    assert tight["cycles"] > free["cycles"]


def test_a_graph_too_large_for_the_chip_is_refused_with_its_bytes():
    with pytest.raises(
        OutOfMemoryError, match=r"(?s)needs at least 4,000,00\d,\d+ bytes, and [\d,]+ are available.*gemm"
    ):
        ipu.compile("example:gemm", dims={"m": 20000, "k": 20000, "n": 50000})


def test_independent_gemms_run_at_least_twice_as_fast_packed():
    g = ipu.Graph()
    for index in range(8):
        g.output(f"y{index}", g.input(f"x{index}", (128, 128)) @ g.seeded(f"w{index}", (128, 128), seed=index))
    packed, unpacked = (checked(g, pack=pack).figures["cycles"] for pack in (True, False))
    assert 2 * packed <= unpacked


def test_fit_agrees_with_compile(capsys):
    arguments = ["example:gemm", "--tiles", "4", "--dim", "k=256", "--dim", "n=256", "--effort", "0", "--json"]
    assert cli.main(["fit", *arguments, "--largest", "m"]) == 0
    largest = json.loads(capsys.readouterr().out)["largest"]
    assert cli.main(["compile", *arguments, "--dim", f"m={largest * 9 // 10}"]) == 0
    assert cli.main(["compile", *arguments, "--dim", f"m={largest * 3 // 2}"]) == 1
    assert cli.main(["fit", *arguments, "--dim", f"m={largest * 3 // 2}"]) == 1


def test_a_second_inference_through_the_loop_is_right_too():
    model = load_model("example:siglip", TINY_TOWER | {"layers": 3})
    exe = ipu.compile("example:siglip", dims=TINY_TOWER | {"layers": 3}, tiles=12, precision="f16", effort=0)
    for seed in (1, 2):
        inputs = seeded_inputs(model.module, seed)
        assert_matches(exe.run(inputs).outputs, model.reference(inputs), 0.999)


def test_a_loop_that_swaps_its_carried_values_and_steps_through_an_input():
    g = ipu.Graph()
    a, b, c, rows = (
        g.input(name, shape, "f32")
        for name, shape in [("a", (5, 70)), ("b", (5, 70)), ("c", (70,)), ("rows", (3, 5, 70))]
    )
    results = g.repeat(
        3, lambda x, y, z, k, row: [y, x, z * k + row + x], carried=[-a, -b, a], invariant=[g.exp(c)], stacked=[rows]
    )
    for name, result in zip("xyz", results, strict=True):
        g.output(name, result)
    checked(g, cosine=0.999999, tiles=4)


@pytest.mark.parametrize("method", ["flash", "materialized"])
def test_attention_follows_the_flag(method):
    exe = checked(
        "example:siglip-attention", {"tokens": 100, "heads": 2, "head_dim": 24}, tiles=16, attention=method, effort=0
    )
    assert any(f"method={method}" in step.plan for step in exe.package.steps)


def test_long_attention_streams_when_its_scores_cannot_fit():
    dims = {"tokens": 1500, "heads": 1, "head_dim": 16}
    assert any("method=flash" in step.plan for step in checked("example:siglip-attention", dims, tiles=6).package.steps)
    with pytest.raises(OutOfMemoryError):
        ipu.compile("example:siglip-attention", dims=dims, tiles=6, attention="materialized", effort=0)


def chain(length):
    g = ipu.Graph()
    x, y = g.input("x", (64, 512)), g.input("y", (64, 512))
    steps = [lambda v: v * y, lambda v: v + 1.5, g.tanh, lambda v: v * x, g.abs]
    value = x
    for index in range(length):
        value = steps[index % 5](value)
    g.output("z", value)
    return g


def kernels_run(exe):
    return sum(step.name.startswith("pointwise") for step in exe.package.steps)


def test_a_fused_chain_is_faster_and_smaller_and_gives_the_same_bits():
    fused, unfused = (checked(chain(5), tiles=16, fuse=fuse) for fuse in (True, False))
    assert (kernels_run(fused), kernels_run(unfused)) == (1, 5)
    for figure in ("cycles", "max_tile_bytes"):
        assert fused.figures[figure] < unfused.figures[figure]
    inputs = seeded_inputs(chain(5).module)
    np.testing.assert_array_equal(fused.run(inputs).outputs["z"], unfused.run(inputs).outputs["z"])


def test_a_long_region_is_one_kernel_however_little_that_saves():
    g = ipu.Graph()
    x = g.input("x", (64, 512))
    g.output("y", g.gelu(g.gelu(x + g.input("b", (64, 512)))))
    assert kernels_run(checked(g, tiles=1)) == 1


def test_a_weight_that_many_ops_share_counts_once():
    g = ipu.Graph()
    x, w = g.input("x", (2, 256)), g.seeded("w", (256, 256), seed=1, std=1 / 16)
    for _ in range(6):
        x = x @ w
    g.output("y", x)
    checked(g, tiles=1, effort=0)


def test_a_region_past_its_depth_or_its_registers_is_split():
    g = ipu.Graph()
    x = total = g.input("x", (4, 64))
    for _ in range(20):
        x = g.tanh(x)
    for index in range(9):
        total = total + g.input(f"y{index}", (4, 64))
    g.output("deep", x)
    g.output("wide", total)
    assert kernels_run(checked(g, tiles=1)) == 4


def test_diamonds_plan_in_linear_work():
    def charged(count):
        g = ipu.Graph()
        x = g.input("x", (4, 64))
        for _ in range(count):
            x = g.tanh(x) + g.neg(x)
        g.output("y", x)
        manager = PassManager()
        manager.run(
            g.module, parse_pipeline("configure{tiles=2 effort=0},graph-label,graph-plan,graph-lower,mid-to-low")
        )
        return manager.ledger.charged

    assert charged(40) < 4.5 * charged(10)


def test_an_add_can_be_pinned_into_its_norm():
    g = ipu.Graph()
    x, y, scale = g.input("x", (6, 256)), g.input("y", (6, 256)), g.input("s", (256,))
    g.output("z", g.layer_norm(x + y, scale, label="norm"))
    fused, unfused = (checked(g, tiles=6, pin=[f"norm:fuse={fuse}"]) for fuse in ("yes", "no"))
    assert (kernels_run(fused), kernels_run(unfused)) == (0, 1)


def test_an_index_out_of_range_names_its_op():
    g = ipu.Graph()
    g.output("y", g.gather(g.seeded("table", (50, 8), seed=1), g.input("i", (3,), "i32"), label="embed"))
    with pytest.raises(ipu.IpuError, match=r"(?s)embed.*index 50 is out of range|index 50 is out of range.*embed"):
        ipu.compile(g, tiles=4).run(i=[1, 50, 2])


@pytest.mark.parametrize(("tiles", "gemms"), [(64, 1), (2, 3)])
def test_projections_are_merged_by_price(tiles, gemms):
    model = optimised("example:siglip-attention", {"tokens": 600, "heads": 4, "head_dim": 64}, tiles=tiles)
    assert census(model)["gemm"] == gemms
