"""Gives every float op the precision that was asked for, except where f16 would lose the range.

An f32 value is *wide* if it may lie outside f16: a huge or tiny constant, a square, an exponential, a sum, an
integer made float, and what is computed from those. Ops on wide values stay in f32, until one bounds its result or
a matrix product takes it through a saturating cast.
"""

from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph import FLOATS, GraphOp, dtype_of, shape_of
from ipu_dialects.settings import stored_settings
from ipu_passes.graph.pins import apply_precision_pins, pinned_precision
from ipu_passes.graph.rules import Emitter, Statics
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.numbers import F16_MAX

F16_TINY = 2.0**-14
ABSORBING = 1e9
"""Adding a number of this size in f32 leaves nothing of an attention score."""

_BOUNDED = (graph.TanhOp, graph.SigmoidOp, graph.ErfOp, graph.SinOp, graph.CosOp, graph.SoftmaxOp, graph.NormOp)


def precision_of(module: ModuleOp) -> str:
    """The lowest precision that a graph computes in, or is to."""
    ops = list(graph.graph_ops(module))
    used = {stored_settings(module).get("precision"), *map(pinned_precision, ops)}
    used |= {"f8" for op in ops if isinstance(op, graph.ProductOp) and op.scales}
    if "precision" not in stored_settings(module):
        used |= {dtype_of(result) for op in ops for result in op.results}
    return next((precision for precision in ("f8", "f16") if precision in used), "f32")


def _largest(constant: graph.ConstantOp) -> float:
    magnitudes = np.abs(constant.elements)
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))


def _leaves_range(op: GraphOp) -> bool:
    match op:
        case graph.ConstantOp():
            return (largest := _largest(op)) > F16_MAX or 0 < largest < F16_TINY
        case graph.MulOp():
            return op.operands[0] is op.operands[1]
        case graph.ReduceOp():
            return op.kind == "sum"
        case graph.CastOp():
            return dtype_of(op.operands[0]) == "i32"
    return isinstance(op, graph.PowOp | graph.ExpOp | graph.CumSumOp)


def _retyped(value: SSAValue, dtype: str) -> SSAValue:
    if dtype_of(value) == dtype:
        return value
    return Rewriter.replace_value_with_new_type(value, graph.tensor_type(shape_of(value), dtype))


@dataclass
class _Retyper:
    """`dtype` is None if types stay as written. Weights and constants keep theirs, and are cast where used."""

    dtype: str | None
    written: dict[GraphOp, list[str]]
    statics: Statics = field(default_factory=Statics)
    wide: set[SSAValue] = field(default_factory=set[SSAValue])
    absorbing: set[SSAValue] = field(default_factory=set[SSAValue])

    def cast_operand(self, op: Operation, index: int, dtype: str) -> None:
        if dtype_of(value := op.operands[index]) in FLOATS and dtype_of(value) != dtype:
            op.operands[index] = Emitter(op)(graph.CastOp(value, dtype))

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            if isinstance(op, graph.RepeatOp):
                self.loop(op)
            elif isinstance(op, graph.KernelCallOp) or (isinstance(op, graph.OutputOp) and self.dtype is None):
                self.restore(op)
            elif isinstance(op, GraphOp) and op.results:
                self.op(op)

    def restore(self, op: GraphOp) -> None:
        for index, dtype in enumerate(self.written[op]):
            self.cast_operand(op, index, dtype)

    def loop(self, op: graph.RepeatOp) -> None:
        body = op.body.block
        for index, value in enumerate(op.operands):
            if dtype_of(value) not in FLOATS:
                continue
            stays_wide = value in self.wide and index >= len(op.results)
            dtype = "f32" if stays_wide else self.dtype or self.written[op][index]
            self.cast_operand(op, index, dtype)
            argument = _retyped(body.args[index], dtype)
            self.wide |= {argument} if stays_wide else set()
            self.absorbing |= {argument} if value in self.absorbing else set()
        self.block(body)
        for index, value in enumerate(op.carried):
            assert body.last_op is not None
            self.cast_operand(body.last_op, index, dtype_of(value))
            _retyped(op.results[index], dtype_of(value))

    def needs_range(self, op: GraphOp) -> bool:
        if self.dtype != "f16" or "f16" in self.written[op] or (op.results and op.dtype == "f16"):
            return False
        if isinstance(op, graph.ProductOp) and not (isinstance(op, graph.GemmOp) and op.inner == 1):
            return False  # An outer product is a multiplication: rotary angles are made by one.
        return _leaves_range(op) or any(value in self.wide for value in op.operands)

    def op(self, op: GraphOp) -> None:
        if not any(dtype_of(value) in FLOATS for value in (*op.operands, *op.results)):
            return
        pin, wide = pinned_precision(op), self.needs_range(op)
        if pin == "f8" and not isinstance(op, graph.ProductOp):
            raise error_at(op, "only a GEMM or an attention can be pinned to f8")
        dtype = {"f8": "f16", None: "f32" if wide else self.dtype}.get(pin, pin)
        absorbing = any(value in self.absorbing for value in op.operands)
        if dtype is None:
            return self.restore(op)
        if isinstance(op, graph.ConstantOp):
            absorbing = _largest(op) >= ABSORBING
        elif op.result not in self.statics or [*map(dtype_of, op.operands)] != self.written[op]:
            self.compute_in(op, dtype)
        if wide and dtype == "f32" and op.dtype in FLOATS and not isinstance(op, _BOUNDED):
            self.wide.add(op.result)
            self.absorbing |= {op.result} if absorbing else set()

    def compute_in(self, op: GraphOp, dtype: str) -> None:
        if isinstance(op, graph.CastOp | graph.InputOp):
            _retyped(op.result, dtype if op.dtype in FLOATS else op.dtype)
            return
        levelled = isinstance(op, graph.AttentionOp) and dtype == "f16" and op.mask in self.absorbing
        for index in range(len(op.operands)):
            self.cast_operand(op, index, dtype)
        if levelled:
            _level_hidden_rows(op)
        try:
            types = op.infer_types()
        except VerifyException:  # A plug-in's op need not take every type.
            return self.restore(op)
        for result, type in zip(op.results, types, strict=True):
            if result.type != type:
                Rewriter.replace_value_with_new_type(result, type)


def _level_hidden_rows(op: GraphOp) -> None:
    """Zeroes the queries whose keys are all masked.

    In f32 a mask of -3.4e38 swallows the scores of such a row, and it averages all values. Saturated, it would not.
    """
    emit, query, mask = Emitter(op), op.operands[0], op.operands[3]
    if rank := len(shape_of(mask)):
        mask = emit(graph.ReduceOp(mask, kind="max", axes=[rank - 1], keepdims=True))
    visible = emit(graph.CompareOp(mask, emit(graph.ConstantOp(-F16_MAX, "f16")), predicate="gt"))
    op.operands[0] = emit(graph.MulOp(query, emit(graph.CastOp(visible, "f16"))))


@dataclass(frozen=True)
class PrecisionPass(Pass):
    """Retypes a graph to the module's precision and to each op's pinned one. With neither, types stay as written."""

    name = "graph-precision"
    stage = "graph"
    contract = linear(1, workspace=3072, retained=3072, copies=3)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        precision = stored_settings(module).get("precision")
        ops = [op for op in context.walk(module) if isinstance(op, GraphOp)]
        apply_precision_pins(ops, context.settings)
        for op in ops:
            if isinstance(op, graph.ProductOp) and (pinned_precision(op) or precision) in FLOATS:
                op.scales = {}
        written = {op: [dtype_of(value) for value in op.operands] for op in ops}
        _Retyper("f16" if precision == "f8" else precision, written).block(graph.main_block(module))
