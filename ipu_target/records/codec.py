"""Records to bytes and back."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import ipu_schemas
from ipu_target.errors import IpuError, prefixed
from ipu_target.files import PathLike, atomic_write, read_bytes
from ipu_target.records.model import VERSION, Record
from ipu_target.wire.bulk import Message
from ipu_target.wire.fields import Loader, reading, store
from ipu_target.wire.seal import Bytes, Seal

SEAL = Seal("record", b"\x89IPUREC\n", version=VERSION)
SUFFIX = ".ipurecord"
MAX_RECORD_BYTES = 256 << 20
_HEAD_BYTES = 4096


def _encode(record: Record) -> bytes:
    builder = ipu_schemas.load("records").Record.new_message(**SEAL.fields)
    store(builder, record)
    data = bytearray(builder.to_bytes())
    SEAL.close(data)
    return bytes(data)


def decode_record(data: Bytes, name: str = "record") -> Record:
    """The record in `data`. Errors begin with `name`."""
    with prefixed(name):
        if not SEAL.check(data):
            raise IpuError("not a stage record; `ipu compile --records DIR` writes them")
        Message(data)  # Refuses bad framing before Cap'n Proto sees it.
        with reading(ipu_schemas.load("records").Record, data) as root:
            record = Loader().record(root, Record)
        record.check()
    return record


def encode_record(record: Record) -> bytes:
    """The bytes of a record, once they have been shown to decode to it and to encode again to themselves."""
    record.check()
    data = _encode(record)
    decoded = decode_record(data, f"the {record.kind} record")
    if decoded != record or _encode(decoded) != data:
        raise IpuError(f"the {record.kind} record does not survive encoding and decoding")
    return data


def write_records(records: Sequence[Record], folder: PathLike) -> None:
    """Writes each record as `KIND.ipurecord`. If one is refused or cannot be written, none is."""
    encoded = {record.kind: encode_record(record) for record in records}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise IpuError(f"{folder}: cannot make a folder for the records: {error.strerror}") from None
    with ExitStack() as files:
        for kind, data in encoded.items():
            file = files.enter_context(atomic_write(Path(folder, kind + SUFFIX)))
            file.write(data)
            file.flush()


def read_record(path: PathLike) -> Record:
    return decode_record(read_bytes(path, MAX_RECORD_BYTES), str(path))


def is_record(path: PathLike) -> bool:
    """Whether a file is named like a record, or begins like one."""
    if Path(path).suffix == SUFFIX:
        return True
    try:
        if not Path(path).is_file():  # Looking into a pipe would use it up.
            return False
        with open(path, "rb") as file:
            return SEAL.magic in file.read(_HEAD_BYTES)
    except OSError:
        return False
