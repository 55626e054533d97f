"""Running a legalised graph for a target that has no back end: its numerics, whether it fits, and a roofline."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu.frontends.models import Model
from ipu_dialects import graph
from ipu_dialects.graph import Array, GraphOp
from ipu_dialects.settings import settings
from ipu_dialects.weights import Weights
from ipu_passes.graph.quantised import relative_error, round_f8
from ipu_passes.legalise.support import matrix_format
from ipu_passes.manager import PassManager
from ipu_passes.planning.clusters import fusion_clusters
from ipu_target.description import Target

BYTES = {"f8": 1, "f16": 2, "bf16": 2, "tf32": 4, "f32": 4, "i32": 4, "i1": 1}


def round_to(array: Array, format: str) -> Array:
    """f32 values, rounded to nearest even in `format`."""
    if format == "tf32":
        bits = np.asarray(array, np.float32).view(np.uint32)
        return np.asarray((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000, np.uint32).view(np.float32)
    types = {"f8": ml_dtypes.float8_e4m3fnuz, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
    return array.astype(types[format]).astype(np.float32) if format in types else array


def _storage(value: SSAValue, target: Target) -> str:
    return target.activation if graph.dtype_of(value) == "f16" else graph.dtype_of(value)


class ContractEvaluator(graph.Evaluator):
    """Rounds as the target's numerics contract says. The results of `fused` ops stay in f32 inside their kernel."""

    def __init__(self, weights: Weights, target: Target, fused: Collection[Operation] = ()):
        super().__init__(weights)
        self.target, self.fused = target, fused

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        if isinstance(op, graph.CastOp) and op.dtype == "f16" and self.target.activation != "f16":
            results = [arrays[0].astype(np.float32)]  # The wider range needs no saturation.
        elif isinstance(op, graph.ProductOp):
            results = self._multiply(op, arrays)
        else:
            results = super().compute(op, arrays)
        if op in self.fused:
            return results
        return [round_to(array, _storage(value, self.target)) for array, value in zip(results, op.results, strict=True)]

    def _multiply(self, op: graph.ProductOp, arrays: Sequence[Array]) -> Sequence[Array]:
        format, scales = matrix_format(op, self.target) or "f32", op.scales
        arrays = [round_f8(a, scales[i]) if i in scales else round_to(a, format) for i, a in enumerate(arrays)]
        accumulator, panel = self.target.accumulator(format), self.target.panel
        if accumulator == "f32" or not isinstance(op, graph.GemmOp):
            return super().compute(op, arrays)
        lhs, rhs = arrays[0].mT if op.transpose_lhs else arrays[0], arrays[1].mT if op.transpose_rhs else arrays[1]
        total = np.zeros(op.shape, np.float32)
        for start in range(0, op.inner, panel):
            total = round_to(total + lhs[..., start : start + panel] @ rhs[..., start : start + panel, :], accumulator)
        return [total]


def _weight_bytes(op: graph.ParameterOp, target: Target) -> int:
    """A weight rests in the widest format in which some op finally reads it."""

    def read_as(value: SSAValue) -> int:
        sizes = []
        for use in value.uses:
            match user := use.operation:
                case graph.RepeatOp():
                    sizes.append(read_as(user.body.block.args[use.index]))
                case graph.ViewOp() | graph.ConcatOp() | graph.CastOp():
                    sizes.append(read_as(user.result))
                case _:
                    as_f8 = isinstance(user, graph.ProductOp) and use.index in user.scales
                    sizes.append(BYTES["f8" if as_f8 else _storage(value, target)])
        return max(sizes, default=0)

    return graph.size_of(op.result) * read_as(op.result)


def _roofline(module: ModuleOp, fused: Collection[Operation]) -> tuple[float, float]:
    """Cycles with the matrix units always busy, and cycles for every kernel's result to cross one link."""
    target, tiles = settings(module).target, settings(module).tiles
    matrix = traffic = 0.0
    for op in graph.graph_ops(module):
        runs = loop.count if isinstance(loop := op.parent_op(), graph.RepeatOp) else 1
        if isinstance(op, graph.ProductOp):
            matrix += runs * op.flops / target.flops_per_cycle[target.formats.index(matrix_format(op, target) or "")]
        if op.operands and op not in fused and not isinstance(op, graph.RepeatOp | graph.ViewOp | graph.CastOp):
            traffic += runs * sum(graph.size_of(value) * BYTES[_storage(value, target)] for value in op.results)
    return matrix / tiles, traffic / tiles / target.link_bytes_per_cycle


def _fit_text(needed: int, on_chip: int, off_chip: int) -> str:
    if needed <= on_chip:
        return f"{needed:,} bytes fit in the {on_chip:,} on chip"
    rest = f"fit in the {off_chip:,} off chip" if needed <= off_chip else f"not in the {off_chip:,} off chip either"
    return f"{needed:,} bytes do not fit in the {on_chip:,} on chip" + f", and {rest}" * bool(off_chip)


def run_modelled(
    model: Model, inputs: Mapping[str, Array], manager: PassManager
) -> tuple[Mapping[str, Array], dict[str, Any], list[tuple[str, str]], list[str]]:
    """The outputs, the figures for `--json`, the lines to print, and any breach of the contract."""
    module, target, tiles = model.module, settings(model.module).target, settings(model.module).tiles
    fused = {op for cluster in manager.analyse(fusion_clusters, module).clusters for op in cluster[:-1]}
    outputs = ContractEvaluator(model.weights, target, fused).run(module, inputs)
    unfused = ContractEvaluator(model.weights, target).run(module, inputs) if fused else outputs
    stray = max((relative_error(outputs[name], unfused[name]) for name in outputs), default=0.0)
    needed = sum(_weight_bytes(op, target) for op in graph.graph_ops(module) if isinstance(op, graph.ParameterOp))
    matrix, traffic = _roofline(module, fused)
    cycles, on_chip = int(np.ceil(max(matrix, traffic))), tiles * target.tile_bytes
    figures = {"target": target.name, "tiles": tiles, "modelled": True, "activation": target.activation}
    figures |= {
        "flops": graph.total_flops(module),
        "roofline_cycles": cycles,
        "roofline_seconds": cycles / target.clock_hz,
    }
    figures |= {"weight_bytes": needed, "weights_fit": needed <= on_chip, "fused_ops": len(fused), "fused_stray": stray}
    limit = "the matrix units" if matrix >= traffic else "the interconnect"
    lines = [
        ("target", f"{target.name}, {tiles:,} tiles; no back end, so the graph was evaluated in {target.activation}"),
        ("weights", _fit_text(needed, on_chip, target.off_chip_bytes)),
        ("roofline", f"modelled: {cycles:,} cycles, {cycles / target.clock_hz * 1e6:,.4g} us, bound by {limit}"),
        ("fusion", f"{len(fused)} ops fused away; the result strays {stray:.2g} from the unfused one"),
    ]
    breach = f"the fused result strays {stray:.2g} from the unfused one, more than {target.fused_tolerance}"
    return outputs, figures, lines, [breach] * (stray > target.fused_tolerance)
