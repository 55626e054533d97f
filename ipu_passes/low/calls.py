"""The import that the manual of release 5773878 showed."""

from ipu_passes.cost.steps import calls_of

__all__ = ["calls_of"]
