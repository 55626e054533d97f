"""The graph that an importer gives."""

from ipu.graph import Graph


class ImportedGraph(Graph):
    def __init__(self) -> None:
        super().__init__()
        self.plugin_operators: set[str] = set()
        """The operators of the model that only a plug-in knows, so that no other runtime can run it."""
