"""Profiles to bytes and back."""

from itertools import pairwise

import numpy as np

import ipu_schemas
from ipu_target.errors import IpuError, prefixed
from ipu_target.files import PathLike, atomic_write, read_bytes
from ipu_target.package.rules import check_buffer
from ipu_target.profile.model import (
    ACTIVITY,
    ACTIVITY_KINDS,
    KINDS,
    MAX_SAMPLES,
    SAMPLE,
    STEP,
    Metadata,
    Profile,
    Program,
)
from ipu_target.topology import TILES
from ipu_target.wire.bulk import FAR, Lists, Message, SegmentWriter, Structs, frame
from ipu_target.wire.fields import Loader, reading, store
from ipu_target.wire.seal import Bytes

SCHEMA_VERSION = 5
FORMAT_VERSION = 2
MAX_PROFILE_BYTES = 1 << 30
_WRAP = 0xFFFFFFFF
# The data section of a Step.
_STEP_DATA = np.dtype([(name, STEP[name]) for name in ("local_index", "phase", "iteration", "kind", "horizon")], True)


def _words(table: np.ndarray, width: int) -> np.ndarray:
    """The rows of a structured array as `width` data words each."""
    words = np.zeros((len(table), 8 * width), np.uint8)
    words[:, : table.itemsize] = np.ascontiguousarray(table).view(np.uint8).reshape(len(table), table.itemsize)
    return words.view("<i8")


def _write_steps(writer: SegmentWriter, profile: Profile) -> np.ndarray:
    texts = writer.texts([text for pairs in profile.metadata for pair in pairs for text in pair])
    counts = np.array([len(pairs) for pairs in profile.metadata])
    metadata = writer.lists(counts, np.zeros((counts.sum(), 0)), [texts[0::2], texts[1::2]])
    activities = writer.lists(np.diff(profile.activity_first), _words(profile.activities, 2), [])
    steps, data = profile.steps, np.zeros(len(profile.steps), _STEP_DATA)
    for name in _STEP_DATA.names or ():
        data[name] = steps[name]
    operations, kernels = writer.texts(profile.operations), writer.texts(profile.kernels)
    targets = {"operation": operations, "kernel": kernels, "metadata": metadata, "activities": activities}
    return writer.structs(_words(data, 3), [references[steps[name]] for name, references in targets.items()])


def _tiles_segment(profile: Profile) -> bytes:
    writer, samples = SegmentWriter(), profile.samples
    steps = _write_steps(writer, profile)
    counts = np.bincount(samples["tile"], minlength=len(profile.tiles))
    times = samples["start"] & _WRAP | samples["end"] << 32
    lists = writer.lists(counts, times[:, None], [steps[samples["step"]]])
    return writer.finish(writer.lists(np.array([len(counts)]), profile.tiles[:, None], [lists])[0])


def encode_profile(profile: Profile) -> bytearray:
    """pycapnp writes the root, and the samples follow in a segment of their own, written in bulk."""
    root = ipu_schemas.load("profile").Profile.new_message(schemaVersion=SCHEMA_VERSION, clockHz=profile.clock_hz)
    if profile.program:
        root.formatVersion = FORMAT_VERSION
        store(root.init("program"), profile.program)
    segments = root.to_segments()
    data = frame([*segments, _tiles_segment(profile)])
    message = Message(data)
    message.words[message.root.starts + message.root.data_words] = FAR | len(segments) << 32
    return data


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise IpuError(f"invalid profile: {problem}")


def _shared(lists: Lists) -> tuple[Lists, np.ndarray]:
    """The distinct lists, with all the empty ones as one, and which of them each list is."""
    _, first, inverse = np.unique(lists.heads.starts * (lists.counts > 0), return_index=True, return_inverse=True)
    return lists[first], inverse


def _read_metadata(steps: Structs) -> tuple[list[Metadata], np.ndarray]:
    lists, inverse = _shared(steps.lists(2))
    entries = lists.elements()
    (names, name_codes), (values, value_codes) = entries.text(0), entries.text(1)
    pairs = [(names[name], values[value]) for name, value in zip(name_codes, value_codes, strict=True)]
    found: dict[Metadata, int] = {}
    bounds = pairwise([0, *np.cumsum(lists.counts).tolist()])
    codes = np.array([found.setdefault(tuple(pairs[start:end]), len(found)) for start, end in bounds], np.int32)
    return list(found), codes[inverse]


def _read_samples(entries: Structs, counts: np.ndarray) -> np.ndarray:
    """Unwraps the 32-bit counters: a tile's samples are in order, and the tiles start within 2^31 of each other."""
    samples = np.zeros(len(entries), SAMPLE)
    samples["tile"] = np.repeat(np.arange(len(counts)), counts)
    start, end = entries.number(0, 4), entries.number(4, 4)
    counts = counts[counts > 0]
    first = np.cumsum(counts) - counts
    elapsed = np.cumsum(np.diff(start, prepend=start[:1]), dtype=np.int64)
    offsets = (start[first] - start[0]).astype(np.int32).astype(np.int64)
    samples["start"] = elapsed + np.repeat(offsets - offsets.min() - elapsed[first], counts)
    samples["end"] = samples["start"] + (end - start)
    return samples


def _read_program(data: Bytes, root: Structs, tiles: int) -> Program | None:
    if (version := int(root.number(4, 4)[0])) > FORMAT_VERSION:
        raise IpuError(
            f"the profile has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade ipu-compiler"
        )
    if not version:
        return None
    with reading(ipu_schemas.load("profile").Profile, data) as reader:
        program: Program = Loader().record(reader.program, Program)
    _require(0 <= program.summary.estimated_share <= 1, "the estimated share is not between 0 and 1")
    for buffer in program.buffers:
        check_buffer(buffer, tiles)
    for code in program.code:
        _require(code.step < len(program.steps), "code is counted for a step that does not exist")
        _require(len(code.words) == 2 * len(code.counts) == 2 * len(code.addresses), "counts do not match their code")
    return program


def _decode(data: Bytes) -> Profile:
    root = Message(data).root
    _require(root.pointer_words[0] < 12, "this is a package; `ipu run --profile` makes a profile from one")
    if not 1 <= (version := int(root.number(0, 4)[0])) <= SCHEMA_VERSION:
        raise IpuError(f"the profile has schema version {version}, and this release reads 1 to {SCHEMA_VERSION}")
    _require(clock_hz := int(root.number(8, 8)[0]), "the clock rate is 0")
    tiles = root.lists(0).elements()
    numbers, lists = tiles.number(0, 4).astype(np.int64), tiles.lists(0)
    _require((numbers < TILES).all() and len(set(numbers)) == len(numbers), "a tile is repeated or does not exist")
    _require(0 < lists.counts.sum() <= MAX_SAMPLES, f"it must hold from 1 to {MAX_SAMPLES:,} samples")
    entries = lists.elements()
    samples, described = _read_samples(entries, lists.counts), entries.child(0)
    _, first, samples["step"] = np.unique(described.starts, return_index=True, return_inverse=True)
    described, steps = described[first], np.zeros(len(first), STEP)
    steps[list(_STEP_DATA.names or ())] = described.table(_STEP_DATA)
    operations, steps["operation"] = described.text(0)
    kernels, steps["kernel"] = described.text(1)
    metadata, steps["metadata"] = _read_metadata(described)
    intervals, steps["activities"] = _shared(described.lists(3))
    activities = intervals.elements().table(ACTIVITY)
    activities["paired"] &= 1
    _require((steps["kind"] < len(KINDS)).all(), "a step is of an unknown kind")
    _require((activities["kind"] < len(ACTIVITY_KINDS)).all(), "an exchange activity is of an unknown kind")
    bounds, program = np.r_[0, np.cumsum(intervals.counts)], _read_program(data, root, len(numbers))
    return Profile(clock_hz, numbers, samples, steps, operations, kernels, metadata, activities, bounds, program)


def decode_profile(data: Bytes, name: str = "profile") -> Profile:
    """The profile in `data`, ours or one of osmarks/ipu-stack. Errors begin with `name`."""
    with prefixed(name):
        return _decode(data)


def read_profile(path: PathLike) -> Profile:
    return decode_profile(read_bytes(path, MAX_PROFILE_BYTES), str(path))


def write_profile(profile: Profile, path: PathLike) -> None:
    data = encode_profile(profile)
    with atomic_write(path) as file:
        file.write(data)
