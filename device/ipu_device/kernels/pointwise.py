"""The kernel that evaluates an expression at every element."""

from collections.abc import Mapping, Sequence

import numpy as np

from ipu_device.kernels import released
from ipu_device.kernels.expression import (
    MAX_DEPTH,
    Apply,
    Expression,
    Input,
    depth,
    members,
    parse_expression,
    reads,
    substitute,
)
from ipu_device.kernels.functions import FUNCTIONS, gelu_tanh_f16
from ipu_device.kernels.kernel import (
    GENERATED,
    Call,
    Cost,
    Extents,
    Kernel,
    OperandRule,
    Rules,
    Specialisation,
    require,
    same_storage,
)
from ipu_device.kernels.pointwise_laws import pointwise_cost
from ipu_device.kernels.registry import register_kernel
from ipu_target.block import Block
from ipu_target.numbers import ceil_div, is_float, itemsize, round_f16, round_up, saturate_f16

_IN_F16 = {"gelu_tanh": gelu_tanh_f16}
"""Functions that round inside, too."""


def expression_of(spec: Specialisation) -> Apply:
    return parse_expression(spec.param("expression"))


def evaluate(expression: Expression, inputs: Sequence[np.ndarray], in_f16: Mapping = _IN_F16) -> np.ndarray:
    """The value as f32 or i32. Every call's result is rounded to its type, so fusing changes no bit."""
    if isinstance(expression, Input):
        return inputs[expression.index]
    if not isinstance(expression, Apply):
        return np.asarray(expression, np.float32 if isinstance(expression, float) else np.int32)
    name, dtype = expression.function, expression.dtype
    compute = in_f16[name] if dtype == "f16" and name in in_f16 else FUNCTIONS[name].compute
    values = np.asarray(compute(*(evaluate(argument, inputs, in_f16) for argument in expression.arguments)))
    if dtype == "f16":
        return round_f16(np.array(saturate_f16(values) if name == "cast" else values, np.float32))
    return (values != 0 if dtype == "i1" else values).astype(np.float32 if is_float(dtype) else np.int32, copy=False)


def stacked_inputs(expression: Apply) -> set[int]:
    """The inputs that have a leading axis over partial sums."""
    stacks = (member.arguments[-1] for member in members(expression) if member.function == "add_partials")
    return {stack.index for stack in stacks if isinstance(stack, Input)}


def _fitted(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Operands may be padded to different grains; what one lacks reads as zero."""
    values = values[(..., *map(slice, shape))] if shape else values
    sizes = values.shape[values.ndim - len(shape) :]
    lacking = [(0, n - size if size > 1 else 0) for size, n in zip(sizes, shape, strict=True)]
    if not any(high for _, high in lacking):
        return values
    return np.pad(values, [(0, 0)] * (values.ndim - len(shape)) + lacking)


def _lacking(block: Block, out: Block) -> int:
    """The bytes past an input that are read where the result is padded further. They fall in the result's padding."""
    extents = block.extents[block.rank - out.rank :]
    steps = [max(block.digits(axis + block.rank - out.rank)) for axis in range(out.rank)]
    spans = zip(steps, extents, out.extents, strict=True)
    extra = sum(ceil_div(far - near, unit) * stride for (unit, _, stride), near, far in spans if 1 < near < far)
    return round_up(extra * itemsize(block.dtype), 8)


@register_kernel
class Pointwise(Kernel):
    """Evaluates `expression` on inputs that share an order, or are broadcast. A cast to f8 zeroes its padding."""

    name = "pointwise"
    kind = "elementwise"
    law = GENERATED

    def needs(self, spec: Specialisation) -> Sequence[str]:
        try:
            return sorted({member.function for member in members(expression_of(spec))})
        except ValueError:
            return ()

    def check(self, spec: Specialisation) -> None:
        expression = expression_of(spec)
        require(len(spec.results) == 1 and spec.results[0].dtype == expression.dtype, f"gives one {expression.dtype}")
        types = {each.dtype for each in (*spec.operands, *members(expression))}
        require("u8" not in types, "cannot work on u8, which only the kernel 'widen' reads")
        require(set(reads(expression)) == set(range(len(spec.inputs))), "must read each of its inputs, and no other")
        for member in members(expression):
            require(member.function in FUNCTIONS, f"calls the unknown function '{member.function}'")
            arity = FUNCTIONS[member.function].arity
            require(len(member.arguments) == arity, f"must give '{member.function}' {arity} arguments")
        out, stacked = spec.results[0], stacked_inputs(expression)
        for index, block in enumerate(spec.inputs):
            require(block.rank == out.rank + (index in stacked), f"cannot broadcast input {index}")
            if out.dtype != "f8" and block.extents == out.extents:
                require(block.sequence == out.sequence, f"needs input {index} in the order of its result")

    def rules(self, spec: Specialisation) -> Rules:
        expression, out = expression_of(spec), spec.results[0]
        # These loops keep up with their arithmetic only on 16-byte loads, which work in interleaved memory alone.
        wide = {0} if str(expression) == "cast.f8($0)" else stacked_inputs(expression)
        inputs = [
            OperandRule(16, _lacking(block, out), True)
            if index in wide and block.dtype == "f16"
            else OperandRule(over_read=_lacking(block, out))
            for index, block in enumerate(spec.inputs)
        ]
        return Rules((OperandRule(), *inputs), in_place=same_storage(spec))

    def model_rules(self, spec: Specialisation) -> Rules:
        return Rules(super().rules(spec).operands, in_place=same_storage(spec))

    def absorb(self, spec: Specialisation, operand: int, producer: Specialisation) -> Mapping[str, object] | None:
        outer = expression_of(spec)
        if producer.kernel != self.name or reads(outer).count(operand) != 1 or operand in stacked_inputs(outer):
            return None
        if producer.results[0].extents != spec.results[0].extents or producer.results[0].dtype == "f8":
            return None
        inner = substitute(expression_of(producer), lambda index: Input(operand + index))
        shift = len(producer.inputs) - 1
        fused = substitute(outer, lambda i: inner if i == operand else Input(i + shift * (i > operand)))
        return {"expression": fused} if depth(fused) <= MAX_DEPTH else None

    def share_inputs(self, spec: Specialisation, sources: Sequence[int]) -> Mapping[str, object] | None:
        return {"expression": str(substitute(expression_of(spec), lambda index: Input(sources[index])))}

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return pointwise_cost(spec, expression_of(spec), used)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        out = call.spec.results[0]
        shape = call.used[0] if out.dtype == "f8" else out.padded(call.used[0])
        in_f16 = _IN_F16 | released.roundings(call.spec)
        values = evaluate(expression_of(call.spec), [_fitted(values, shape) for values in call.inputs], in_f16)
        if out.dtype == "f8":
            values = values.astype(np.float16)
        return [np.broadcast_to(values, (len(call.origins), *shape))]
