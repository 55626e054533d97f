"""The hand-written assembly of the runtime, the GEMM and the copy. Internal."""

from functools import cache
from pathlib import Path


@cache
def source(name: str) -> str:
    """The text of `name.S`."""
    return Path(__file__).with_name(f"{name}.S").read_text(encoding="utf-8")
