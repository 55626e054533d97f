"""Packages to bytes and back. A dataclass field `memory_size` is the schema's `memorySize`."""

import dataclasses
import re
import typing
from functools import cache
from typing import Any

import numpy as np

import ipu_schemas
from ipu_target.errors import IpuError
from ipu_target.files import PathLike, atomic_write, read_bytes
from ipu_target.package.model import PRODUCER, SCHEMA_VERSION, SLICE, Binding, Package, Summary
from ipu_target.package.rules import validate
from ipu_target.wire.bulk import Lists, Message, frame
from ipu_target.wire.seal import Bytes, Seal

SEAL = Seal("package", b"\x89IPUEXE\n", version=1)
MAX_PACKAGE_BYTES = 1536 << 20
MAX_STRUCTS = 2_000_000
_PIECE_BYTES = 1 << 28
_BINDING_SLOTS, _SLICES_SLOT = (3, 4, 5), 3


@cache
def _fields(kind: type) -> list[tuple[str, str, Any]]:
    """Each field's name, its name in the schema, and its type."""
    hints = typing.get_type_hints(kind)
    return [(name, re.sub("_(.)", lambda found: found[1].upper(), name), hint) for name, hint in hints.items()]


def _store_binding(builder: Any, binding: Binding) -> None:
    builder.name, builder.dtype, builder.layout = binding.name, binding.dtype, binding.layout
    builder.shape = [int(size) for size in binding.shape]
    builder.init("slices", len(binding.slices))  # encode_package fills them in bulk.
    if binding.data is not None:
        data = binding.data.reshape(-1)
        builder.data = [data[at : at + _PIECE_BYTES].tobytes() for at in range(0, max(len(data), 1), _PIECE_BYTES)]


def _store(builder: Any, record: Any) -> None:
    if isinstance(record, Binding):
        return _store_binding(builder, record)
    for name, key, hint in _fields(type(record)):
        value = getattr(record, name)
        if isinstance(value, list) and value and dataclasses.is_dataclass(value[0]):
            for child, item in zip(builder.init(key, len(value)), value, strict=True):
                _store(child, item)
        elif dataclasses.is_dataclass(value):
            _store(builder.init(key), value)
        elif hint is np.ndarray:
            setattr(builder, key, np.asarray(value, "<i4").tobytes())
        elif value is not None:
            setattr(builder, key, hint(value) if hint in (int, float, bytes) else value)


def _slice_lists(message: Message) -> list[Lists]:
    return [message.root.lists(slot).elements().lists(_SLICES_SLOT) for slot in _BINDING_SLOTS]


def encode_package(package: Package) -> bytearray:
    """The bytes of a package that obeys the rules. Equal packages give equal bytes."""
    validate(package)
    builder = ipu_schemas.load("package").Application.new_message(**SEAL.fields)
    _store(builder, dataclasses.replace(package, tiles=sorted(package.tiles, key=lambda image: image.physical_tile)))
    segments = builder.to_segments()
    del builder
    data = frame(segments)
    starts = np.concatenate([lists.heads.starts for lists in _slice_lists(Message(data))])
    for binding, start in zip(package.bindings, starts.tolist(), strict=True):
        data[8 * start : 8 * start + binding.slices.nbytes] = binding.slices.tobytes()
    SEAL.close(data)
    return data


class _Loader:
    """Turns readers into dataclasses, and stops at a limit however many structs a small file claims."""

    def __init__(self) -> None:
        self.structs = 0

    def count(self, structs: int) -> None:
        self.structs += structs
        if self.structs > MAX_STRUCTS:
            raise IpuError(f"the package holds more than the limit of {MAX_STRUCTS:,} entries")

    def binding(self, reader: Any) -> Binding:
        pieces = [np.frombuffer(piece, np.uint8) for piece in reader.data]
        data = np.concatenate(pieces) if len(pieces) > 1 else pieces[0] if pieces else None
        shape = self.value(reader.shape, list[int])
        return Binding(reader.name, reader.dtype, shape, np.zeros(0, SLICE), reader.layout, data)

    def value(self, reader: Any, hint: Any) -> Any:
        origin = typing.get_origin(hint)
        if origin is list:
            self.count(len(reader))
            (element,) = typing.get_args(hint)
            return [self.value(item, element) for item in reader]
        if origin is dict:
            self.count(reader.total_size.word_count // 8)
            return reader.to_dict(verbose=True)
        if hint is np.ndarray:
            return np.frombuffer(reader, "<i4")
        if hint is Binding:
            return self.binding(reader)
        kind = Summary if hint == Summary | None else hint
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return kind(**{name: self.value(getattr(reader, key), field) for name, key, field in _fields(kind)})
        return reader


def _load_slices(message: Message, package: Package) -> None:
    for bindings, lists in zip((package.inputs, package.outputs, package.weights), _slice_lists(message), strict=True):
        elements = lists.elements()
        slices = np.zeros(len(elements), SLICE)
        for name, (kind, offset, *_) in (SLICE.fields or {}).items():
            slices[name] = elements.number(offset, kind.itemsize)
        for binding, part in zip(bindings, np.split(slices, np.cumsum(lists.counts)), strict=False):
            binding.slices = part


def _decode(data: Bytes) -> Package:
    import capnp

    sealed, message = SEAL.check(data), Message(data)
    if (version := int(message.root.number(0, 4)[0])) != SCHEMA_VERSION:
        raise IpuError(f"the package has schema version {version}, and this release reads only {SCHEMA_VERSION}")
    if message.root.pointer_words[0] < 2 or message.root.text(1)[0] != ["ipu21"]:
        raise IpuError("not a package for ipu21; `ipu compile` writes one")
    try:
        with ipu_schemas.load("package").Application.from_bytes(data, traversal_limit_in_words=len(data) // 2) as root:
            if not sealed and root.compilerVersion.startswith(PRODUCER):
                raise IpuError("the package is damaged: its magic number is wrong; compile it again")
            theirs = {} if sealed else {"summary", "kernels", "steps", "buffers", "checkpoints"}
            loader, fields = _Loader(), [field for field in _fields(Package) if field[0] not in theirs]
            package = Package(**{name: loader.value(getattr(root, key), hint) for name, key, hint in fields})
            package.summary = package.summary if root._has("summary") else None
    except (vars(capnp)["KjException"], ValueError, RuntimeError) as error:
        raise IpuError(f"the package is damaged: {str(error).splitlines()[0].rpartition('failed: ')[2]}") from None
    _load_slices(message, package)
    validate(package)
    return package


def decode_package(data: Bytes, name: str = "package") -> Package:
    """The package in `data`, ours or one of osmarks/ipu-stack. Errors begin with `name`."""
    try:
        return _decode(data)
    except IpuError as error:
        raise IpuError(f"{name}: {error}") from None


def read_package(path: PathLike) -> Package:
    return decode_package(read_bytes(path, MAX_PACKAGE_BYTES), str(path))


def write_package(package: Package, path: PathLike) -> None:
    data = encode_package(package)
    with atomic_write(path) as file:
        file.write(data)
