"""Attributes for bulk data: tables of per-tile rows, and lists of tiles.

One op stands for a step of the whole chip, so whatever differs from tile to tile is a row of numpy columns here.
"""

import base64
import functools
import re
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

from ipu_dialects.record import RecordAttr
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_END, SRAM_START

__all__ = ["RecordAttr", "RowPrinter", "Table", "TableAttr", "TilesAttr"]

READABLE_ROWS = 64
MAX_CELLS = 1 << 27
MAX_TILES = 1 << 16
INT32 = np.iinfo(np.int32)
WORD_COLUMNS = ("tile", "word")
_ROW = re.compile(r"(?:\s|//[^\n]*+)*+\[((?:[^\[\]/]|//[^\n]*+)*+)\]")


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


@functools.lru_cache(maxsize=1 << 16)
def _cell(text: str) -> int:
    """A cell in hex gives its bits."""
    if not re.fullmatch(r"\s*(-?\d+|-?0x[0-9a-fA-F]+)\s*", text):
        raise ValueError(f"expected an integer, got '{text.strip()}'")
    value = int(text, 16 if "x" in text else 10)
    if not INT32.min <= value <= (0xFFFFFFFF if "x" in text else INT32.max):
        raise ValueError(f"{value} does not fit in a table's 32-bit cell")
    return value - (1 << 32) if value > INT32.max else value


@functools.lru_cache(maxsize=1 << 16)
def _instruction_cells(text: str) -> list[int]:
    from ipu_dialects.row_text import words_of

    return [_cell(hex(word)) for word in words_of(text)]


def _parse_rows(parser: AttrParser, names: tuple[str, ...]) -> Table:
    """Reads the text itself, since a table may have millions of cells and the lexer is slow."""
    rows: list[list[int]] = []
    position = parser.pos
    while row := _ROW.match(parser.lexer.input.content, position):
        cells, position = re.sub("//.*", "", row[1]).split(","), row.end()
        try:
            if len(cells) != len(names):
                raise ValueError(f"expected {len(names)} values in row {len(rows)}, got {len(cells)}")
            if names == WORD_COLUMNS and cells[1].strip()[:1].isalpha():
                rows += [[_cell(cells[0]), word] for word in _instruction_cells(cells[1])]
            else:
                rows.append([_cell(cell) for cell in cells])
        except ValueError as error:
            parser.raise_error(str(error), row.start(1) - 1)
    parser._resume_from(position)
    return Table.from_rows(names, rows)


def _cell_texts(name: str, column: NDArray[np.int32]) -> list[str]:
    """Words are written in hex, and so is a call's register that holds an address in every row."""
    if name == "word":
        return [f"{word:#010x}" for word in column.view(np.uint32).tolist()]
    is_address = re.fullmatch(r"m\d+|address", name) and ((column >= SRAM_START) & (column <= SRAM_END)).all()
    return list(map(hex if is_address else str, column.tolist()))


class RowPrinter(Printer):
    """A printer that writes out every table, however long."""


@irdl_attr_definition
class TableAttr(Data[Table]):
    """A table: `<(tile, words) [0, 16] [1, 8]>`, or `<(tile, words) 1472 rows "...">` when it is long.

    Exchange rows are written as instructions. The string is base64 of zlib of the differences down each column.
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
            return _parse_rows(parser, names)

    def print_parameter(self, printer: Printer, instructions: bool = False) -> None:
        """With `instructions`, the table is the (tile, word) of exchange rows."""
        table = self.data
        with printer.in_angle_brackets(), printer.indented():
            printer.print_string(f"({', '.join(table.names)})")
            if len(table) > READABLE_ROWS and not isinstance(printer, RowPrinter):
                printer.print_string(f' {len(table)} rows "{_pack(table)}"')
            elif instructions and len(table):
                from ipu_dialects.row_text import row_lines

                printer.print_string("".join(f"\n{line}" for line in row_lines(*table.columns)) + "\n")
            else:
                rows = zip(*map(_cell_texts, table.names, table.columns), strict=True)
                separator = "\n" if len(table) > 1 else " "
                printer.print_string("".join(f"{separator}[{', '.join(row)}]" for row in rows))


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
