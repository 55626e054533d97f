"""The Cap'n Proto schemas of packages, profiles and records. Internal."""

from functools import cache
from importlib import resources
from typing import Any


@cache
def _parser() -> Any:
    import capnp

    return vars(capnp)["SchemaParser"]()


@cache
def load(name: str) -> Any:
    """The schema in `NAME.capnp`. Each is loaded once, since a second file with the same id aborts the process."""
    with resources.as_file(resources.files(__name__)) as folder:
        return _parser().load(str(folder / f"{name}.capnp"))
