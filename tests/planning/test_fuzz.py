"""Damaged pins, plans and mid IR are refused with a message, or compile."""

import os
import random
import re
from pathlib import Path

import pytest

import ipu
from ipu_dialects.parsing import parse_module
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", "60"))
LIT = Path(__file__).parents[2] / "test/lit/mid"
JUNK = [
    "0",
    "-1",
    "1",
    "3",
    "7",
    "99999999999999999999",
    "",
    "x",
    ",",
    ":",
    "=",
    '"',
    "[",
    "]",
    "<",
    "é",
    "²",
    "null",
    "f8",
    "nan",
]


def mutated(rng, text):
    tokens = re.findall(r"\d+|[a-z_]+|\s+|.", text)
    for _ in range(rng.randint(1, 2)):
        place = rng.choice([index for index, token in enumerate(tokens) if not token.isspace()])
        alike = [token for token in tokens if token.isdigit() == tokens[place].isdigit() and token.isalnum()]
        tokens[place] = rng.choice(rng.choice([JUNK, alike]))
    return "".join(tokens)


def refusals(attempt, texts):
    refused = 0
    for text in texts:
        try:
            attempt(text)
        except ipu.IpuError:
            refused += 1
        except Exception as error:
            raise AssertionError(text) from error
    return refused


def compile_attention(**options):
    return ipu.compile(
        "example:siglip-attention", dims={"tokens": 40, "heads": 2, "head_dim": 16}, tiles=8, effort=0, **options
    )


def test_pins_and_plans(tmp_path):
    rng, path = random.Random(0), tmp_path / "plan.json"
    compile_attention(save_plan=str(path))
    plan = path.read_text()
    pins = [
        "query:grid=2x2x2,result=2x1,reduction=batched:1,pieces=1,tiles=8",
        "attention:method=flash,block=32,qk=1x2x2x1x1,softmax=1x2x2",
    ]
    assert refusals(lambda pin: compile_attention(pin=[pin]), [mutated(rng, rng.choice(pins)) for _ in range(ROUNDS)])
    assert refusals(
        lambda text: (path.write_text(text), compile_attention(plan=str(path))),
        [mutated(rng, plan) for _ in range(ROUNDS)],
    )


@pytest.mark.parametrize("name", ["analyses", "spread", "cleanup"])
def test_mid_ir(name):
    rng, text = random.Random(1), re.sub(r"//.*\n", "", (LIT / f"{name}.mlir").read_text())
    texts = [mutated(rng, text) for _ in range(2 * ROUNDS)]
    assert refusals(lambda text: PassManager().run(parse_module(text), parse_pipeline("compile{tiles=8}")), texts)
