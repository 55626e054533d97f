"""A record as JSON data, and how two records differ."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ipu_target.errors import IpuError
from ipu_target.records.model import Record


class Difference(NamedTuple):
    """A field such as `slots[3].layout`, and its two values. None stands for an entry that one record lacks."""

    field: str
    first: Any
    second: Any


def to_json(record: Record) -> dict[str, Any]:
    head = {
        "record": record.kind,
        "version": record.format_version,
        "op_count": record.op_count,
        "value_count": record.value_count,
    }
    return head | dataclasses.asdict(getattr(record, record.kind))


def _compare(field: str, first: Any, second: Any) -> Iterator[Difference]:
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first:
            yield from _compare(f"{field}.{key}".lstrip("."), first[key], second[key])
    elif isinstance(first, list) and isinstance(second, list):
        for index, pair in enumerate(itertools.zip_longest(first, second)):
            yield from _compare(f"{field}[{index}]", *pair)
    else:
        yield Difference(field, first, second)


def differences(first: Record, second: Record) -> list[Difference]:
    if first.kind != second.kind:
        raise IpuError(f"a {first.kind} record cannot be compared with a {second.kind} record; give two of one kind")
    return list(_compare("", to_json(first), to_json(second)))
