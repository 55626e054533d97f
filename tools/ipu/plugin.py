"""The public API for plug-ins. docs/plugins.md is the tutorial. The built-in lowerings use nothing else."""

from typing import TypeVar

from ipu.extension import registration
from ipu.extension.registration import register_pass
from ipu.frontends.onnx.node import operator as register_onnx
from ipu_device.kernels import Call, Cost, Kernel, KernelFault, OperandRule, Rules, Specialisation, register_kernel
from ipu_device.kernels.expression import parse_expression
from ipu_device.kernels.functions import register_function
from ipu_device.kernels.kernel import Extents, same_storage
from ipu_dialects import graph
from ipu_dialects.layout import PARTIAL, REPLICA, Layout
from ipu_passes.cost.calls import KernelCall
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import (
    Lowering,
    Plan,
    PlanError,
    Site,
    by,
    plan_counts,
    plan_word,
    register_lowering,
    rule,
)
from ipu_passes.lowerings.partials import Reduction, sum_partials
from ipu_passes.lowerings.pointwise import align, beside, elementwise, layout_candidates
from ipu_passes.lowerings.product import ProductGrid, multiply
from ipu_passes.lowerings.reduce import all_parts, as_rows, per_part, reduce_rows
from ipu_passes.lowerings.screening import Product, best_grids, result_splits
from ipu_passes.lowerings.softmax import WEIGHT_SCALE, exponentials, statistics_layout
from ipu_passes.lowerings.spreading import in_panels, in_rows, row_parts, useful_parts, whole_rows
from ipu_passes.lowerings.values import Tensor, Value, concatenate
from ipu_passes.manager import ALL, Pass, PassContext, analysis, linear
from ipu_target.block import left_order, right_order, row_major
from ipu_target.numbers import ceil_div, round_f16

__all__ = [
    "ALL",
    "PARTIAL",
    "REPLICA",
    "WEIGHT_SCALE",
    "Builder",
    "Call",
    "Cost",
    "Extents",
    "Kernel",
    "KernelCall",
    "KernelFault",
    "Layout",
    "Lowering",
    "OperandRule",
    "Pass",
    "PassContext",
    "Plan",
    "PlanError",
    "Product",
    "ProductGrid",
    "Reduction",
    "Rules",
    "Site",
    "Specialisation",
    "Tensor",
    "Value",
    "align",
    "all_parts",
    "analysis",
    "as_rows",
    "beside",
    "best_grids",
    "by",
    "ceil_div",
    "concatenate",
    "elementwise",
    "exponentials",
    "graph",
    "in_panels",
    "in_rows",
    "layout_candidates",
    "left_order",
    "linear",
    "multiply",
    "parse_expression",
    "per_part",
    "plan_counts",
    "plan_word",
    "reduce_rows",
    "register_function",
    "register_kernel",
    "register_lowering",
    "register_onnx",
    "register_op",
    "register_pass",
    "result_splits",
    "right_order",
    "round_f16",
    "row_major",
    "row_parts",
    "rule",
    "same_storage",
    "statistics_layout",
    "sum_partials",
    "useful_parts",
    "whole_rows",
]

OpClass = TypeVar("OpClass", bound=graph.GraphOp)


def register_op(cls: type[OpClass]) -> type[OpClass]:
    """A class decorator that gives a graph op its syntax and verifier, and makes the parser know it."""
    return registration.register_op(graph.graph_op(cls))
