"""Small graphs, passes and analyses for the tests of the pass manager."""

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
    manager.run(module, passes)
    return manager
