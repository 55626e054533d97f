"""Reads and writes many Cap'n Proto structs at once with numpy.

pycapnp takes microseconds for each struct, and packages and profiles hold millions. Positions count 8-byte words from
the start of the file.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.numbers import ceil_div
from ipu_target.runs import spread
from ipu_target.wire.seal import Bytes

MAX_SEGMENTS = 512
STRUCT, LIST, FAR = 0, 1, 2
BYTES, COMPOSITE = 2, 7


def frame(segments: list[bytes], tail_words: int = 0) -> bytearray:
    """The message that holds these segments, or its start if one more of `tail_words` is to follow."""
    sizes = [len(segment) // 8 for segment in segments] + [tail_words] * (tail_words > 0)
    table = [len(sizes) - 1, *sizes, *[0] * (1 - len(sizes) % 2)]
    return bytearray().join([np.array(table, "<u4").tobytes(), *segments])


def _require(condition: object, problem: str) -> None:
    if not np.all(np.asarray(condition)):
        raise IpuError(f"not a valid Cap'n Proto message: {problem}; the file is damaged or of another kind")


@dataclass(frozen=True)
class Structs:
    """Some structs of a message. One with no data and no pointers stands for a null pointer."""

    message: "Message"
    starts: np.ndarray
    data_words: np.ndarray
    pointer_words: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: np.ndarray | slice) -> "Structs":
        return Structs(self.message, self.starts[index], self.data_words[index], self.pointer_words[index])

    def number(self, offset: int, size: int) -> np.ndarray:
        """The unsigned field of `size` bytes at a byte offset of each struct."""
        present = offset < 8 * self.data_words
        values = self.message.words.view(f"<u{size}")[(8 * self.starts + offset) // size * present]
        return values * present

    def table(self, layout: np.dtype) -> np.ndarray:
        """The structs as a structured array whose fields have the offsets that they have on the wire."""
        rows = np.zeros(len(self), layout)
        for name, (kind, offset, *_) in (layout.fields or {}).items():
            rows[name] = self.number(offset, kind.itemsize)
        return rows

    def _follow(self, slot: int, kind: int) -> tuple[np.ndarray, np.ndarray]:
        return self.message.follow((self.starts + self.data_words + slot) * (slot < self.pointer_words), kind)

    def child(self, slot: int) -> "Structs":
        starts, sizes = self._follow(slot, STRUCT)
        self.message.require_inside(starts, (sizes & 0xFFFF) + (sizes >> 16))
        return Structs(self.message, starts, sizes & 0xFFFF, sizes >> 16)

    def lists(self, slot: int) -> "Lists":
        """The list of structs that each struct points to."""
        starts, sizes = self._follow(slot, LIST)
        _require((sizes & 7 == COMPOSITE) | (sizes >> 3 == 0), "a list does not hold structs")
        tagged = sizes & 7 == COMPOSITE
        self.message.require_inside(starts, (sizes >> 3) + tagged)
        tags = self.message.words[starts * tagged] * tagged
        counts, data_words, pointer_words = tags >> 2 & 0x3FFFFFFF, tags >> 32 & 0xFFFF, tags >> 48 & 0xFFFF
        _require(counts * np.maximum(data_words + pointer_words, 1) <= sizes >> 3, "a list overruns its space")
        return Lists(Structs(self.message, starts + 1, data_words, pointer_words), counts)

    def list_starts(self, slot: int) -> np.ndarray:
        """Where the list that each struct points to begins."""
        return self._follow(slot, LIST)[0]

    def text(self, slot: int) -> tuple[list[str], np.ndarray]:
        """The distinct texts that the structs point to, and the index of each struct's."""
        starts, sizes = self._follow(slot, LIST)
        _require((sizes & 7 == BYTES) | (sizes == 0), "a text is not a list of bytes")
        self.message.require_inside(starts, ((sizes >> 3) + 7) // 8)
        places, inverse = np.unique(starts << 29 | sizes >> 3, return_inverse=True)
        _require((places & 0x1FFFFFFF).sum() <= self.message.words.nbytes, "texts overlap")
        raw, found = self.message.words.view(np.uint8).data, dict[bytes, int]()
        spans = zip((8 * (places >> 29)).tolist(), (places & 0x1FFFFFFF).tolist(), strict=True)
        codes = [found.setdefault(bytes(raw[at : at + max(size - 1, 0)]), len(found)) for at, size in spans]
        try:
            return [text.decode() for text in found], np.array(codes, np.int32)[inverse]
        except UnicodeDecodeError:
            raise IpuError("a name is not UTF-8; the file is damaged") from None


@dataclass(frozen=True)
class Lists:
    """Some lists of structs: the first element and the length of each."""

    heads: Structs
    counts: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Lists":
        return Lists(self.heads[index], self.counts[index])

    def elements(self) -> Structs:
        """The elements of all the lists, end to end."""
        _require(self.counts.sum() <= len(self.heads.message.words), "lists overlap")
        owner, position = spread(self.counts)
        each = self.heads[owner]
        starts = each.starts + position * (each.data_words + each.pointer_words)
        return Structs(each.message, starts, each.data_words, each.pointer_words)


class Message:
    """Exactly one message in the unpacked stream framing, less any `tail_words`. `words` is a view of the bytes."""

    def __init__(self, data: Bytes, tail_words: int = 0):
        _require(len(data) >= 16 and len(data) % 8 == 0, f"its {len(data):,} bytes are too few or not whole words")
        self.words = np.frombuffer(data, "<i8")
        table = self.words.view("<u4")
        segments = int(table[0]) + 1
        _require(segments <= min(MAX_SEGMENTS, len(table) - 1), "the segment table is wrong")
        self.segments = np.cumsum([segments // 2 + 1, *table[1 : segments + 1].tolist()])
        promised = 8 * (int(self.segments[-1]) - tail_words)
        _require(promised == len(data), f"its header promises {promised:,} bytes but it has {len(data):,}")
        _require(table[1] > 0, "it has no root")

    @property
    def root(self) -> Structs:
        return Structs(self, self.segments[:1], np.zeros(1, np.int64), np.ones(1, np.int64)).child(0)

    def require_inside(self, starts: np.ndarray, words: np.ndarray | int) -> None:
        _require((starts >= 0) & (starts + words <= len(self.words)), "a pointer leaves the file")

    def _landing(self, pointers: np.ndarray) -> np.ndarray:
        segment = pointers >> 32 & 0xFFFFFFFF
        _require(segment < len(self.segments) - 1, "a pointer names a missing segment")
        return self.segments[segment] + (pointers >> 3 & 0x1FFFFFFF)

    def follow(self, at: np.ndarray, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the pointers at these positions lead, and their upper halves. Position 0 stands for null."""
        pointers = self.words[at] * (at > 0)
        starts = at + 1 + (pointers.astype(np.int32) >> 2)
        if (far := np.flatnonzero(pointers & 3 == FAR)).size:
            double, pads = pointers[far] >> 2 & 1, self._landing(pointers[far])
            self.require_inside(pads, 1 + double)
            starts[far] = pads + 1 + (self.words[pads].astype(np.int32) >> 2)
            starts[far[double == 1]] = self._landing(self.words[pads[double == 1]])
            pointers[far] = self.words[pads + double]
        _require((pointers & 3 == kind) | (pointers == 0), "a pointer is of the wrong kind")
        return starts * (pointers != 0), pointers >> 32 & 0xFFFFFFFF


def blob_segment(blobs: list[np.ndarray], segment: int) -> tuple[list[np.ndarray], list[int]]:
    """A segment of byte arrays, as parts that share their memory, and a far pointer to each of them."""
    parts, pointers, words = [], [], 0
    for blob in blobs:
        pad = np.array([pointer(0, 1, LIST, len(blob) << 3 | BYTES)], "<u8").view(np.uint8)
        parts += [pad, blob, np.zeros(-len(blob) % 8, np.uint8)]
        pointers.append(FAR | words << 3 | segment << 32)
        words += 1 + ceil_div(len(blob), 8)
    return parts, pointers


def pointer(at: Any, start: Any, kind: int, size: Any) -> Any:
    """The pointer at position `at` to an object in the same segment. `size` is the pointer's upper half."""
    return (start - at - 1 << 2 | kind) & 0xFFFFFFFF | size << 32


class SegmentWriter:
    """Builds one segment from whole arrays. Many pointers may lead to one object, which keeps the file small.

    An object is known by a reference: a row of its position, its pointer's kind and its size. All zero means null.
    """

    def __init__(self) -> None:
        self._parts = [np.zeros(1, np.int64)]  # The landing pad of the far pointer that enters the segment.
        self._words = 1

    def _append(self, words: np.ndarray) -> int:
        start = self._words
        self._parts.append(words)
        self._words += len(words)
        return start

    def texts(self, texts: list[str]) -> np.ndarray:
        encoded = [text.encode() + b"\0" for text in texts]
        sizes = np.array([len(text) for text in encoded], np.int64)
        start = self._append(np.frombuffer(b"".join(text + bytes(-len(text) % 8) for text in encoded), "<i8"))
        words = (sizes + 7) // 8
        return np.stack([start + np.cumsum(words) - words, np.full_like(sizes, LIST), sizes << 3 | BYTES], axis=1)

    @staticmethod
    def _place(words: np.ndarray, base: int, at: np.ndarray, data: np.ndarray, targets: list[np.ndarray]) -> None:
        for index, column in enumerate(data.T):
            words[at + index] = column
        for index, references in enumerate(targets, data.shape[1]):
            start, kind, size = references.T
            words[at + index] = pointer(base + at + index, start, kind, size) * (start > 0)

    def structs(self, data: np.ndarray, targets: list[np.ndarray]) -> np.ndarray:
        """Writes a struct for each row of data words, with a pointer to each of `targets`; returns their references."""
        width = data.shape[1] + len(targets)
        words, at = np.zeros(len(data) * width, np.int64), np.arange(len(data)) * width
        self._place(words, self._words, at, data, targets)
        size = data.shape[1] | len(targets) << 16
        return np.stack([self._append(words) + at, np.full_like(at, STRUCT), np.full_like(at, size)], axis=1)

    def lists(self, counts: np.ndarray, data: np.ndarray, targets: list[np.ndarray]) -> np.ndarray:
        """As `structs`, but cuts the rows into lists of `counts` structs, and returns the lists' references."""
        width, counts = data.shape[1] + len(targets), counts.astype(np.int64)
        tags = (np.cumsum(counts) - counts) * width + np.arange(len(counts))
        words = np.zeros(len(data) * width + len(counts), np.int64)
        words[tags] = counts << 2 | data.shape[1] << 32 | len(targets) << 48
        at = np.arange(len(data)) * width + np.repeat(np.arange(len(counts)) + 1, counts)
        self._place(words, self._words, at, data, targets)
        return np.stack([self._append(words) + tags, np.full_like(tags, LIST), counts * width << 3 | COMPOSITE], axis=1)

    def finish(self, entry: np.ndarray) -> bytes:
        """The segment, whose first word points to the object `entry`."""
        self._parts[0][0] = pointer(0, *entry)
        return b"".join(part.data for part in self._parts)
