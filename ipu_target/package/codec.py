"""Packages to bytes and back."""

import dataclasses
from typing import Any

import numpy as np

import ipu_schemas
from ipu_target import topology
from ipu_target.errors import IpuError, prefixed
from ipu_target.files import PathLike, atomic_write, read_bytes
from ipu_target.package.model import (
    FORMAT_VERSION,
    HOST_SLICE,
    PRODUCER,
    SCHEMA_VERSION,
    SLICE,
    Binding,
    HostCall,
    Package,
)
from ipu_target.package.rules import validate
from ipu_target.runs import spread
from ipu_target.wire.bulk import Lists, Message, blob_segment, frame
from ipu_target.wire.fields import Loader, reading, store
from ipu_target.wire.seal import Bytes, Seal

SEAL = Seal("package", b"\x89IPUEXE\n", version=FORMAT_VERSION)
MAX_PACKAGE_BYTES = 1536 << 20
_PIECE_BYTES = 1 << 28
_BINDING_SLOTS, _SLICES_SLOT, _DATA_SLOT = (3, 4, 5), 3, 5
_HOST_SLOT, _CALLS_SLOT, _CALL_SIDES = 6, 2, {"inputs": 1, "outputs": 2}
# Another producer may have put something else at these ordinals.
_OUR_FIELDS = ("summary", "kernels", "steps", "buffers", "checkpoints", "amp_flags", "format_version")
_OUR_FIELDS += ("programs", "state", "attachments", "ops")


def _slice_lists(message: Message) -> list[Lists]:
    return [message.root.lists(slot).elements().lists(_SLICES_SLOT) for slot in _BINDING_SLOTS]


def _call_lists(message: Message) -> dict[str, Lists]:
    calls = message.root.child(_HOST_SLOT).lists(_CALLS_SLOT).elements()
    return {side: calls.lists(slot) for side, slot in _CALL_SIDES.items()}


def _store_call(builder: Any, call: HostCall) -> None:
    store(builder, call, skip=tuple(_CALL_SIDES))
    for side in _CALL_SIDES:
        builder.init(side, len(getattr(call, side)))  # These are filled in bulk too.


def _pieces(binding: Binding) -> list[np.ndarray]:
    if binding.data is None:
        return []
    data = np.ascontiguousarray(binding.data).reshape(-1).view(np.uint8)
    return [data[at : at + _PIECE_BYTES] for at in range(0, max(len(data), 1), _PIECE_BYTES)]


def _store_binding(builder: Any, binding: Binding) -> None:
    builder.name, builder.dtype, builder.layout = binding.name, binding.dtype, binding.layout
    builder.tensor = binding.tensor
    builder.shape = [int(size) for size in binding.shape]
    builder.init("slices", len(binding.slices))  # These and the data are filled in afterwards.
    if binding.data is not None:
        builder.init("data", len(_pieces(binding)))


def _segments(package: Package) -> list[bytes]:
    builder = ipu_schemas.load("package").Application.new_message(**SEAL.fields)
    tiles = sorted(package.tiles + package.padding, key=lambda image: image.physical_tile)
    custom = {Binding: _store_binding, HostCall: _store_call}
    store(builder, dataclasses.replace(package, tiles=tiles), custom, skip=("padding",))
    builder.paddingTiles = len(package.padding)
    return builder.to_segments()


def _fill_slices(message: Message, package: Package) -> None:
    data = message.words.view(np.uint8).data
    starts = np.concatenate([lists.heads.starts for lists in _slice_lists(message)])
    for binding, start in zip(package.bindings, starts.tolist(), strict=True):
        data[8 * start : 8 * start + binding.slices.nbytes] = binding.slices.tobytes()
    for side, lists in _call_lists(message).items():
        for call, start in zip(package.host_exchange.calls, lists.heads.starts.tolist(), strict=True):
            slices = np.frombuffer(data, HOST_SLICE, len(getattr(call, side)), 8 * start)
            for name in HOST_SLICE.names or ():  # Field by field, as the gap between two must stay zero.
                slices[name] = getattr(call, side)[name]


def _parts(package: Package) -> list[Any]:
    """The buffers that make up the file. Weights are most of it, and go in a last segment without being copied."""
    validate(package)
    segments, pieces = _segments(package), [_pieces(binding) for binding in package.bindings]
    tail, pointers = blob_segment([piece for some in pieces for piece in some], len(segments))
    tail_words = sum(map(len, tail)) // 8
    message = Message(head := frame(segments, tail_words), tail_words)
    _fill_slices(message, package)
    starts = np.concatenate([message.root.lists(slot).elements().list_starts(_DATA_SLOT) for slot in _BINDING_SLOTS])
    owner, position = spread(np.array([len(some) for some in pieces], np.int64))
    message.words[starts[owner] + position] = pointers
    SEAL.close(head, tail)
    return [head, *(part.data for part in tail)]


def encode_package(package: Package) -> bytearray:
    """The bytes of a package that obeys the rules. Equal packages give equal bytes."""
    return bytearray().join(_parts(package))


def _load_their_binding(loader: Loader, reader: Any) -> Binding:
    return Binding(reader.name, reader.dtype, loader.value(reader.shape, list[int]), np.zeros(0, SLICE))


def _load_our_binding(loader: Loader, reader: Any) -> Binding:
    pieces = [np.frombuffer(piece, np.uint8) for piece in loader.value(reader.data, list[bytes])]
    data = np.concatenate(pieces) if len(pieces) > 1 else pieces[0] if pieces else None
    return dataclasses.replace(
        _load_their_binding(loader, reader), layout=reader.layout, data=data, tensor=reader.tensor
    )


def _load_call(loader: Loader, reader: Any) -> HostCall:
    return loader.record(reader, HostCall, skip=tuple(_CALL_SIDES))


def _load_slices(message: Message, package: Package) -> None:
    for bindings, lists in zip((package.inputs, package.outputs, package.weights), _slice_lists(message), strict=True):
        parts = np.split(lists.elements().table(SLICE), np.cumsum(lists.counts))
        for binding, slices in zip(bindings, parts, strict=False):
            binding.slices = slices
    for side, lists in _call_lists(message).items():
        parts = np.split(lists.elements().table(HOST_SLICE), np.cumsum(lists.counts))
        for call, slices in zip(package.host_exchange.calls, parts, strict=False):
            setattr(call, side, slices)


def _split_padding(package: Package, count: int) -> None:
    padding = set(topology.PHYSICAL[::-1][:count].tolist())
    package.padding = [image for image in package.tiles if image.physical_tile in padding]
    package.tiles = [image for image in package.tiles if image.physical_tile not in padding]


def _decode(data: Bytes) -> Package:
    sealed, message = SEAL.check(data), Message(data)
    if message.root.pointer_words[0] < 12 or message.root.text(1)[0] != ["ipu21"]:
        raise IpuError("not a package for ipu21; `ipu compile` writes one")
    if (version := int(message.root.number(0, 4)[0])) != SCHEMA_VERSION:
        raise IpuError(f"the package has schema version {version}, and this release reads only {SCHEMA_VERSION}")
    with reading(ipu_schemas.load("package").Application, data) as root:
        if not sealed and root.compilerVersion.startswith(PRODUCER):
            raise IpuError("the package is damaged: its magic number is wrong; compile it again")
        loader = Loader({Binding: _load_our_binding if sealed else _load_their_binding, HostCall: _load_call})
        package = loader.record(root, Package, skip=("padding", *(() if sealed else _OUR_FIELDS)))
        _split_padding(package, root.paddingTiles if sealed else 0)
    _load_slices(message, package)
    validate(package)
    return package


def decode_package(data: Bytes, name: str = "package") -> Package:
    """The package in `data`, ours or one of osmarks/ipu-stack. Errors begin with `name`."""
    with prefixed(name):
        return _decode(data)


def read_package(path: PathLike) -> Package:
    return decode_package(read_bytes(path, MAX_PACKAGE_BYTES), str(path))


def write_package(package: Package, path: PathLike) -> None:
    parts = _parts(package)
    with atomic_write(path) as file:
        file.writelines(parts)
