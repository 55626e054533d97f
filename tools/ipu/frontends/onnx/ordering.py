"""Which nodes of a graph are imported, and in what order."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from onnx import NodeProto

from ipu.frontends.onnx.files import subgraphs

Readers = dict[str, list[NodeProto | None]]


def reads(node: NodeProto) -> list[str]:
    """The names that a node reads, through its subgraphs too."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)} | {
            name for n in graph.node for name in n.output
        }
        used = [name for inner in graph.node for name in reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return names


def _after_sources(roots: Iterable[int], sources: Sequence[Sequence[int]]) -> list[int]:
    """The roots in their order, each preceded by whatever it needs that has not come yet."""
    order, seen = [], set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        index, ready = pending.pop()
        if ready:
            order.append(index)
        elif index not in seen:
            seen.add(index)
            pending += [(index, True), *((source, False) for source in reversed(sources[index]))]
    return order


def _indices(names: Iterable[str], makers: Mapping[str, int]) -> list[int]:
    return [makers[name] for name in names if name in makers]


def schedule(
    nodes: Sequence[NodeProto], outputs: Sequence[str], dynamic: Collection[str]
) -> tuple[list[NodeProto], Readers]:
    """The nodes that the outputs depend on, and who reads each name, with None for an output.

    Nodes keep their order as far as that is valid. One that depends on no `dynamic` name waits until it is needed,
    since quantised models widen all their weights first, and those would then fill the tiles together.
    """
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    names = [reads(node) for node in nodes]
    sources, last = [_indices(group, makers) for group in names], _indices(outputs, makers)
    moving: set[int] = set()
    for index in _after_sources(last, sources):
        if moving.intersection(sources[index]) or any(name in dynamic for name in names[index]):
            moving.add(index)
    order = _after_sources([*sorted(moving), *last], sources)
    readers: Readers = {name: [None] for name in outputs if name}
    for index in order:
        for name in names[index]:
            readers.setdefault(name, []).append(nodes[index])
    return [nodes[index] for index in order], readers
