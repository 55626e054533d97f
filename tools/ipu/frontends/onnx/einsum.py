"""Einsum, as a chain of matrix products."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ipu.frontends.onnx.integers import product
from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError

Label = str | int
"""A letter, or for an axis under an ellipsis its negative place from the end."""


class Term(NamedTuple):
    tensor: Tensor
    labels: Sequence[Label]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        return self.tensor.graph.transpose(self.tensor, map(self.labels.index, labels))


def _labels(text: str, hidden: int) -> list[Label]:
    """`hidden` is how many axes an ellipsis stands for."""
    before, dots, after = text.partition("...")
    return [*before, *range(-hidden if dots else 0, 0), *after]


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[Term], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(tensors) or not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", t) for t in (*texts, right)):
        raise IpuError(f"'{equation}' is not an equation of {len(tensors)} operand(s)")
    terms = [Term(x, _labels(text, x.rank - len(text) + 3)) for x, text in zip(tensors, texts, strict=True)]
    if any(len(labels) != x.rank for x, labels in terms):
        raise IpuError(f"'{equation}' does not fit the ranks {[x.rank for x in tensors]}")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    return terms, _labels(right, sum(isinstance(label, int) for label in counts))


def _diagonal(term: Term) -> Term:
    """With each label once."""
    x, labels = term
    for label in [label for label, count in Counter(labels).items() if count > 1]:
        same, others = ([i for i, own in enumerate(labels) if (own == label) == wanted] for wanted in (True, False))
        size = x.shape[same[0]]
        flat = x.transpose(*others, *same).reshape([*(x.shape[axis] for axis in others), size ** len(same)])
        x = flat[(*[slice(None)] * len(others), slice(None, None, sum(size**n for n in range(len(same)))))]
        labels = [*(labels[axis] for axis in others), label]
    return Term(x, labels)


def _unbroadcast(term: Term, sizes: Mapping[Label, int]) -> Term:
    """Without the axes of size 1 that stand for longer ones."""
    shape = term.tensor.shape
    labels = [label for label, size in zip(term.labels, shape, strict=True) if size > 1 or sizes[label] == 1]
    return Term(term.tensor.reshape([sizes[label] for label in labels]), labels)


def _summed(g: Graph, term: Term, kept: Collection[Label]) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    return Term(g.reduce("sum", term.tensor, axes), [label for label in term.labels if label in kept]) if axes else term


def _contract(g: Graph, a: Term, b: Term, kept: Collection[Label], sizes: Mapping[Label, int]) -> Term:
    a, b = _summed(g, a, {*kept, *b.labels}), _summed(g, b, {*kept, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [label for label in shared if label in kept], [label for label in shared if label not in kept]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))

    def matrices(term: Term, first: Sequence[Label], second: Sequence[Label]) -> Tensor:
        groups = [*([label] for label in batch), first, second]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return term.arranged([*batch, *first, *second]).reshape(shape)

    left, right, labels = matrices(a, rows, inner), matrices(b, inner, columns), [*batch, *rows, *columns]
    y = product(g, left, right) if inner else left * right
    return Term(y.reshape([sizes[label] for label in labels]), labels)


@operator("Einsum")
def einsum(g: Graph, node: Node) -> Tensor:
    """The pair with the smallest result is multiplied first."""
    terms, output = _parse(node.attribute("equation"), node.tensors())
    sizes: dict[Label, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    terms = [_unbroadcast(_diagonal(term), sizes) for term in terms]

    def kept(pair: tuple[int, int]) -> set[Label]:
        needed = {label for index, term in enumerate(terms) if index not in pair for label in term.labels}
        return needed.union(output) & {label for index in pair for label in terms[index].labels}

    while len(terms) > 1:
        pair = min(combinations(range(len(terms)), 2), key=lambda pair: math.prod(map(sizes.__getitem__, kept(pair))))
        terms[pair[0]] = _contract(g, terms[pair[0]], terms[pair[1]], kept(pair), sizes)
        del terms[pair[1]]
    return _summed(g, terms[0], output).arranged(output)
