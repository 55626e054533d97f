"""Attributes for bulk data: tables of per-tile rows, lists of tiles, and plain records.

One op stands for a step of the whole chip, so whatever differs from tile to tile is a row of numpy columns here.
"""

import base64
import json
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ipu_target.errors import IpuError

READABLE_ROWS = 64
MAX_CELLS = 1 << 27
MAX_TILES = 1 << 16
MAX_RECORD_DEPTH = 64
INT32 = np.iinfo(np.int32)


@dataclass(frozen=True)
class Table:
    """Immutable named int32 columns of one length. `table["tile"]` is a read-only view of a column."""

    names: tuple[str, ...]
    cells: bytes

    @staticmethod
    def of(columns: Mapping[str, ArrayLike] | None = None, /, **more: ArrayLike) -> "Table":
        """Builds a table from arrays. A scalar fills its column; a uint32 column keeps its bits."""
        named = {name: np.asarray(column) for name, column in {**(columns or {}), **more}.items()}
        (rows,) = np.broadcast_shapes((1,), *(column.shape for column in named.values()))
        cells = np.empty((len(named), rows), "<i4")
        for index, (name, column) in enumerate(named.items()):
            wide = column.size and column.dtype not in (np.int32, np.uint32)
            if wide and not INT32.min <= column.min() <= column.max() <= INT32.max:
                raise IpuError(f"column '{name}' of a table has a value that does not fit in 32 bits")
            cells[index] = column
        return Table(tuple(named), cells.tobytes())

    @staticmethod
    def from_rows(names: Iterable[str], rows: ArrayLike) -> "Table":
        names = tuple(names)
        return Table.of(dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True)))

    @staticmethod
    def concatenate(tables: Iterable["Table"]) -> "Table":
        first, *rest = tables
        assert all(table.names == first.names for table in rest)
        return Table(first.names, np.hstack([table.columns for table in (first, *rest)]).tobytes())

    @cached_property
    def columns(self) -> NDArray[np.int32]:
        """All cells, indexed by [column, row]."""
        return np.frombuffer(self.cells, "<i4").reshape(len(self.names), len(self))

    def __len__(self) -> int:
        return len(self.cells) // (4 * len(self.names))

    def __getitem__(self, name: str) -> NDArray[np.int32]:
        return self.columns[self.names.index(name)]

    def __repr__(self) -> str:
        return f"Table({', '.join(self.names)}; {len(self)} rows)"

    def take(self, rows: Any) -> "Table":
        """The rows that a mask, a slice or an index array selects."""
        return Table(self.names, self.columns[:, rows].tobytes())

    def replace(self, **columns: ArrayLike) -> "Table":
        return Table.of({name: self[name] for name in self.names} | columns)


def _parse_cell(parser: AttrParser) -> int:
    value = parser.parse_integer(allow_boolean=False)
    if not INT32.min <= value <= INT32.max:
        parser.raise_error(f"{value} does not fit in a table's 32-bit cell")
    return value


def _pack(table: Table) -> str:
    # Columns mostly count upwards, so their differences compress far better than they do.
    steps = np.diff(table.columns, axis=1, prepend=np.int32(0))
    return base64.b64encode(zlib.compress(steps.tobytes(), 1)).decode()


def _parse_packed(parser: AttrParser, names: tuple[str, ...], rows: int) -> Table:
    parser.parse_keyword("rows")
    size = 4 * rows * len(names)
    if size > 4 * MAX_CELLS:
        parser.raise_error(f"a table may have at most {MAX_CELLS:,} cells")
    start, stream = parser.pos, zlib.decompressobj()
    try:
        steps = stream.decompress(base64.b64decode(parser.parse_str_literal(), validate=True), size + 1)
    except (ValueError, zlib.error):
        steps = b""
    if len(steps) != size or not stream.eof:
        parser.raise_error(f"the packed data is not that of {rows} rows of {len(names)} columns", start)
    columns = np.frombuffer(steps, "<i4").reshape(len(names), rows)
    return Table(names, np.cumsum(columns, axis=1, dtype="<i4").tobytes())


@irdl_attr_definition
class TableAttr(Data[Table]):
    """A table: `<(tile, words) [0, 16] [1, 8]>`, or `<(tile, words) 1472 rows "...">` when it is long.

    The string is base64 of zlib of the differences down each column.
    """

    name = "low.rows"

    def census(self) -> tuple[int, int]:
        return len(self.data), len(self.data.cells)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Table:
        with parser.in_angle_brackets():
            names = tuple(parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_identifier))
            if not names or len(set(names)) < len(names):
                parser.raise_error("expected at least one column, and no name twice")
            if (count := parser.parse_optional_integer(allow_boolean=False, allow_negative=False)) is not None:
                return _parse_packed(parser, names, count)
            rows: list[list[int]] = []
            square = parser.Delimiter.SQUARE
            while (row := parser.parse_optional_comma_separated_list(square, lambda: _parse_cell(parser))) is not None:
                if len(row) != len(names):
                    parser.raise_error(f"expected {len(names)} values in row {len(rows)}, got {len(row)}")
                rows.append(row)
            return Table.from_rows(names, rows)

    def print_parameter(self, printer: Printer) -> None:
        table = self.data
        with printer.in_angle_brackets(), printer.indented():
            printer.print_string(f"({', '.join(table.names)})")
            if len(table) > READABLE_ROWS:
                printer.print_string(f' {len(table)} rows "{_pack(table)}"')
                return
            for row in table.columns.T.tolist():
                printer.print_string(f"\n{row}" if len(table) > 1 else f" {row}")


@irdl_attr_definition
class TilesAttr(Data[bytes]):
    """An ordered list of logical tiles, with runs written as half-open ranges: `<0:64, 70>`."""

    name = "low.tiles"

    @staticmethod
    def of(tiles: ArrayLike) -> "TilesAttr":
        return TilesAttr(np.asarray(tiles, "<i4").tobytes())

    @cached_property
    def array(self) -> NDArray[np.int32]:
        return np.frombuffer(self.data, "<i4")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        tiles: list[int] = []

        def parse_run() -> None:
            start = _parse_cell(parser)
            stop = _parse_cell(parser) if parser.parse_optional_punctuation(":") else start + 1
            if not 0 <= start < stop <= MAX_TILES or len(tiles) + stop - start > MAX_TILES:
                parser.raise_error(f"expected a tile or a rising range of tiles, and at most {MAX_TILES} in all")
            tiles.extend(range(start, stop))

        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_run)
        return TilesAttr.of(tiles).data

    def print_parameter(self, printer: Printer) -> None:
        tiles = self.array
        starts = np.flatnonzero(np.diff(tiles, prepend=-2) != 1)
        runs = zip(tiles[starts].tolist(), np.diff(starts, append=len(tiles)).tolist(), strict=True)
        text = ", ".join(f"{first}:{first + count}" if count > 1 else str(first) for first, count in runs)
        printer.print_string(f"<{text}>")


_KEYWORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "minus_inf": -math.inf, "nan": math.nan}


def _parse_value(parser: AttrParser, depth: int) -> Any:
    def parse_entry() -> tuple[str, Any]:
        key = parser.parse_identifier_or_str_literal()
        parser.parse_punctuation("=")
        return key, _parse_value(parser, depth + 1)

    if depth > MAX_RECORD_DEPTH:
        parser.raise_error(f"a record may nest at most {MAX_RECORD_DEPTH} deep")
    if (entries := parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse_entry)) is not None:
        return dict(entries)
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_value(parser, depth + 1))
    if items is not None:
        return items
    if (keyword := parser.parse_optional_keyword_in(_KEYWORDS)) is not None:
        return _KEYWORDS[keyword]
    text = parser.parse_optional_str_literal()
    return parser.parse_number() if text is None else text


def _print_value(printer: Printer, value: Any) -> None:
    def print_entry(key: str) -> None:
        printer.print_identifier_or_string_literal(key)
        printer.print_string(" = ")
        _print_value(printer, value[key])

    if isinstance(value, dict):
        with printer.in_braces():
            printer.print_list(value, print_entry)
    elif isinstance(value, list):
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: _print_value(printer, item))
    elif isinstance(value, str):
        printer.print_string_literal(value)
    elif isinstance(value, float) and math.isfinite(value):
        text = repr(value)
        printer.print_string(text if "." in text else text.replace("e", ".0e"))  # MLIR wants the point.
    else:
        printer.print_string(str(value).lower().replace("-inf", "minus_inf"))


@irdl_attr_definition
class RecordAttr(Data[str]):
    """JSON-like data that another layer gives meaning to, such as a kernel's specialisation: `<["add", {n = 4}]>`."""

    name = "low.record"

    @staticmethod
    def of(value: Any) -> "RecordAttr":
        """Holds plain data, or an object whose `to_json` gives text. `data` is then what its `from_json` takes."""
        return RecordAttr(json.dumps(json.loads(value.to_json()) if hasattr(value, "to_json") else value))

    @cached_property
    def value(self) -> Any:
        """The data. It is shared between readers, who must not change it."""
        return json.loads(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return json.dumps(_parse_value(parser, 0))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_value(printer, self.value)
