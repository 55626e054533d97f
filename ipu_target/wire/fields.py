"""Dataclasses to Cap'n Proto structs and back. The field `memory_size` is the schema's `memorySize`.

A numpy array is stored as Data of 32-bit integers, and a dictionary as the struct that has its keys.
"""

import dataclasses
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.wire.seal import Bytes

MAX_ENTRIES = 2_000_000


@cache
def _fields(kind: type) -> list[tuple[str, str, Any]]:
    """Each field's name, its name in the schema, and its type."""
    hints = typing.get_type_hints(kind)
    return [(name, re.sub("_(.)", lambda found: found[1].upper(), name), hint) for name, hint in hints.items()]


def store(
    builder: Any,
    record: Any,
    custom: Mapping[type, Callable[[Any, Any], None]] | None = None,
    skip: tuple[str, ...] = (),
) -> None:
    """Copies a dataclass into a builder, but for the fields in `skip`.

    `custom` gives the classes that have their own way.
    """
    if custom and type(record) in custom:
        return custom[type(record)](builder, record)
    for name, key, hint in _fields(type(record)):
        if name in skip:
            continue
        value: Any = getattr(record, name)
        if hint in (int, float, bytes):
            setattr(builder, key, hint(value))  # pycapnp refuses numpy's scalars.
        elif isinstance(value, list) and value and dataclasses.is_dataclass(value[0]):
            for child, item in zip(builder.init(key, len(value)), value, strict=True):
                store(child, item, custom)
        elif dataclasses.is_dataclass(value):
            store(builder.init(key), value, custom)
        elif hint is np.ndarray:
            setattr(builder, key, np.asarray(value, "<i4").tobytes())
        elif value is not None:
            setattr(builder, key, value)


class Loader:
    """Copies readers into dataclasses, and stops at a limit however many entries a small file claims."""

    def __init__(self, custom: Mapping[type, Callable[["Loader", Any], Any]] | None = None):
        self.custom, self.entries = custom or {}, 0

    def _count(self, entries: int) -> None:
        self.entries += entries
        if self.entries > MAX_ENTRIES:
            raise IpuError(f"the file holds more than the limit of {MAX_ENTRIES:,} entries")

    def _plain(self, reader: Any) -> Any:
        if isinstance(reader, int | str):
            return reader
        if hasattr(reader, "__len__"):
            self._count(len(reader))
            return [self._plain(item) for item in reader]
        if hasattr(reader, "to_dict"):
            fields = {key: self._plain(getattr(reader, key)) for key in reader.schema.fieldnames}
            return {key: value for key, value in fields.items() if value != []}
        return str(reader)  # An enum.

    def record(self, reader: Any, kind: type, skip: tuple[str, ...] = ()) -> Any:
        values: dict[str, Any] = {}
        for name, key, hint in _fields(kind):
            optional = isinstance(hint, types.UnionType)
            if name not in skip and (not optional or reader._has(key)):
                values[name] = self.value(getattr(reader, key), typing.get_args(hint)[0] if optional else hint)
        return kind(**values)

    def value(self, reader: Any, hint: Any) -> Any:
        origin = typing.get_origin(hint)
        if origin is list:
            self._count(len(reader))
            (element,) = typing.get_args(hint)
            return [self.value(item, element) for item in reader]
        if origin is dict:
            return self._plain(reader)
        if hint is np.ndarray:
            return np.frombuffer(reader, "<i4")
        if hint in self.custom:
            return self.custom[hint](self, reader)
        return self.record(reader, hint) if isinstance(hint, type) and dataclasses.is_dataclass(hint) else reader


@contextmanager
def reading(root: Any, data: Bytes) -> Iterator[Any]:
    """The reader of a message with this root struct. It dies with the block, and its lazy errors become IpuError."""
    import capnp

    try:
        with root.from_bytes(data, traversal_limit_in_words=len(data) // 2) as reader:
            yield reader
    except (vars(capnp)["KjException"], ValueError, RuntimeError) as error:
        raise IpuError(f"the file is damaged: {str(error).splitlines()[0].rpartition('failed: ')[2]}") from None
