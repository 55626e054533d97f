"""Any kernel with an outline, together with a pointwise expression on the way to one input or from its result."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from ipu_device.kernels.expression import Apply, members, parse_expression, reads
from ipu_device.kernels.kernel import (
    GENERATED,
    Call,
    Cost,
    Extents,
    Kernel,
    Rules,
    Specialisation,
    as_params,
    require,
)
from ipu_device.kernels.pointwise import Pointwise, evaluate
from ipu_device.kernels.registry import declaration, kernels, register_kernel
from ipu_target import numbers

T = TypeVar("T")


class Parts(NamedTuple):
    """Operands are numbered results first. The expression's operands all have the block of the one where they meet."""

    inner: Specialisation
    expression: Apply
    meeting: int
    """The inner kernel's operand that the expression gives, or reads if it is the result."""
    own: tuple[int, ...]
    """For each operand of the inner kernel, the operand of the call that stands in its place."""
    inputs: tuple[int, ...]
    """For each input of the expression, its operand of the call. In an epilogue, 0 is the inner kernel's result."""

    def of_inner(self, values: Sequence[T]) -> tuple[T, ...]:
        return tuple(values[index] for index in self.own)


@lru_cache(maxsize=4096)
def parts_of(spec: Specialisation) -> Parts:
    """Raises ValueError if the params do not describe the operands."""
    expression, results, total = parse_expression(spec.param("expression")), len(spec.results), len(spec.operands)
    is_epilogue, count = bool(spec.param("after")), 1 + max(reads(expression), default=-1)
    first = results + int(spec.param("after") or spec.param("before"))
    require(count and results <= first < total, "has no such input")
    if is_epilogue:
        end = total - (count - 1 - (first - results))
        own, inputs = (0, *range(first, end)), (*range(results, first), 0, *range(end, total))
    else:
        own, inputs = (*range(first + 1), *range(first + count, total)), tuple(range(first, first + count))
    require(max(inputs) < total and len(inputs) == count and (results == 1 or not is_epilogue), "has other operands")
    require(isinstance(params := json.loads(spec.param("params")), dict), "needs the params of its inner kernel")
    blocks, variants = [spec.operands[i] for i in own], tuple(tuple(used[i] for i in own) for used in spec.variants)
    inner = Specialisation(
        spec.param("kernel"), (*blocks[:results],), (*blocks[results:],), as_params(params), variants
    )
    return Parts(inner, expression, 0 if is_epilogue else first, own, inputs)


def fused_params(consumer: Specialisation, operand: int, producer: Specialisation) -> dict[str, object] | None:
    """For `producer` as input number `operand` of `consumer`, if one is pointwise and only floats pass between them."""
    place, outer, inner = (
        ("before", producer, consumer) if producer.kernel == Pointwise.name else ("after", consumer, producer)
    )
    if outer.kernel != Pointwise.name or inner.kernel == Pointwise.name or declaration(inner).updates:
        return None
    blocks, types = _blocks(outer), {member.dtype for member in members(parse_expression(outer.param("expression")))}
    if len(blocks) > 1 or outer.results[0].dtype not in ("f16", "f32") or not types <= {"f16", "f32", "i1"}:
        return None
    return {**dict(outer.params), "kernel": inner.kernel, "params": json.dumps(dict(inner.params)), place: operand}


def _blocks(spec: Specialisation, operands: Sequence[int] = ()) -> set[object]:
    return {replace(spec.operands[index], interleaved=False) for index in operands or range(len(spec.operands))}


@register_kernel
class Fused(Kernel):
    """Runs `kernel` with its `params`, and `expression` either `before` its input of that number, or `after` it.

    After it, the number is that of the expression's input which the kernel gives. Either way, the inputs of what runs
    first take the place of what it gives.
    """

    name = "fused"
    law = GENERATED

    def needs(self, spec: Specialisation) -> Sequence[str]:
        try:
            inner = parts_of(spec).inner
        except ValueError:
            return ()
        own = declaration(inner).needs(inner) if inner.kernel in kernels() else [inner.kernel]
        return sorted({*own, *Pointwise().needs(spec)})

    def check(self, spec: Specialisation) -> None:
        parts = parts_of(spec)
        require(len(_blocks(spec, (parts.meeting, *parts.inputs))) == 1, "needs one block for all of its expression")
        block = spec.operands[parts.meeting]
        params = as_params({"expression": parts.expression})
        Pointwise().check(Specialisation(Pointwise.name, (block,), (block,) * len(parts.inputs), params))
        declaration(parts.inner).check(parts.inner)

    def rules(self, spec: Specialisation) -> Rules:
        parts = parts_of(spec)
        inner = declaration(parts.inner).rules(parts.inner)
        places = [{own, *(parts.inputs if index == parts.meeting else ())} for index, own in enumerate(parts.own)]
        rules = {place: rule for rule, each in zip(inner.operands, places, strict=True) for place in each}
        distinct = tuple((x, y) for a, b in inner.distinct for x in sorted(places[a]) for y in sorted(places[b]))
        in_place = tuple((parts.own[a], y) for a, b in inner.in_place for y in sorted(places[b]))
        return Rules(tuple(rules[index] for index in range(len(spec.operands))), distinct, in_place)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        parts = parts_of(spec)
        return [(parts.own[operand], axis) for operand, axis in declaration(parts.inner).origins(parts.inner)]

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        parts = parts_of(spec)
        return Cost(declaration(parts.inner).cost(parts.inner, parts.of_inner(used)).cycles)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        parts, count = parts_of(call.spec), len(call.spec.results)
        values = [*[np.zeros(0)] * count, *call.inputs]
        if parts.meeting:
            values[parts.meeting] = evaluate(parts.expression, [values[index] for index in parts.inputs])
        inner = Call(parts.inner, parts.of_inner(values)[count:], parts.of_inner(call.used), call.origins)
        results = declaration(parts.inner).compute(inner)
        if parts.meeting:
            return results
        block = call.spec.results[0]
        padded = np.zeros((len(call.origins), *block.padded(call.used[0])), np.float32)
        padded[tuple(map(slice, results[0].shape))] = results[0]
        values[0] = numbers.decode(numbers.encode(padded, block.dtype), block.dtype)
        return [evaluate(parts.expression, [values[index] for index in parts.inputs])]
