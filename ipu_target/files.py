"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ipu_target.errors import IpuError

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 1 << 30


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The contents of a file of at most `limit` bytes."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > limit else file.read(size or limit + 1)
    except OSError as error:
        raise IpuError(f"{path}: cannot read: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise IpuError(f"{path}: the file is larger than the limit of {limit:,} bytes")
    return data


def decode_text(data: bytes, name: str) -> str:
    """UTF-8 or UTF-16 text, with or without a byte-order mark, with every line ending turned into a newline."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data[:2].count(0) == 1:  # Our formats all start with an ASCII character.
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise IpuError(f"{name}:{line}: not UTF-8 or UTF-16 text (byte {error.start})") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, limit), str(path))


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` only if the block ends without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must not be replaced.
            with open(path, "wb") as file:
                yield file
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".ipu-{secrets.token_hex(8)}.part")
        try:
            with open(draft, "xb") as file:
                yield file
            os.replace(draft, final)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise IpuError(f"{path}: cannot write: {error.strerror}") from None


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
