"""Sums partial results, scattered over the tiles that made them."""

from dataclasses import replace
from typing import NamedTuple

from ipu_dialects.layout import PARTIAL, Layout
from ipu_dialects.moves import Take
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import PlanError, rule
from ipu_passes.lowerings.values import Tensor


class Reduction(NamedTuple):
    """How many remote partials an owner takes in a phase (0 for all), and whether in rotated order."""

    batch: int = 0
    rotated: bool = False

    @staticmethod
    def parse(text: str) -> "Reduction":
        """`streamed` is `rotated:1`: owners start at different senders, so that no sender bounds a phase."""
        kind, _, count = {"streamed": "rotated:1"}.get(text, text).partition(":")
        if text == "complete":
            return Reduction()
        if kind in ("batched", "rotated") and count.isdecimal() and len(count) < 8 and int(count):
            return Reduction(int(count), kind == "rotated")
        raise PlanError(f"reduction={text} must be complete, streamed, batched:N or rotated:N")


def sum_partials(b: Builder, partials: Tensor, rows: int, columns: int, reduction: Reduction) -> Tensor:
    """Cuts each block `rows` x `columns` ways among its makers, and has each add up all the terms of its piece."""
    source, terms = partials.layout, partials.layout.parts(PARTIAL)
    rule(rows * columns <= terms, f"a result of {rows}x{columns} needs more tiles than the {terms} that make partials")
    if terms == 1:
        return partials
    owners = replace(source.subdivided(PARTIAL, [(source.rank - 2, rows), (source.rank - 1, columns)]), memory="any")
    return sum_into(b, partials, owners, reduction)


def sum_into(b: Builder, partials: Tensor, owners: Layout, reduction: Reduction) -> Tensor:
    """Has each tile of `owners` add up all the terms of its shard."""
    source, terms = partials.layout, partials.layout.parts(PARTIAL)
    total = b.take_partials(partials, owners, Take(0))
    batch = reduction.batch or terms
    for first in range(1, terms, batch):
        stack = replace(owners, stack=min(batch, terms - first))
        others = b.take_partials(partials, stack, Take(first, reduction.rotated))
        expression = f"add_partials.{source.dtype}($0, $1)"
        (total,) = b.compute("pointwise", [total, others], [owners], {"expression": expression})
    return total
