"""Which graph ops could run as one kernel. The plan decides which do."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph
from ipu_passes.legalise.support import group_misfit
from ipu_passes.lowerings.lowering import lowerings_of
from ipu_passes.manager import ALL, Pass, PassContext, analysis, linear


@dataclass(frozen=True)
class FusionClusters:
    fusable: dict[Operation, tuple[int, ...]]
    """For an op, the operands whose producer's last kernel may run inside the op's first."""
    clusters: tuple[tuple[graph.GraphOp, ...], ...]
    """The largest groups that those operands connect, each in program order with its root last."""

    @property
    def in_regions(self) -> set[graph.GraphOp]:
        """The pointwise ops that always fuse: those of a cluster with no GEMM, that join no kernel of another kind."""
        regions = (ops for ops in self.clusters if not any(isinstance(op, graph.GemmOp) for op in ops))
        pointwise = (op for ops in regions for op in ops if isinstance(op, graph.PointwiseOp))
        producers = {op: [_producer(op.operands[index]) for index in self.fusable.get(op, ())] for op in pointwise}
        return {op for op in producers if all(isinstance(x, graph.PointwiseOp | graph.ConvOp) for x in producers[op])}


def _producer(value: SSAValue) -> graph.GraphOp | None:
    """The op that computes a value that is read once, looking through reshapes."""
    while value.has_one_use() and isinstance(owner := value.owner, graph.GraphOp):
        if not isinstance(owner, graph.ReshapeOp):
            return owner
        value = owner.input
    return None


def _may_fuse(producer: graph.GraphOp, op: graph.GraphOp) -> bool:
    """One of the two must be pointwise. Whether they do fuse is found from the outlines of the kernels that meet."""
    if isinstance(op, graph.ProductOp):
        # Its product is assembly, but in f8 it starts with a pointwise cast.
        return isinstance(op, graph.GemmOp) and op.lhs_scale is not None and isinstance(producer, graph.PointwiseOp)
    return all(map(lowerings_of, (producer, op))) and any(isinstance(x, graph.PointwiseOp) for x in (producer, op))


@analysis("fusion-clusters", linear(visits=1, workspace=512, retained=256))
def fusion_clusters(module: ModuleOp, context: PassContext) -> FusionClusters:
    settings, ops = context.settings, [op for op in context.walk(module) if isinstance(op, graph.GraphOp)]
    fusable: dict[Operation, tuple[int, ...]] = {}
    feeds: dict[graph.GraphOp, graph.GraphOp] = {}
    fed_by: dict[graph.GraphOp, list[graph.GraphOp]] = {}
    for op in ops if settings.fuse and not settings.checkpoints else ():
        for index, producer in enumerate(map(_producer, op.operands)):
            if not producer or not _may_fuse(producer, op):
                continue
            # The longest class that a target is asked about, the soft cap, has three ops.
            group = [
                member
                for member in (*fed_by.get(producer, ()), producer, op)
                if not isinstance(member, graph.ProductOp)
            ]
            if group_misfit(group, settings.target) is None:
                fusable[op], feeds[producer] = (*fusable.get(op, ()), index), op
                fed_by.setdefault(op, []).append(producer)
    roots: dict[graph.GraphOp, graph.GraphOp] = {}
    for op in reversed(ops):
        roots[op] = roots[feeds[op]] if op in feeds else op
    groups: dict[graph.GraphOp, list[graph.GraphOp]] = {}
    for op in ops:
        groups.setdefault(roots[op], []).append(op)
    return FusionClusters(fusable, tuple(tuple(group) for group in groups.values() if len(group) > 1))


@dataclass(frozen=True)
class PrintClustersPass(Pass):
    """Prints the groups of graph ops that the plan may fuse."""

    name = "graph-print-clusters"
    stage = "graph"
    contract = linear(visits=0.17, analyses=0.01, workspace=256, retained=64)
    preserves = ALL

    def run(self, module: ModuleOp, context: PassContext) -> None:
        for cluster in context.analysis(fusion_clusters, module).clusters:
            context.visit()
            context.print("// cluster: " + ", ".join(op.label or op.name for op in cluster))
