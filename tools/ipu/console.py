"""What both commands share at the terminal: exit statuses, errors with their source line, tables and progress."""

import argparse
import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

from ipu_target.errors import IpuError, UsageError, printable
from ipu_target.files import read_text

T = TypeVar("T")
INTERNAL_ERROR = 70
EXCERPT_COLUMNS = 160
SOURCES: dict[str, str] = {}
"""The text of inputs that cannot be read a second time, such as standard input."""


def _excerpt(name: str, line: int, column: int) -> list[str]:
    try:
        text = SOURCES[name] if name in SOURCES else read_text(name) if os.path.isfile(name) else ""
    except IpuError:
        return []
    lines = text.split("\n", max(line, 0))
    if not text or not 1 <= line <= len(lines) or not 1 <= column <= len(lines[line - 1]) + 1:
        return []
    start = max(0, column - EXCERPT_COLUMNS // 2) if len(lines[line - 1]) > EXCERPT_COLUMNS else 0
    shown = printable(lines[line - 1][start : start + EXCERPT_COLUMNS].replace("\t", " "))
    return [shown, " " * (column - 1 - start) + "^"]


def show(error: Exception) -> None:
    """Prints an error, warning or remark to stderr, with the source line that it points at."""
    first, *rest = map(printable, str(error).split("\n"))
    position = getattr(error, "position", None)
    if not hasattr(error, "severity"):
        first = f"error: {first}"
    print(first, *(_excerpt(*position) if position else []), *rest, sep="\n", file=sys.stderr)


def _internal_error(error: Exception) -> None:
    import traceback

    traceback.print_exception(error)
    print("internal error: this is a fault in the compiler or a plug-in, not in your input", file=sys.stderr)


def exit_status(command: Callable[[], int]) -> int:
    """Runs a command, and turns whatever stops it into a message and an exit status."""
    status = 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names come in any script, and stdout need not be UTF-8.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command()
        sys.stdout.flush()
        return status
    except IpuError as error:
        show(error)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        _silence_stdout()
        return status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except MemoryError:
        print("error: this machine ran out of memory", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error.filename or 'output'}: {error.strerror or error}", file=sys.stderr)
        _silence_stdout()
        return 1
    except Exception as error:
        _internal_error(error)
        return INTERNAL_ERROR


def _silence_stdout() -> None:
    """Python flushes stdout once more on exit, which would fail again."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def new_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(name, description=description, formatter_class=formatter, allow_abbrev=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: dict[str, Any]) -> None:
    """Prints one JSON object. A number that is not finite becomes null, as JSON has no such numbers."""
    print(json.dumps(_finite(value), indent=2))


def print_fields(fields: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in fields)
    print(*(printable(f"{name:{width}}  {text}") for name, text in fields), sep="\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    for row in cells:
        table.add_row(*row)
    for column, texts in zip(table.columns, zip(*cells, strict=False), strict=False):
        column.overflow = "fold"
        if all(re.fullmatch(r"[-+]?[\d,.]*[%x]?", text) for text in texts):
            column.justify = "right"
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    with console.capture() as capture:
        console.print(table)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")


_display: list[Any] = []


@contextmanager
def meter(description: str) -> Iterator[Callable[[float, float | None], None]]:
    """Gives a function of (done, total) that moves a bar on stderr, if that is a terminal. Bars nest."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    if outermost := not _display:
        columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()  # Steps are too unequal for a forecast.
        console, shared = Console(stderr=True), sys.stdout.isatty()
        _display.append(Progress(*columns, console=console, transient=True, redirect_stdout=shared))
        _display[0].start()
    display = _display[0]
    task = display.add_task(description, total=None)
    try:
        yield lambda done, total: display.update(task, completed=done, total=total)
    finally:
        display.remove_task(task)
        if outermost:
            _display.pop().stop()


def progress(items: Iterable[T], description: str) -> Iterator[T]:
    """Yields `items`, moving a meter."""
    total = len(items) if isinstance(items, Sized) else None
    with meter(description) as advance:
        for done, item in enumerate(items):
            advance(done, total)
            yield item
