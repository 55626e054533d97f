"""RNN, GRU and LSTM. One product projects the inputs of all steps, and a loop does the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipu.frontends.onnx.loops import flipped, scan, stack
from ipu.frontends.onnx.node import Node, Value, operator
from ipu.frontends.onnx.pointwise import activation
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError

_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class Cell:
    """One direction of a layer. Each step takes its projected input and the states, and gives the next states."""

    g: Graph
    node: Node
    direction: int
    functions: Sequence[Callable[[Tensor], Tensor]]

    @property
    def size(self) -> int:
        return self.node.value(2).shape[2]

    def gate(self, x: Tensor, index: int) -> Tensor:
        return x[(*[slice(None)] * (x.rank - 1), slice(index * self.size, (index + 1) * self.size))]

    def activate(self, index: int, x: Tensor) -> Tensor:
        if (limit := self.node.attribute("clip")) is not None:
            x = self.g.minimum(self.g.maximum(x, -limit), limit)
        return self.functions[index](x)

    def recurrence(self, h: Tensor, gates: range) -> Tensor:
        """The hidden state's share of these gates, with its bias."""
        rows = slice(gates.start * self.size, gates.stop * self.size)
        y = self.g.gemm(h, self.node[2][self.direction, rows], transpose_rhs=True)
        return y + self.node[3][self.direction].reshape(2, -1)[1, rows] if self.node.has(3) else y

    def projected(self, x: Tensor) -> Tensor:
        y = self.g.gemm(x, self.node[1][self.direction], transpose_rhs=True)
        return y + self.node[3][self.direction].reshape(2, -1)[0] if self.node.has(3) else y

    def rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [self.activate(0, x + self.recurrence(h, range(1)))]

    def gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        linear_first = self.node.attribute("linear_before_reset", 0)
        share = self.recurrence(h, range(3 if linear_first else 2))
        update, reset = (self.activate(0, self.gate(x, index) + self.gate(share, index)) for index in (0, 1))
        recalled = reset * self.gate(share, 2) if linear_first else self.recurrence(reset * h, range(2, 3))
        new = self.activate(1, self.gate(x, 2) + recalled)
        return [new + update * (h - new)]

    def lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        total = x + self.recurrence(h, range(4))

        def opening(index: int, state: Tensor) -> Tensor:
            gate = self.gate(total, index)
            if self.node.has(7):
                gate = gate + self.gate(self.node[7][self.direction], index) * state
            return self.activate(0, gate)

        admit = opening(0, c)
        keep = 1 - admit if self.node.attribute("input_forget", 0) else opening(2, c)
        c = keep * c + admit * self.activate(1, self.gate(total, 3))
        return [opening(1, c) * self.functions[2](c), c]


def _functions(g: Graph, node: Node, directions: int) -> Iterator[list[Callable[[Tensor], Tensor]]]:
    """The activations of each direction. Those that have an alpha or a beta take the next of each list."""
    count = len(_DEFAULTS[node.op_type])
    names = [name.decode() for name in node.attribute("activations", ())] or _DEFAULTS[node.op_type] * directions
    supplies = [iter(node.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for direction in range(directions):
        yield [activation(g, name, *supplies) for name in names[direction * count : (direction + 1) * count]]


def _valid_steps(node: Node, steps: int) -> Value | None:
    """`[steps, batch, 1]`, true before the end of each sequence. None if all are whole."""
    if not node.has(4) or (not isinstance(lengths := node.value(4), Tensor) and (lengths == steps).all()):
        return None
    return lengths.reshape(-1, 1) > np.arange(steps).reshape(-1, 1, 1)


def _run(cell: Cell, x: Tensor, states: Sequence[Tensor], backward: bool) -> list[Value]:
    """The hidden state of every step, if that is wanted, and then the last states."""
    g, node, advance = cell.g, cell.node, getattr(cell, cell.node.op_type.lower())

    def step(olds: list[Any], rows: list[Any]) -> tuple[list[Tensor], list[Tensor]]:
        news = advance(rows[0], *olds)
        output = news[0]
        if len(rows) > 1:
            output = g.select(rows[1], output, 0.0)
            news = [g.select(rows[1], new, old) for new, old in zip(news, olds, strict=True)]
        return news, [output] if node.wanted[0] else []

    stacked = [value for value in (cell.projected(x), _valid_steps(node, x.shape[0])) if value is not None]
    results = scan(g, node, x.shape[0], step, states, [flipped(value) if backward else value for value in stacked])
    return [*(flipped(y) if backward else y for y in results[len(states) :]), *results[: len(states)]]


@operator(*_DEFAULTS)
def recurrent(g: Graph, node: Node) -> list[Tensor | None]:
    node.ignore("hidden_size")  # The weights' shape gives it.
    if (directions := _BACKWARD.get(node.attribute("direction", "forward"))) is None:
        raise IpuError(f"the direction must be one of {', '.join(_BACKWARD)}")
    batch_first = node.attribute("layout", 0)

    def swapped(x: Tensor) -> Tensor:
        return x.transpose(1, 0, 2) if batch_first else x

    x, runs = swapped(node[0]), []
    for direction, functions in enumerate(_functions(g, node, len(directions))):
        cell = Cell(g, node, direction, functions)
        states = [
            swapped(node[index])[direction] if node.has(index) else g.constant(0, x.dtype, (x.shape[1], cell.size))
            for index in ((5, 6) if node.op_type == "LSTM" else (5,))
        ]
        runs.append(_run(cell, x, states, directions[direction]))
    results = [node.tensor(stack(g, node, parts, -3)) for parts in zip(*runs, strict=True)]
    every = results.pop(0) if node.wanted[0] else None
    return [every.transpose(2, 0, 1, 3) if every is not None and batch_first else every, *map(swapped, results)]
