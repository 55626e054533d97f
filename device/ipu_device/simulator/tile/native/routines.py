"""Routines of the emitted code, and the records and static data that they work on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from ipu_device.simulator.tile.native.flow import stop_with
from ipu_device.simulator.tile.native.values import F32, F64, I32, I64, Value, builders, constant, load, store


def _kind_of(dtype: np.dtype) -> Any:
    return {4: F32, 8: F64}[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)


class Record:
    """One item of a numpy structured type. `record["m", 3]` is an entry of an array field."""

    def __init__(self, address: Value, dtype: np.dtype):
        self.address, self.dtype = address, dtype

    def at(self, name: str, index: Any = 0) -> Value:
        """The address of a field, or of an entry of it."""
        fields: Any = self.dtype.fields
        field, offset = fields[name]
        return self.address + offset + self.address.like(index) * field.base.itemsize

    def part(self, name: str, index: Any) -> "Record":
        return Record(self.at(name, index), self.dtype[name].base)

    def _place(self, key: str | tuple[str, Any]) -> tuple[Value, Any]:
        name, index = key if isinstance(key, tuple) else (key, 0)
        return self.at(name, index), _kind_of(self.dtype[name].base)

    def __getitem__(self, key: str | tuple[str, Any]) -> Value:
        return load(*self._place(key))

    def __setitem__(self, key: str | tuple[str, Any], value: Any) -> None:
        address, kind = self._place(key)
        store(address, constant(kind, 0).like(value))


class Routine:
    """A function of the emitted code, which is emitted when it is first used.

    A parameter whose type is a numpy dtype is a Record. A body that returns nothing returns 0.
    """

    def __init__(self, body: Callable[..., Any], result: Any, parameters: Sequence[Any], inline: bool = False):
        self._body, self._parameters, self._inline = body, parameters, inline
        self._signature = ir.FunctionType(result, [I64 if isinstance(kind, np.dtype) else kind for kind in parameters])
        self._function: Any = None

    def emit(self, module: Any, name: str = "") -> Any:
        """A routine that is given a name can be called from outside."""
        if self._function is not None and self._function.module is module:
            return self._function
        function = self._function = ir.Function(module, self._signature, name or module.get_unique_name("routine"))
        function.linkage = "" if name else "internal"
        function.attributes.add("alwaysinline" if self._inline else "noinline")
        builders.append(builder := ir.IRBuilder(function.append_basic_block()))
        builder.branch(start := function.append_basic_block())  # Variables go in the entry block.
        builder.position_at_end(start)
        given = zip(map(Value, function.args), self._parameters, strict=True)
        result = self._body(*(Record(value, kind) if isinstance(kind, np.dtype) else value for value, kind in given))
        stop_with(0 if result is None else result)
        builders.pop()
        return function

    def _call(self, function: Any, arguments: Sequence[Any]) -> Value:
        plain = (each.address if isinstance(each, Record) else each for each in arguments)
        operands = [constant(kind, 0).like(each).ref for kind, each in zip(self._signature.args, plain, strict=True)]
        return Value(builders[-1].call(function, operands))

    def __call__(self, *arguments: Any) -> Value:
        return self._call(self.emit(builders[-1].module), arguments)

    def call_at(self, address: Value, *arguments: Any) -> Value:
        """Calls the routine at `address`, which has the same signature as this one."""
        return self._call(builders[-1].inttoptr(address.ref, self._signature.as_pointer()), arguments)


def routine(result: Any, *parameters: Any, inline: bool = False) -> Callable[[Callable[..., Any]], Routine]:
    return lambda body: Routine(body, result, parameters, inline)


def static(name: str, contents: int | np.ndarray | Sequence[Routine]) -> Value:
    """The address of data that lasts as long as the code: so many zero bytes, an array, or addresses of routines."""
    module = builders[-1].module
    if name not in module.globals:
        data = contents.tobytes() if isinstance(contents, np.ndarray) else contents
        length = data if isinstance(data, int) else len(data)
        kind = ir.ArrayType(ir.IntType(8) if isinstance(data, int | bytes) else I64, length)
        variable: Any = ir.GlobalVariable(module, kind, name)
        variable.linkage, variable.align = "internal", 64
        if isinstance(data, int | bytes):
            variable.initializer = ir.Constant(kind, None if isinstance(data, int) else bytearray(data))
        else:  # These routines may use the table too, so it is declared before they are emitted.
            variable.initializer = ir.Constant(kind, [each.emit(module).ptrtoint(I64) for each in data])
    return Value(builders[-1].ptrtoint(module.globals[name], I64))


def take_ticket(counter: Value) -> Value:
    """Adds 1 to the 32-bit counter at this address, and returns its old value. No two threads get the same."""
    pointer = builders[-1].inttoptr(counter.ref, I32.as_pointer())
    return Value(builders[-1].atomic_rmw("add", pointer, I32(1), "monotonic"))


def emit_module(**entries: Routine) -> str:
    """The IR of these routines, and of all that they use."""
    module = ir.Module()
    for name, entry in entries.items():
        entry.emit(module, name)
    return str(module)
