"""Counts edits to our ops, so that "has anything changed?" can be answered without looking at the IR.

xDSL tells nobody when an op is relinked, or when its operands, results or properties are set.
"""

from collections.abc import Callable
from typing import Any

EDITS = [0]
"""One count for the whole process."""


def _counting(method: Callable[..., Any]) -> Any:
    def counted(*arguments: Any, **named: Any) -> Any:
        EDITS[0] += 1
        return method(*arguments, **named)

    return counted


class _CountedDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = _counting(dict.__setitem__)
    __delitem__ = _counting(dict.__delitem__)
    __ior__ = _counting(dict.__ior__)
    clear = _counting(dict.clear)
    pop = _counting(dict.pop)
    popitem = _counting(dict.popitem)
    setdefault = _counting(dict.setdefault)
    update = _counting(dict.update)


class CountsEdits:
    """A base of ops. While `EDITS` stays the same, no such op has changed."""

    def __setattr__(self, name: str, value: Any) -> None:
        EDITS[0] += 1
        object.__setattr__(self, name, _CountedDict(value) if name in ("properties", "attributes") else value)
