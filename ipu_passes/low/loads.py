"""The import that the manual of release 5773878 showed."""

from ipu_passes.cost.loads import load_of

__all__ = ["load_of"]
