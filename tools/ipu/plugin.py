"""The public API for plug-ins. docs/plugins.md is the tutorial, and docs/reference/plugin.md lists every name.

The built-in lowerings import nothing else.
"""

import pkgutil
from typing import TYPE_CHECKING, Any, TypeVar

from ipu.extension import registration
from ipu.extension.registration import register_decomposition, register_dialect, register_pass, register_pattern
from ipu.frontends.onnx.node import operator as register_onnx
from ipu_device.kernels import (
    Body,
    Call,
    Cost,
    Kernel,
    KernelFault,
    OperandRule,
    Rules,
    Specialisation,
    Unit,
    register_kernel,
)
from ipu_device.kernels.expression import parse_expression
from ipu_device.kernels.functions import register_function
from ipu_device.kernels.kernel import Extents, as_params, same_storage
from ipu_dialects import graph, low, mid, target
from ipu_dialects.base import Op, error_at
from ipu_dialects.layout import PARTIAL, REPLICA, Layout
from ipu_dialects.table import Table, TableAttr
from ipu_passes.cost import convolutions, decoding
from ipu_passes.cost.calls import KernelCall
from ipu_passes.lowerings import conv_grids, halos, hubs, sizes
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import align, beside, elementwise, function_applied, layout_candidates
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
from ipu_passes.lowerings.product import ProductGrid, multiply
from ipu_passes.lowerings.project import tied_projection
from ipu_passes.lowerings.reduce import all_parts, as_rows, per_part, reduce_rows
from ipu_passes.lowerings.screening import Product, best_grids, result_splits
from ipu_passes.lowerings.softmax import WEIGHT_SCALE, exponentials, statistics_layout
from ipu_passes.lowerings.spreading import in_panels, in_rows, row_grain, row_parts, useful_parts, whole_rows
from ipu_passes.lowerings.values import Tensor, Value, concatenate
from ipu_passes.manager import (
    ALL,
    Bounds,
    Contract,
    Conversion,
    Pass,
    PassContext,
    analysis,
    converted,
    linear,
    replace_converted,
)
from ipu_passes.mid.bufferize import replace_step
from ipu_passes.planning.borders import distributed
from ipu_target.block import PANEL_COLUMNS, Shape, left_order, panel_depth, right_order, row_major
from ipu_target.numbers import ceil_div, choose_scale, is_float, itemsize, round_f16, round_up
from ipu_target.view import View

if TYPE_CHECKING:
    from ipu_dialects import tile
    from ipu_passes.codegen.outlines.builder import Place
    from ipu_passes.codegen.outlines.digits import Position
    from ipu_passes.codegen.outlines.rows import Row
    from ipu_passes.codegen.outlines.vectors import Vector
    from ipu_passes.codegen.outlines.walks import Outliner

__all__ = [
    "ALL",
    "PANEL_COLUMNS",
    "PARTIAL",
    "REPLICA",
    "WEIGHT_SCALE",
    "Body",
    "Bounds",
    "Builder",
    "Call",
    "Contract",
    "Conversion",
    "Cost",
    "Extents",
    "Kernel",
    "KernelCall",
    "KernelFault",
    "Layout",
    "Lowering",
    "Op",
    "OperandRule",
    "Outliner",
    "Pass",
    "PassContext",
    "Place",
    "Plan",
    "PlanError",
    "Position",
    "Product",
    "ProductGrid",
    "Reduction",
    "Row",
    "Rules",
    "Shape",
    "Site",
    "Specialisation",
    "Table",
    "TableAttr",
    "Tensor",
    "Unit",
    "Value",
    "Vector",
    "View",
    "align",
    "all_parts",
    "analysis",
    "as_params",
    "as_rows",
    "beside",
    "best_grids",
    "by",
    "ceil_div",
    "choose_scale",
    "concatenate",
    "conv_grids",
    "converted",
    "convolutions",
    "decoding",
    "distributed",
    "elementwise",
    "error_at",
    "exponentials",
    "function_applied",
    "graph",
    "halos",
    "hubs",
    "in_panels",
    "in_rows",
    "is_float",
    "itemsize",
    "layout_candidates",
    "left_order",
    "linear",
    "low",
    "mid",
    "multiply",
    "panel_depth",
    "parse_expression",
    "per_part",
    "plan_counts",
    "plan_word",
    "reduce_rows",
    "register_decomposition",
    "register_dialect",
    "register_function",
    "register_kernel",
    "register_lowering",
    "register_onnx",
    "register_op",
    "register_pass",
    "register_pattern",
    "replace_converted",
    "replace_step",
    "result_splits",
    "right_order",
    "round_f16",
    "round_up",
    "row_grain",
    "row_major",
    "row_parts",
    "rule",
    "same_storage",
    "sizes",
    "statistics_layout",
    "sum_partials",
    "target",
    "tied_projection",
    "tile",
    "useful_parts",
    "whole_rows",
]

_LOADED_ON_USE = {
    "tile": "ipu_dialects.tile",
    "Outliner": "ipu_passes.codegen.outlines.walks:Outliner",
    "Place": "ipu_passes.codegen.outlines.builder:Place",
    "Position": "ipu_passes.codegen.outlines.digits:Position",
    "Row": "ipu_passes.codegen.outlines.rows:Row",
    "Vector": "ipu_passes.codegen.outlines.vectors:Vector",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'ipu.plugin' has no attribute '{name}'")
    return pkgutil.resolve_name(_LOADED_ON_USE[name])


OpClass = TypeVar("OpClass", bound=graph.GraphOp)


def register_op(cls: type[OpClass]) -> type[OpClass]:
    """A class decorator that gives a graph op its syntax and verifier, and makes the parser know it."""
    return registration.register_op(graph.graph_op(cls))
