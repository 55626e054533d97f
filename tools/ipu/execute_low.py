"""The import that the manual of release 5773878 showed."""

from ipu.checking.execute_low import execute_low

__all__ = ["execute_low"]
