"""Reading and printing IR, with source locations, limits and errors in place of tracebacks."""

import bisect
import contextlib
import difflib
import io
import math
import os
import re
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
    i64,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from ipu_dialects.base import Diagnostic, error_at
from ipu_dialects.mlir_syntax import MlirParser
from ipu_dialects.paths import find_files
from ipu_dialects.registry import DIALECTS, new_context
from ipu_dialects.settings import settings
from ipu_dialects.table import RowPrinter
from ipu_dialects.verification import verify
from ipu_target.errors import IpuError
from ipu_target.files import PathLike, read_text

MAX_NESTING = 48
MAX_OPS = 500_000
MAX_LITERAL_ELEMENTS = 1 << 24


class _Source:
    def __init__(self, text: str, name: str, first_line: int):
        self.name, self.first_line = StringAttr(name), first_line
        self.starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self.starts, offset) - 1
        return self.first_line + line, offset - self.starts[line] + 1

    def location(self, offset: int) -> FileLineColLoc:
        return FileLineColLoc(self.name, *map(IntAttr, self.line_and_column(offset)))

    def error(self, offset: int, message: str) -> Diagnostic:
        position = (self.name.data, *self.line_and_column(offset))
        return Diagnostic("{}:{}:{}".format(*position), position, message)


class _Parser(MlirParser):
    def __init__(self, text: str, source: _Source, allow_unregistered: bool):
        super().__init__(new_context(allow_unregistered), text, source.name.data)
        self.source, self.depth, self.op_count, self.op_start = source, 0, 0, 0

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        if self.depth >= MAX_NESTING:
            self.raise_error(f"nested more than {MAX_NESTING} deep")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def parse_optional_attribute(self) -> Attribute | None:
        with self._nested():
            attribute = super().parse_optional_attribute()
        # Release 0.1 printed mid's counts as `#builtin.int<2>`, which only xDSL knows.
        return IntegerAttr(attribute.data, i64) if isinstance(attribute, IntAttr) else attribute

    def parse_optional_region(self, arguments: Any = None) -> Region | None:
        with self._nested():
            return super().parse_optional_region(arguments)

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        if math.prod(type.get_shape()) > MAX_LITERAL_ELEMENTS:
            self.raise_error(f"a dense literal may have at most {MAX_LITERAL_ELEMENTS:,} elements")
        return type

    def _get_op_by_name(self, name: str) -> type[Operation]:
        known = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if known and not (issubclass(known, UnregisteredOp) and name.partition(".")[0] in DIALECTS):
            return known
        close = difflib.get_close_matches(name[:100], [op.name for op in self.ctx.loaded_ops], n=1, cutoff=0.8)
        advice = f"did you mean '{close[0]}'?" if close else "if a plug-in declares it, pass --load-plugin"
        self.raise_error(f"the op '{name}' is not registered; {advice}", self.op_start)

    def parse_operation(self) -> Operation:
        self.op_count += 1
        if self.op_count > MAX_OPS:
            self.raise_error(f"a module may have at most {MAX_OPS:,} ops")
        outer, self.op_start = self.op_start, self.pos
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = self.source.location(self.op_start)
        self.op_start = outer
        return op

    def blame_undefined_values(self) -> None:
        for name, values in self.forward_ssa_references.items():
            for value in values.values():
                for use in value.uses:
                    raise error_at(use.operation, f"%{name} is used but never defined")


def parse_module(text: str, name: str = "<input>", first_line: int = 1, allow_unregistered: bool = False) -> ModuleOp:
    """A verified module. `name` and `first_line` place the text for errors."""
    source = _Source(text, name, first_line)
    parser = None
    try:
        if re.fullmatch(r"(?:\s|//[^\n]*+)*+", text):
            return ModuleOp([])
        parser = _Parser(text, source, allow_unregistered)
        module = parser.parse_module()
    except Diagnostic as error:
        raise error if error.position or not parser else source.error(parser.op_start, error.message) from None
    except ParseError as error:
        if parser and error.msg.startswith("values used but not defined"):
            parser.blame_undefined_values()
        raise source.error(error.span.start, error.msg[:1000]) from None
    except RecursionError:
        raise source.error(parser.pos if parser else 0, "nested too deeply") from None
    except Exception as error:  # Attribute and op constructors refuse bad text with whatever exception suits them.
        raise source.error(parser.op_start if parser else 0, str(error)[:1000] or "malformed op") from None
    if isinstance(module.location, UnknownLoc):
        module.location = source.location(0)
    verify(module)
    settings(module)
    return module


def read_module(path: PathLike) -> ModuleOp:
    if os.fspath(path).endswith(".ipuexe"):
        raise IpuError(f"{path} is already a package; try 'ipu run' or 'ipu inspect'")
    module = parse_module(read_text(path), os.fspath(path))
    find_files(module, path)
    return module


def print_module(module: Operation, generic: bool = False, locations: bool = False, all_rows: bool = False) -> str:
    """With `all_rows`, long tables are written out and not packed."""
    stream = io.StringIO()
    printer = RowPrinter if all_rows else Printer
    printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
