"""The text of every stage: its generic form, and damaged copies of it."""

import functools
import os
import random

import pytest
from manager_kit import mutate

from ipu.frontends.examples import build_example
from ipu_dialects.parsing import parse_module, print_module
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import Named, parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target.errors import IpuError

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 20))
STAGES = ["graph", "mid", "low", "target"]


@functools.cache
def text_at(stage):
    module = build_example("siglip-mlp", {"tokens": 4, "width": 16, "hidden": 32, "blocks": 2}).module
    PassManager().run(module, [Named("compile", {"tiles": 2, "effort": 0}, until=stage)])
    return print_module(module)


@pytest.mark.parametrize("stage", STAGES)
def test_the_generic_form_parses_back(stage):
    generic = print_module(parse_module(text_at(stage)), generic=True)
    assert f'"{stage}.' in generic
    assert print_module(parse_module(generic)) == text_at(stage)


@pytest.mark.parametrize("stage", STAGES)
def test_damaged_text_compiles_or_is_refused_cleanly(stage):
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            module = parse_module(mutate(text_at(stage), rng))
            PassManager().run(module, parse_pipeline("compile"))
            emit(module)
        except IpuError:
            refused += 1
    assert refused > ROUNDS / 3
