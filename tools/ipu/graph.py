"""Builds a graph from Python."""

from ipu_dialects.graph.builder import Graph, Tensor

__all__ = ["Graph", "Tensor"]
