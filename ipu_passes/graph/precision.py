"""Gives every float op the precision that was asked for, except where the graph shows that f16 would go wrong.

`ranges` finds the values that may lie outside f16, and `demands` those whose uses need more digits. Their ops stay in
f32. So does arithmetic on an infinity, of which a tile's f16 instructions make NaN.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph import FLOATS, GraphOp, dtype_of, shape_of
from ipu_dialects.settings import stored_settings
from ipu_passes.graph.demands import DROWNING, exact_values, mask_inputs
from ipu_passes.graph.pins import apply_precision_pins, pinned_precision
from ipu_passes.graph.ranges import UNBOUNDED, Range, is_product, needs_f32, of_array, of_magnitude, of_result
from ipu_passes.graph.rules import Emitter, Statics, made_by, takes_infinity
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.errors import IpuError
from ipu_target.numbers import F16_MAX

ABSORBING = -1e9
"""Adding this in f32 leaves nothing of an ordinary attention score."""
F32 = np.finfo(np.float32)
SCANNING = linear(0, workspace=0, retained=0, copies=3, keeps=0, name="scan-weight")


def precision_of(module: ModuleOp) -> str:
    """The lowest precision that a graph computes in, or is to."""
    ops = list(graph.graph_ops(module))
    used = {stored_settings(module).get("precision"), *map(pinned_precision, ops)}
    used |= {"f8" for op in ops if isinstance(op, graph.ProductOp) and op.scales}
    if "precision" not in stored_settings(module):
        used |= {dtype_of(result) for op in ops for result in op.results}
    return next((precision for precision in ("f8", "f16") if precision in used), "f32")


def _retyped(value: SSAValue, dtype: str) -> SSAValue:
    if dtype_of(value) == dtype:
        return value
    return Rewriter.replace_value_with_new_type(value, graph.tensor_type(shape_of(value), dtype))


@dataclass
class _Retyper:
    """`dtype` is None if types stay as written. Weights and constants keep theirs, and are cast where used."""

    dtype: str | None
    written: dict[Operation, list[str]]
    statics: Statics
    exact: set[SSAValue]
    ranges: dict[SSAValue, Range]

    def range_of(self, value: SSAValue) -> Range:
        return self.ranges.get(value, Range.PLAIN)

    def cast_operand(self, op: Operation, index: int, dtype: str) -> None:
        if dtype_of(value := op.operands[index]) in FLOATS and dtype_of(value) != dtype:
            op.operands[index] = Emitter(op)(graph.CastOp(value, dtype))

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            if isinstance(op, graph.RepeatOp):
                self.loop(op)
            elif isinstance(op, graph.KernelCallOp) or (isinstance(op, graph.OutputOp) and self.dtype is None):
                self.restore(op)
            elif isinstance(op, graph.StateAccess):
                self.state(op)
            elif isinstance(op, graph.TopKOp):
                self.restore(op)
            elif isinstance(op, GraphOp) and op.results:
                self.op(op)
            elif not isinstance(op, GraphOp):
                self.restore(op)  # A cast into mid, or an op of a plug-in's dialect, expects what it was given.

    def restore(self, op: Operation) -> None:
        for index, dtype in enumerate(self.written[op]):
            if dtype in FLOATS:
                self.cast_operand(op, index, dtype)

    def state(self, op: graph.StateAccess) -> None:
        """Every use of a state must agree on its type, so it takes the module's whatever it holds."""
        dtype = self.written[op][0] if op.operands else op.dtype
        if dtype in FLOATS and op.operands:
            self.cast_operand(op, 0, self.dtype or dtype)
        elif dtype in FLOATS:
            _retyped(op.result, self.dtype or dtype)

    def loop(self, op: graph.RepeatOp) -> None:
        body = op.body.block
        for index, value in enumerate(op.operands):
            if dtype_of(value) not in FLOATS:
                continue
            known = self.range_of(value) & (UNBOUNDED if index < len(op.results) else ~Range.PLAIN)
            stays = self.written[op][index] == "f32" and (Range.WIDE in known or body.args[index] in self.exact)
            dtype = "f32" if stays else self.dtype or self.written[op][index]
            self.cast_operand(op, index, dtype)
            self.ranges[_retyped(body.args[index], dtype)] = known
        self.block(body)
        for index, value in enumerate(op.carried):
            assert body.last_op is not None
            known = self.range_of(body.last_op.operands[index]) & UNBOUNDED
            self.cast_operand(body.last_op, index, dtype_of(value))
            self.ranges[_retyped(op.results[index], dtype_of(value))] = known

    def dtype_for(self, op: GraphOp, operands: Sequence[Range]) -> str | None:
        if (pin := pinned_precision(op)) == "f8" and not isinstance(op, graph.ProductOp):
            raise error_at(op, "only a GEMM or an attention can be pinned to f8")
        if pin:
            return "f16" if pin == "f8" else pin
        spoilt = (known & UNBOUNDED and not takes_infinity(op, index) for index, known in enumerate(operands))
        if any(spoilt) and not is_product(op):
            return "f32"
        if self.dtype == "f32" and isinstance(op, graph.CastOp) and (*self.written[op], op.dtype) == ("f32", "f16"):
            return "f16"  # The model asks for this rounding.
        if self.dtype != "f16" or "f16" in self.written[op] or op.dtype == "f16":
            return self.dtype
        return "f32" if op.result in self.exact or needs_f32(op, operands) else "f16"

    def op(self, op: GraphOp) -> None:
        if not any(dtype_of(value) in FLOATS for value in (*op.operands, *op.results)):
            return
        operands = [self.range_of(value) for value in op.operands]
        dtype = self.dtype_for(op, operands)
        known = of_result(op, operands) if op.operands else self.range_of(op.result)
        if dtype is None:
            self.restore(op)
        elif op.result not in self.statics or [*map(dtype_of, op.operands)] != self.written[op]:
            if isinstance(op, graph.AttentionOp) and dtype == "f16" and op.mask and Range.HUGE in operands[3]:
                self.level(op)
            self.compute_in(op, dtype)
        for result in op.results:
            if dtype_of(result) in FLOATS:
                self.ranges[result] = known if dtype_of(result) == "f32" else known & UNBOUNDED

    def compute_in(self, op: GraphOp, dtype: str) -> None:
        if isinstance(op, graph.CastOp | graph.InputOp):
            _retyped(op.result, dtype if op.dtype in FLOATS else op.dtype)
            return
        for index in range(len(op.operands)):
            self.cast_operand(op, index, dtype)
        try:
            types = op.infer_types()
        except VerifyException:  # A plug-in's op need not take every type.
            return self.restore(op)
        for result, type in zip(op.results, types, strict=True):
            if result.type != type:
                Rewriter.replace_value_with_new_type(result, type)

    def level(self, op: graph.AttentionOp) -> None:
        """Keeps what an f32 mask does to a row whose keys are all masked, which saturating it would change.

        Only differences within a row matter, so its largest entry is taken off. If that entry was large enough to
        swallow the scores, the query is zeroed, and the row averages its least masked values.
        """
        emit, mask = Emitter(op), op.operands[3]
        constant = made_by(mask, graph.ConstantOp)
        if constant and (np.abs(np.atleast_1d(constant.array).max(-1)) < -DROWNING).all():
            return
        rank = len(shape_of(mask))
        peak = emit(graph.ReduceOp(mask, kind="max", axes=[rank - 1], keepdims=True)) if rank else mask
        peak = emit(graph.MaxOp(peak, emit(graph.ConstantOp(F32.min, "f32"))))
        visible = emit(graph.CompareOp(peak, emit(graph.ConstantOp(ABSORBING, "f32")), predicate="gt"))
        self.cast_operand(op, 0, "f16")
        op.operands[0] = emit(graph.MulOp(op.query, emit(graph.CastOp(visible, "f16"))))
        op.operands[3] = emit(graph.SubOp(mask, peak))


def _static_range(op: graph.ConstantOp | graph.ParameterOp, context: PassContext) -> Range:
    if isinstance(op, graph.ConstantOp):
        sizes = np.abs(op.elements)
        if op.dtype == "f32" and 0 < sizes.max() < F32.tiny:
            context.warn(op, f"the constant {sizes.max():g} is below the normal range of f32, and a tile reads it as 0")
        return of_array(op.elements)
    if op.seed is not None:
        return of_magnitude((abs(op.mean) + 4 * op.std) * abs(op.factor))
    context.admit(SCANNING, bytes=4 * graph.size_of(op.result))
    with contextlib.suppress(IpuError):  # Weights are not needed until the package is written.
        array = context.weights.load(op.tensor_name, op.shape)
        array = array if op.factor == 1 else array * np.float32(op.factor)
        known = Range.PLAIN if (op.dtype, array.dtype) == ("f16", np.float16) else of_array(array)
        if op.dtype == "f16" and Range.HUGE in known and array.max() > F16_MAX:
            context.warn(op, f"weight '{op.tensor_name}' reaches {array.max():g}, and is clipped to f16's {F16_MAX:g}")
        return known
    return Range.PLAIN


def _written_dtype(value: SSAValue) -> str:
    """Empty for a value of another dialect's type."""
    return str(value.type.element_type) if isinstance(value.type, TensorType) else ""


def retype(module: ModuleOp, context: PassContext) -> None:
    precision = stored_settings(module).get("precision")
    ops = [op for op in context.walk(module) if isinstance(op, GraphOp)]
    apply_precision_pins(ops, context.settings)
    for op in ops:
        if isinstance(op, graph.ProductOp) and (pinned_precision(op) or precision) in FLOATS:
            op.scales = {}
    dtype, statics = "f16" if precision == "f8" else precision, Statics()
    kinds = graph.ConstantOp if dtype == "f32" else graph.ConstantOp | graph.ParameterOp
    ranges: dict[SSAValue, Range] = {
        op.result: _static_range(op, context) for op in ops if isinstance(op, kinds) and op.dtype in FLOATS
    }
    written = {op: [_written_dtype(value) for value in op.operands] for op in module.walk()}
    ranges |= {value: Range.INFINITE for value in mask_inputs(ops, statics) if dtype_of(value) == "f16"}
    exact = exact_values(ops, statics) if dtype == "f16" else set[SSAValue]()
    _Retyper(dtype, written, statics, exact, ranges).block(graph.main_block(module))


@dataclass(frozen=True)
class PrecisionPass(Pass):
    """Retypes a graph to the module's precision and to each op's pinned one. With neither, types stay as written."""

    name = "graph-precision"
    stage = "graph"
    contract = linear(1, workspace=3072, retained=3072, copies=3)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        retype(module, context)
