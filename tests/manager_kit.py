"""Small graphs, passes and analyses for the tests of the pass manager."""

import re
from dataclasses import dataclass

from ipu.graph import Graph
from ipu_dialects import graph
from ipu_passes.manager import Pass, PassManager, linear


def chain(length=3):
    g = Graph()
    x = g.input("x", (4, 8))
    for index in range(length):
        x = g.softmax(x, axis=1, label=f"s{index}")
    g.output("y", x)
    return g.module


def softmaxes(module):
    return [op for op in module.walk() if isinstance(op, graph.SoftmaxOp)]


def make_pass(body, name="test-pass", **declarations):
    """A pass that calls `body(module, context)`."""
    members = {"name": name, "contract": linear(analyses=1), "run": lambda self, *args: body(*args), **declarations}
    return dataclass(frozen=True)(type("TestPass", (Pass,), members))()


def run(module, *passes, **options):
    manager = PassManager(**options)
    manager.run(module, list(passes))
    return manager


def mutate(text, rng):
    """`text` with one number changed, or with up to three small pieces replaced."""
    if rng.random() < 0.3:
        number = rng.choice(list(re.finditer(r"\d+", text)))
        return text[: number.start()] + str(rng.choice([0, 1, 3, 7, -1, 1 << 31])) + text[number.end() :]
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice(["", text[other : other + 9], rng.choice('{}()<>[]",:=%#!^@\\-\0é'), "9" * 25])
        text = text[:start] + piece + text[start + rng.randrange(4) :]
    return text
