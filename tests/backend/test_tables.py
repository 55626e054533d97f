"""Tables, tile lists and records survive printing, and damaged low or target text is refused cleanly."""

import os
import random
import re

import numpy as np
import pytest
from low_programs import random_program
from xdsl.parser import Parser

from ipu_dialects.parsing import parse_module, print_module
from ipu_dialects.registry import new_context
from ipu_dialects.table import RecordAttr, Table, TableAttr, TilesAttr
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target.errors import IpuError
from ipu_target.package import encode_package

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 1)) * 40


def reparsed(attribute):
    return Parser(new_context(), str(attribute)).parse_attribute()


@pytest.mark.parametrize("rows", [0, 1, 64, 65, 5000])
def test_tables_round_trip(rows):
    cells = np.random.default_rng(rows).integers(-(1 << 31), 1 << 31, (rows, 3))
    attribute = TableAttr(Table.from_rows(("a", "b", "c"), cells))
    np.testing.assert_array_equal(reparsed(attribute).data.columns.T, cells)
    assert ('rows "' in str(attribute)) == (rows > 64)


def test_a_value_too_wide_for_a_cell_is_refused():
    with pytest.raises(IpuError, match="'words'"):
        Table.of(words=[1 << 31])


def test_tile_lists_and_records_round_trip():
    tiles = TilesAttr.of([0, 1, 2, 9, 5, 6])
    assert str(tiles) == "#low.tiles<0:3, 9, 5:7>" and reparsed(tiles) == tiles
    record = RecordAttr.of({"a b": [1e-6, 1e22, -0.0, -np.inf, None, True, -3], '"\n': {"x": "\\"}})
    assert reparsed(record) == record


def compile_text(text):
    module = parse_module(text)
    passes = "print-tile,low-pack-phases,low-merge-phases,low-encode,target-predict"
    PassManager(output=len, report=repr).run(module, parse_pipeline(passes))
    return encode_package(emit(module))


@pytest.mark.parametrize("pipeline", ["low-place", "low-to-target"])
def test_damaged_text_compiles_or_is_refused(pipeline):
    module = random_program(5, tiles=4, steps=3).module
    PassManager().run(module, parse_pipeline(pipeline))
    tokens, rng = re.findall(r'"[^"]*"|%?\w+|\s+|.', print_module(module)), random.Random(0)
    numbers = ["0", "1", "-1", "3", "8", "1472", "70000", "2147483647", "-2147483648", "99999999999999999999"]
    whole, outcomes = compile_text("".join(tokens)), set()
    for _ in range(ROUNDS):
        damaged, at = list(tokens), rng.choice([i for i, token in enumerate(tokens) if token[0] not in " \n,"])
        alike = [token for token in tokens if token[0] == tokens[at][0]]
        damaged[at] = rng.choice(numbers if tokens[at].isdigit() else alike if rng.random() < 0.8 else ["", *tokens])
        try:
            outcomes.add("same" if compile_text("".join(damaged)) == whole else "changed")
        except IpuError as error:
            assert str(error)
            outcomes.add("refused")
    assert outcomes >= {"changed", "refused"}
