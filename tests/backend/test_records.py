"""Stage records say what the plans say, survive encoding, and are refused whole when they are wrong."""

import contextlib
import copy
import dataclasses
import json
import os
import random
import typing

import pytest

from ipu.cli import main
from ipu.commands.inspecting_records import compare_records, show_record
from ipu_dialects.parsing import parse_module
from ipu_passes.manager import PassManager
from ipu_passes.mid.buffers import BufferPlan, SlotLayouts
from ipu_passes.mid.outlines import Outlines
from ipu_passes.mid.records import COVERAGE, DERIVED
from ipu_passes.mid.schedule import Schedule
from ipu_passes.pipelines import parse_pipeline
from ipu_target.errors import IpuError
from ipu_target.records import codec, decode_record, encode_record, is_record, model, read_record, write_records

PROGRAM = """
func.func @main() {
  %x = mid.input "x" <[8, 8]> : !mid.tensor<8x8xf16, grid [d0 4]>
  %a = mid.compute "a" "pointwise"(%x) {expression = "neg.f16($0)"} : !mid.tensor<8x8xf16, grid [d0 4]>
  %b = mid.compute "b" "pointwise"(%a, %x) {expression = "add.f16($0, $1)"} absorbs [0] : !mid.tensor<8x8xf16, grid [d0 4]>
  %c = mid.move "c" %b : !mid.tensor<8x8xf16, grid [d1 2]>
  mid.output "y" %c
  func.return
}
"""  # noqa: E501


def write(folder, text=PROGRAM):
    PassManager().run(parse_module(text), parse_pipeline(f"mid-to-low{{records={folder}}}"))
    return {kind: read_record(folder / f"{kind}.ipurecord") for kind in model.KINDS}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write(tmp_path_factory.mktemp("records") / "new")


def test_records_hold_the_plans(records):
    dispatch, memory, kernel, target = (getattr(records[kind], kind) for kind in model.KINDS)
    assert [op.label for op in dispatch.ops] == ["x", "a", "b", "c", "y"]
    assert dispatch.items[1] == model.WorkItem(root=2, inputs=[0, 0], fused=[1], kernel="pointwise")
    assert (memory.elided, memory.slot_of_value) == ([1], [0, -1, 1, 2])
    assert [(slot.role, slot.tile_bytes) for slot in memory.slots] == [("input", 32), ("temporary", 32), ("output", 64)]
    assert memory.bindings == [model.Binding("input", "x", 0), model.Binding("output", "y", 2)]
    fused, move = kernel.outlines
    assert (fused.kind, fused.inputs, fused.arguments, fused.ops, move.kind) == (
        "elementwise",
        [0],
        [1, 0, 0],
        2,
        "shape",
    )
    (interface,) = target.kernels
    assert interface.symbol == kernel.specialisations[fused.specialisation].symbol
    assert [argument.role for argument in interface.arguments] == ["result", "input", "input", "variant"]
    assert interface.features == ["f16", "function add", "function neg"]


def plan_classes(kind):
    """A plan's dataclass, and those of its package that its fields hold."""
    inner = [item for hint in typing.get_type_hints(kind).values() for item in (hint, *typing.get_args(hint))]
    parts = [item for item in inner if dataclasses.is_dataclass(item) and item.__module__.startswith("ipu_passes.mid")]
    return [kind, *(found for part in parts for found in plan_classes(part))]


@pytest.mark.parametrize(
    "kind", [c for plan in (Schedule, BufferPlan, SlotLayouts, Outlines) for c in plan_classes(plan)]
)
def test_every_field_of_a_plan_is_stored_or_listed_as_derived(kind):
    stored_in, stored = COVERAGE[kind]
    assert {field.name for field in dataclasses.fields(kind)} == {*stored, *DERIVED.get(kind, ())}
    assert set(stored.values()) <= {field.name for field in dataclasses.fields(stored_in)}


@pytest.mark.parametrize(
    ("kind", "damage", "problem"),
    [
        ("dispatch", lambda part: part.item_of_op.reverse(), "work items disagree"),
        ("dispatch", lambda part: part.items[1].inputs.append(9), "refers to value 9"),
        ("memory", lambda part: part.slots[0].values.append(2), "slots disagree"),
        ("memory", lambda part: part.elided.clear(), "elided values"),
        ("kernel", lambda part: part.outlines[0].inputs.append(0), "repeats an input"),
        ("kernel", lambda part: part.outlines[0].outputs.append(3), "refers to slot 3"),
        ("target", lambda part: part.kernels.extend(part.kernels * model.MAX_ENTITIES), "the limit is 100,000"),
    ],
)
def test_one_wrong_record_leaves_no_file(records, tmp_path, kind, damage, problem):
    records = copy.deepcopy(records)
    damage(getattr(records[kind], kind))
    with pytest.raises(IpuError, match=problem):
        write_records(list(records.values()), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_record_that_encoding_would_change_is_refused(records):
    record = copy.deepcopy(records["target"])
    record.target.profile.tiles = 1.5
    with pytest.raises(IpuError, match="does not survive"):
        encode_record(record)


def test_a_newer_version_is_refused_by_name(records):
    data = bytearray(encode_record(records["memory"]))
    data[data.index(codec.SEAL.magic) - 4] = 3
    codec.SEAL.close(data)
    with pytest.raises(IpuError, match=r"record has format version 3.*upgrade"):
        decode_record(data)


def test_damage_is_caught_by_the_checksum_and_survived_beneath_it(records):
    rng, files = random.Random(0), [encode_record(record) for record in records.values()]
    for _ in range(300 * int(os.environ.get("IPU_FUZZ_ROUNDS", 1))):
        data = bytearray(rng.choice(files))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        for damaged in (data, data[: rng.randrange(len(data))]):
            with pytest.raises(IpuError):
                decode_record(bytes(damaged))
        if codec.SEAL.magic in data:
            codec.SEAL.close(data)
            with contextlib.suppress(IpuError):
                decode_record(bytes(data))


def test_showing_and_comparing(tmp_path, capsys):
    write(tmp_path / "a"), write(tmp_path / "b", PROGRAM.replace("grid [d1 2]", "grid [d1 4]"))
    first, second = (tmp_path / name / "memory.ipurecord" for name in "ab")
    first = first.rename(tmp_path / "renamed")
    assert is_record(first) and not is_record(__file__)
    show_record(first, as_json=True)
    assert json.loads(capsys.readouterr().out)["slots"][2]["tile_bytes"] == 64
    show_record(first, as_json=False)
    assert "8x8xf16, grid [d1 2]" in capsys.readouterr().out
    assert compare_records(first, first, as_json=False) and not compare_records(first, second, as_json=False)
    assert "slots[2].tile_bytes: 64 -> 32" in capsys.readouterr().out
    with pytest.raises(IpuError, match="two of one kind"):
        compare_records(first, second.with_name("kernel.ipurecord"), as_json=False)


def test_inspecting_a_folder_names_its_records(tmp_path, capsys):
    (tmp_path / "memory.ipurecord").touch()
    assert main(["inspect", str(tmp_path)]) == 2
    assert str(tmp_path / "memory.ipurecord") in capsys.readouterr().err
