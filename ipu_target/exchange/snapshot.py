"""Snapshots (the transfers of some phases) and rows files (the same, with their rows), both JSON."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ipu_target import files, topology
from ipu_target.errors import IpuError, prefixed
from ipu_target.exchange.rows import Rows
from ipu_target.exchange.transfers import Transfer, Transfers
from ipu_target.files import PathLike
from ipu_target.memory import INTERLEAVED_START, SRAM_START
from ipu_target.topology import TILES

if TYPE_CHECKING:
    from ipu_target.exchange.scheduler import Schedule

SNAPSHOT_VERSION = 3
ROWS_VERSION = 1
MAX_FILE_BYTES = 1 << 28
MAX_JSON_OBJECTS = 5_000_000  # Parsing takes about 300 bytes for each.
MAX_PHASES = 100_000
MAX_ITERATIONS = 4096
MAX_SOURCE_ADDRESSES = 1 << 25
_WIDTHS = ("Word32", "Paired64")


@dataclass(frozen=True, eq=False)
class EncodedPhase:
    """A phase of a rows file. `rows` and `incoming_base` cover every logical tile.

    `patches` has a row for each word that changes between iterations: its index in `rows.words`, then its values.
    """

    name: str
    horizon: int
    transfers: Transfers
    rows: Rows
    incoming_base: np.ndarray
    patches: np.ndarray

    @staticmethod
    def of(name: str, transfers: Transfers, schedule: "Schedule") -> "EncodedPhase":
        tile, word, values = schedule.patches
        patches = np.column_stack((schedule.first[tile] + word, values))
        return EncodedPhase(name, schedule.horizon, transfers, schedule, np.zeros(TILES, np.int64), patches)


def read_snapshot(path: PathLike) -> list[tuple[str, Transfers]]:
    """Each phase's name and checked transfers. Listed widths are not kept: the scheduler chooses its own."""
    document = _load(path)
    with prefixed(path):
        if isinstance(document, dict) and "rows_version" in document:
            raise IpuError("this is a rows file, not a snapshot; `ipu compile --exchange-snapshot` writes one")
        _check_version(_get(document, "schema_version", int), SNAPSHOT_VERSION, "snapshot")
        tiles = _get(document, "tile_count", int)
        if not 1 <= tiles <= TILES:
            raise IpuError(f"tile_count must be in 1..{TILES}, got {tiles}")
        phases = []
        for name, phase in _phases(document, "phase"):
            with prefixed(f"phase {name}"):
                phases.append((name, _read_transfers(phase, tiles)))
        return phases


def write_snapshot(path: PathLike, phases: Iterable[Transfers], tiles: int = TILES) -> None:
    listed = [{"phase": index, "transfers": _transfers_json(transfers)} for index, transfers in enumerate(phases)]
    _store(path, {"schema_version": SNAPSHOT_VERSION, "tile_count": tiles, "phases": listed})


def read_rows(path: PathLike) -> list[EncodedPhase]:
    document = _load(path)
    with prefixed(path):
        if isinstance(document, dict) and "tile_count" in document:
            raise IpuError("this is a snapshot, not a rows file; make one with `ipu exchange schedule`")
        _check_version(_get(document, "rows_version", int, ROWS_VERSION), ROWS_VERSION, "rows file")
        phases = []
        for name, phase in _phases(document, "name"):
            with prefixed(f"phase {name}"):
                phases.append(_read_encoded(name, phase))
        return phases


def write_rows(path: PathLike, phases: Iterable[EncodedPhase]) -> None:
    _store(path, {"rows_version": ROWS_VERSION, "phases": [_encoded_json(phase) for phase in phases]})


def _load(path: PathLike) -> Any:
    data = files.read_bytes(path, MAX_FILE_BYTES)
    if data.startswith(b"\x1f\x8b"):
        inflater = zlib.decompressobj(wbits=31)
        try:
            data = inflater.decompress(data, MAX_FILE_BYTES)
        except zlib.error as error:
            raise IpuError(f"{path}: damaged gzip data: {error}") from None
        if not inflater.eof:
            raise IpuError(f"{path}: the gzip data is cut short, or holds more than {MAX_FILE_BYTES:,} bytes")
    if data.count(b"{") + data.count(b"[") > MAX_JSON_OBJECTS or data.count(b",") > 6 * MAX_JSON_OBJECTS:
        raise IpuError(f"{path}: more JSON than the limit of {MAX_JSON_OBJECTS:,} objects; use a file for each phase")
    try:
        return json.loads(files.decode_text(data, str(path)))
    except json.JSONDecodeError as error:
        raise IpuError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise IpuError(f"{path}: the JSON is nested too deeply, or has an overlong number") from None


def _store(path: PathLike, document: dict[str, Any]) -> None:
    data = json.dumps(document, separators=(",", ":")).encode() + b"\n"
    with files.atomic_write(path) as file:
        file.write(gzip.compress(data, 4, mtime=0) if str(path).endswith(".gz") else data)


def _check_version(version: int, known: int, kind: str) -> None:
    if version != known:
        advice = "upgrade ipu-compiler" if version > known else "write it again"
        raise IpuError(f"{kind} version {version} is not supported, only version {known}; {advice}")


def _get(record: Any, key: str, kind: type, default: Any = None) -> Any:
    if type(record) is not dict:
        raise IpuError(f'expected an object with "{key}", got {_show(record)}')
    value = record.get(key, default)
    if type(value) is not kind or (kind is int and abs(value) >= 1 << 40):
        got = f"got {_show(value)}" if key in record else "but it is missing"
        raise IpuError(f'"{key}" must be {"a list" if kind is list else "an integer below 2^40"}, {got}')
    return value


def _words(values: list[Any], what: str) -> list[int]:
    for value in values:
        if type(value) is not int or not 0 <= value < 1 << 32:
            raise IpuError(f"{what} must be 32-bit unsigned integers, got {_show(value)}")
    return values


def _show(value: Any) -> str:
    return {list: "a list", dict: "an object"}.get(type(value)) or json.dumps(value)[:40]


def _phases(document: Any, key: str) -> Iterator[tuple[str, Any]]:
    phases = _get(document, "phases", list)
    if len(phases) > MAX_PHASES:
        raise IpuError(f"{len(phases):,} phases are more than the limit of {MAX_PHASES:,}")
    for index, phase in enumerate(phases):
        name = phase.get(key) if isinstance(phase, dict) else None
        yield str(name if isinstance(name, int) or (isinstance(name, str) and name.isprintable()) else index), phase


def _read_transfer(record: Any) -> Transfer:
    addresses = _words(_get(record, "source_addresses", list), '"source_addresses"')
    if not 1 <= len(addresses) <= MAX_ITERATIONS:
        raise IpuError(f'"source_addresses" needs 1 to {MAX_ITERATIONS} entries, one for each iteration')
    if record.get("width", _WIDTHS[0]) not in _WIDTHS:
        raise IpuError(f'"width" must be {" or ".join(_WIDTHS)}, got {_show(record["width"])}')
    receivers = [(_get(to, "tile", int), _get(to, "address", int)) for to in _get(record, "destinations", list)]
    words = _get(record, "words", int)
    if record.get("width") == "Paired64" and (words % 2 or any(a % 8 for a in addresses + [a for _, a in receivers])):
        raise IpuError("a Paired64 transfer needs an even number of words and addresses that are multiples of 8")
    return _get(record, "source", int), addresses, words, receivers


def _read_transfers(phase: Any, tiles: int) -> Transfers:
    listed: list[Any] = []
    iterations = 1
    for index, record in enumerate(_get(phase, "transfers", list)):
        try:
            listed.append(_read_transfer(record))
            count = len(listed[-1][1])
            if count != iterations and min(count, iterations) > 1:
                raise IpuError(f"it has {count} source addresses, but earlier transfers have {iterations}")
            iterations = max(iterations, count)
        except IpuError as error:
            raise IpuError(f"transfer {index}: {error}") from None
    if len(listed) * iterations > MAX_SOURCE_ADDRESSES:
        raise IpuError(f"transfers times iterations come to more than the limit of {MAX_SOURCE_ADDRESSES:,}")
    transfers = Transfers.of(listed)
    transfers.check(tiles)
    return transfers


def _transfers_json(transfers: Transfers) -> list[dict[str, Any]]:
    receivers = [
        {"tile": t, "address": a} for t, a in zip(transfers.tile.tolist(), transfers.address.tolist(), strict=True)
    ]
    columns = transfers.source, transfers.source_addresses, transfers.words, transfers.first[:-1], transfers.first[1:]
    return [
        {
            "source": source,
            "source_addresses": at,
            "destinations": receivers[first:end],
            "words": words,
            "width": "Word32",
        }
        for source, at, words, first, end in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _read_encoded(name: str, phase: Any) -> EncodedPhase:
    transfers = _read_transfers(phase, TILES)
    rows: list[list[int]] = [[] for _ in range(TILES)]
    incoming_base, patches = np.zeros(TILES, np.int64), []
    for record in _get(phase, "tiles", list):
        tile = _get(record, "logical", int)
        with prefixed(f"tile {tile}"):
            if not 0 <= tile < TILES or rows[tile]:
                raise IpuError(f"each tile must be in 0..{TILES - 1}, and be listed once")
            if _get(record, "physical", int, topology.physical(tile)) != topology.physical(tile):
                raise IpuError(f"its physical number is {topology.physical(tile)}, not {record['physical']}")
            rows[tile] = _words(_get(record, "row", list), '"row"')
            if not 0 < 4 * len(rows[tile]) <= INTERLEAVED_START - SRAM_START:
                raise IpuError("the row is empty, or longer than the memory that can hold code")
            incoming_base[tile] = _get(record, "incoming_base", int, 0)
            for patch in _get(record, "patches", list, []):
                word, values = _get(patch, "word", int), _words(_get(patch, "values", list), '"values"')
                if not 0 <= word < len(rows[tile]) or len(values) != transfers.iterations:
                    raise IpuError(f"a patch needs a word of the row and {transfers.iterations} values")
                patches.append([tile, word, *values])
    encoded, table = Rows.of(rows), np.array(patches, np.int64).reshape(-1, 2 + transfers.iterations)
    table[:, 1] += encoded.first[table[:, 0]]
    return EncodedPhase(name, _get(phase, "horizon", int), transfers, encoded, incoming_base, table[:, 1:])


def _encoded_json(phase: EncodedPhase) -> dict[str, Any]:
    tiles: dict[int, dict[str, Any]] = {}
    for tile in np.flatnonzero(phase.rows.row_bytes).tolist():
        base, row = int(phase.incoming_base[tile]), phase.rows.row(tile).tolist()
        tiles[tile] = {"logical": tile, "physical": topology.physical(tile), "incoming_base": base, "row": row}
    owners = np.searchsorted(phase.rows.first, phase.patches[:, 0], "right") - 1
    for tile, (word, *values) in zip(owners.tolist(), phase.patches.tolist(), strict=True):
        tiles[tile].setdefault("patches", []).append({"word": word - int(phase.rows.first[tile]), "values": values})
    transfers = _transfers_json(phase.transfers)
    return {"name": phase.name, "horizon": phase.horizon, "transfers": transfers, "tiles": list(tiles.values())}
