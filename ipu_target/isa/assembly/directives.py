"""The directives for sections, symbols and data. Each takes the output and the text of its arguments."""

import functools
import re
import struct
import warnings
from collections.abc import Callable

from ipu_target.errors import IpuError
from ipu_target.isa.assembly.expressions import Address, Expression, parse
from ipu_target.isa.assembly.output import Output
from ipu_target.isa.assembly.source import arguments, identifier, string, unquoted
from ipu_target.isa.objects import RELOCATIONS, Symbol

Directive = Callable[[Output, str], None]
_SIZES = {
    1: (".byte",),
    2: (".short", ".half", ".hword", ".2byte"),
    4: (".long", ".word", ".int", ".4byte"),
    8: (".quad", ".8byte"),
}
_VARIANTS = {kind.suffix[1:]: name for name, kind in RELOCATIONS.items() if kind.suffix}
_KINDS = {"function": "function", "stt_func": "function", "object": "object", "stt_object": "object", "notype": ""}
_OPTIONS = (".allow_optimizations", ".allow_invalid_repeat")
# They describe a program to debuggers and dynamic linkers, or say what is true already.
_IGNORED = (".file", ".loc", ".ident", ".extern", ".hidden", ".protected", ".internal", ".addrsig", ".addrsig_sym")


def _take(text: str, least: int, most: int) -> list[str]:
    """The arguments, with an empty one for each that is left out."""
    if not least <= len(found := arguments(text)) <= most:
        raise IpuError(f"expected {least if least == most else f'{least} to {most}'} arguments, got {len(found)}")
    return found + [""] * (most - len(found))


def _optional(out: Output, text: str) -> int | None:
    return out.number(text) if text else None


def _section(out: Output, text: str) -> None:
    name, flags, kind, *_ = _take(text, 1, 6)
    if not re.fullmatch(r"[\w.$-]+", name := unquoted(name)):
        raise IpuError(f"expected the name of a section, got '{name}'")
    out.switch(out.open(name, unquoted(flags), kind[1:] == "nobits"))


def _push(out: Output, text: str) -> None:
    out.pushed.append((out.section, out.previous))
    _section(out, text)


def _pop(out: Output, _: str) -> None:
    if not out.pushed:
        raise IpuError(".popsection has no .pushsection before it")
    out.section, out.previous = out.pushed.pop()


def _declared(out: Output, name: str) -> Symbol:
    symbol = out.symbols.declared(identifier(name))
    out.later(lambda: out.symbols.settle(symbol))
    return symbol


def _bind(binding: str, out: Output, text: str) -> None:
    for name in arguments(text) or [""]:
        _declared(out, name).binding = binding


def _type(out: Output, text: str) -> None:
    name, kind = _take(text, 2, 2)
    if (kind := unquoted(kind).lstrip("@%").lower()) not in _KINDS:
        raise IpuError(f"a symbol's type is @function, @object or @notype, got '{kind}'")
    _declared(out, name).kind = _KINDS[kind]


def _size(out: Output, text: str) -> None:
    name, size = _take(text, 2, 2)
    symbol, expression = _declared(out, name), out.value(parse(size))

    def settle() -> None:
        if not isinstance(value := out.symbols.final(expression), int) or not 0 <= value < 1 << 32:
            raise IpuError(f"the size of '{name}' must be a number of bytes")
        symbol.size = value

    out.later(settle)


def assign(out: Output, text: str) -> None:
    name, value = _take(text, 2, 2)
    out.symbols.assign(identifier(name), out.value(parse(value)))


def _assign_once(out: Output, text: str) -> None:
    if (name := _take(text, 2, 2)[0]) in out.symbols:
        raise IpuError(f"'{name}' is already defined")
    assign(out, text)


def _common(binding: str, out: Output, text: str) -> None:
    name, size, alignment = _take(text, 2, 3)
    current, out.section = out.section, out.open(f".bss.{identifier(name)}")
    out.align(_optional(out, alignment) or 4)
    out.symbols.label(name, out.section)
    out.append(b"\0", out.number(size))
    out.section, out.symbols.declared(name).binding = current, binding


def _packed(value: int, size: int) -> bytes:
    if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise IpuError(f"{value} does not fit {8 * size} bits")
    return (value % (1 << 8 * size)).to_bytes(size, "little")


def _datum(out: Output, size: int, expression: Expression, kind: str) -> None:
    """Leaves room for a value that is known only at the end of the source, or to the linker."""
    section, offset = out.section, len(out.section.data)
    out.append(bytes(size))

    def fill() -> None:
        if isinstance(value := out.symbols.final(expression), Address):
            out.relocate(section, offset, kind or str(8 * size), value)
        elif section.zeroed and value:
            raise IpuError(f"{section.name} can only hold zeros")
        elif kind:
            RELOCATIONS[kind].apply(section.data, offset, value)
        else:
            section.data[offset : offset + size] = _packed(value, size)

    out.later(fill)


def _integers(size: int, out: Output, text: str) -> None:
    for argument in arguments(text):
        argument, _, variant = (argument, "", "") if argument.endswith("'") else argument.partition("@")
        if variant and (variant not in _VARIANTS or RELOCATIONS[_VARIANTS[variant]].size > size):
            raise IpuError(f"@{variant} is no way to store an address in {size} bytes")
        if isinstance(value := out.value(parse(argument)), int) and not variant:
            out.append(_packed(value, size))
        else:
            _datum(out, size, value, _VARIANTS.get(variant, ""))


def _floats(out: Output, text: str) -> None:
    for argument in arguments(text):
        try:
            out.append(struct.pack("<f", float(argument)))
        except (ValueError, OverflowError):
            raise IpuError(f"'{argument}' is not a number that an f32 can hold") from None


def _leb128(out: Output, text: str) -> None:
    """The vendor's libraries record their stack sizes with it."""
    for argument in arguments(text):
        value = out.number(argument) % (1 << 64)
        groups = [value >> bit & 0x7F for bit in range(0, value.bit_length() or 1, 7)]
        out.append(bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]]))


def _strings(end: bytes, out: Output, text: str) -> None:
    for argument in arguments(text):
        out.append(string(argument) + end)


def _space(out: Output, text: str) -> None:
    count, fill = _take(text, 1, 2)
    out.append(_packed(out.number(fill or "0"), 1), out.number(count))


def _fill(out: Output, text: str) -> None:
    count, size, value = _take(text, 1, 3)
    if not 1 <= (width := out.number(size or "1")) <= 8:
        raise IpuError(f"the size must be 1 to 8 bytes, got {width}")
    out.append(_packed(out.number(value or "0"), width), out.number(count))


def _align(power: bool, out: Output, text: str) -> None:
    amount, fill, most = _take(text, 1, 3)
    if (alignment := out.number(amount)) not in range(32) and power:
        raise IpuError(f"cannot align to 2 to the power of {alignment}")
    out.align(1 << alignment if power else alignment or 1, _optional(out, fill), _optional(out, most))


def _error(_: Output, text: str) -> None:
    raise IpuError(unquoted(text) or "the source asks for an error here")


def _context(context: str, out: Output, _: str) -> None:
    out.symbols.context = context


DIRECTIVES: dict[str, Directive] = {
    ".section": _section,
    ".pushsection": _push,
    ".popsection": _pop,
    ".previous": lambda out, _: out.switch(out.previous),
    **{name: lambda out, _, name=name: _section(out, name) for name in (".text", ".data", ".rodata", ".bss")},
    **{f".{name}": functools.partial(_bind, name) for name in ("global", "weak", "local")},
    ".globl": functools.partial(_bind, "global"),
    ".type": _type,
    ".size": _size,
    ".set": assign,
    ".equ": assign,
    ".equiv": _assign_once,
    ".comm": functools.partial(_common, "weak"),
    ".lcomm": functools.partial(_common, "local"),
    **{name: functools.partial(_integers, size) for size, names in _SIZES.items() for name in names},
    **dict.fromkeys((".float", ".single"), _floats),
    ".ascii": functools.partial(_strings, b""),
    **dict.fromkeys((".asciz", ".string"), functools.partial(_strings, b"\0")),
    **dict.fromkeys((".space", ".skip", ".zero"), _space),
    ".fill": _fill,
    ".uleb128": _leb128,
    **dict.fromkeys((".align", ".balign"), functools.partial(_align, False)),
    ".p2align": functools.partial(_align, True),
    **dict.fromkeys((".error", ".err"), _error),
    ".warning": lambda out, text: warnings.warn(f"{out.statement.place}: {unquoted(text)}", stacklevel=1),
    **{f".{name}": functools.partial(_context, name) for name in ("worker", "supervisor")},
    **{name: lambda out, _, name=name: out.options.add(name) for name in _OPTIONS},
    **dict.fromkeys(_IGNORED, lambda out, text: None),
}
