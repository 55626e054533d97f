"""Branches, loops and variables of the emitted code."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ipu_device.simulator.tile.native.values import I32, I64, Value, builders, constant


class Variable:
    def __init__(self, initial: Value):
        builder, self._initial = builders[-1], initial
        with builder.goto_entry_block():
            self._place = builder.alloca(initial.kind)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(builders[-1].load(self._place))

    @value.setter
    def value(self, value: Any) -> None:
        builders[-1].store(self._initial.like(value).ref, self._place)


class Label:
    """A place in the routine to jump to."""

    def __init__(self) -> None:
        self._block = builders[-1].append_basic_block()

    def jump(self) -> None:
        builders[-1].branch(self._block)

    def place(self) -> None:
        """What is emitted next stands here. What came before must have jumped or returned."""
        builders[-1].position_at_end(self._block)


def scratch(size: int) -> Value:
    """The address of so many bytes that last until the routine returns."""
    with builders[-1].goto_entry_block():
        return Value(builders[-1].ptrtoint(builders[-1].alloca(I64, size // 8), I64))


def when(condition: Value) -> AbstractContextManager[Any]:
    return builders[-1].if_then(condition.ref)


def rarely(condition: Value) -> AbstractContextManager[Any]:
    """As `when`, but the code is laid out of the way."""
    return builders[-1].if_then(condition.ref, likely=False)


def stop_with(result: Any) -> None:
    """Returns from the routine."""
    builders[-1].ret(constant(builders[-1].function.return_value.type, 0).like(result).ref)


def patched(usual: Value, condition: Value, otherwise: Callable[[], Value]) -> Value:
    """`otherwise()` if the rare condition holds, and else `usual`."""
    result = Variable(usual)
    with rarely(condition):
        result.value = otherwise()
    return result.value


@contextmanager
def loop(condition: Callable[[], Value] | None = None) -> Iterator[None]:
    """Runs the block for as long as the condition holds, or until the routine returns."""
    builder = builders[-1]
    head, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    builder.cbranch(condition().ref, body, end) if condition else builder.branch(body)
    builder.position_at_end(body)
    yield
    builder.branch(head)
    builder.position_at_end(end)


@contextmanager
def repeat(count: Value | int) -> Iterator[Value]:
    """Runs the block for each 32-bit index below `count`."""
    index = Variable(constant(I32, 0))
    with loop(lambda: index.value < count):
        yield index.value
        index.value += 1
