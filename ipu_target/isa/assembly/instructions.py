"""From a mnemonic and its operands to words: registers, aliases, the choice of form, and the rules of bundles."""

import functools
import re
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.isa import registers
from ipu_target.isa.assembly import expressions
from ipu_target.isa.assembly.expressions import Expression
from ipu_target.isa.assembly.source import arguments
from ipu_target.isa.forms import FORMS, MNEMONICS, Form, Operand
from ipu_target.isa.words import describe, spell
from ipu_target.options import close_match

_REGISTER = re.compile(r"\$([ma])(\d{1,4})(?::(\d{1,4}))?\s*(:B[LU]?|\+=|\+\+|>>|@|)", re.ASCII)
_ALIAS = re.compile(r"(?<=\$)\w+")


class Register(NamedTuple):
    file: str
    span: int
    suffix: str
    number: int


class Choice(NamedTuple):
    """An encoded instruction. `writes` has a bit for each a register that it writes, and `holes` its unknown fields."""

    form: Form
    word: int
    writes: int
    holes: tuple[Operand, ...]


# None is an immediate that is not known yet.
Argument = Register | int | None

M_ZERO, A_ZERO, A_ZEROS = Register("m", 1, "", 15), Register("a", 1, "", 15), Register("a", 2, "", 14)
_FIXED: dict[str, tuple[str, tuple[Argument, ...]]] = {
    "nop": ("setzi", (Register("m", 1, "", 14), 0)),
    "fnop": ("setzi", (Register("a", 1, "", 13), 0)),
    "strap": ("put", (255, M_ZERO)),
}
_FORCED = {
    name + letter: (name, f"{name}.{kind}")
    for name in ("add", "cmpeq", "max", "min", "sub")
    for letter, kind in (("s", "simm"), ("z", "uimm"))
}
_RENAMED = {"f16v4sisov2amp": "f16v4sisoamp", "f16v4sisov2slic": "f16v4sisoslic"}
_USAGES = {"zero": "$d", "mov": "$d, $s", "movnz": "$d, $value, $condition", "swap16": "$d, $s", "ldconst": "$d, value"}
_USAGES |= dict.fromkeys(_FIXED, "")
NAMES = frozenset((*MNEMONICS, *_FORCED, *_RENAMED, *_USAGES))
BRANCHES = frozenset(form.mnemonic for form in FORMS.values() if form.operands[-1].name == "target")


@functools.lru_cache(maxsize=1 << 12)
def _operand(text: str) -> Register | Expression:
    if not (match := _REGISTER.fullmatch(_ALIAS.sub(lambda name: registers.ALIASES.get(name[0], name[0]), text, 1))):
        return expressions.parse(text)
    first, last = int(match[2]), int(match[3] or match[2])
    count = last - first + 1
    if max(first, last) > 15:
        raise IpuError(f"there is no register {text}: the last is ${match[1]}15")
    if match[3] and (count not in (2, 4) or first % count):
        raise IpuError(f"{text} is neither a pair that starts at an even register nor a quad at a multiple of 4")
    return Register(match[1], count, match[4], first)


@functools.lru_cache(maxsize=1 << 14)
def operands(text: str) -> tuple[Register | Expression, ...]:
    return tuple(map(_operand, arguments(text)))


def _unalias(mnemonic: str, given: tuple[Argument, ...]) -> tuple[str, tuple[Argument, ...]]:
    match mnemonic, given:
        case "nop" | "fnop" | "strap", ():
            return _FIXED[mnemonic]
        case "zero", (Register("a", 2) as pair,):
            return "or64", (pair, A_ZEROS, A_ZEROS)
        case "zero", (Register(file) as register,):
            return "or", (register, *[M_ZERO if file == "m" else A_ZERO] * 2)
        case "mov", (Register("a", 2), Register("a", 2)):
            return "or64", (*given, A_ZEROS)
        case "mov", (Register("m"), Register("a")):
            return "atom", given
        case "mov", (Register("a"), Register("m")):
            raise IpuError("nothing moves an m register to an a register; store it and load it")
        case "mov", (Register(), Register()):
            return "or", (*given, 0)
        case "movnz", (result, value, condition):
            return "movz", (result, condition, value)
        case "swap16", (result, value):
            return "roll16", (result, value, value)
        case "sub", (result, Register() as value, int() | None as amount):
            return "add", (result, value, amount and -amount)
        case ("get", (Register("a"), _)) | ("put", (_, Register("a"))):
            return f"u{mnemonic}", given
        case _, (data, Register(suffix="") as base, offset) if _has_delta(mnemonic):
            return mnemonic, (data, base, M_ZERO, offset)
    if mnemonic in _USAGES:
        raise IpuError(f"write it as '{f'{mnemonic} {_USAGES[mnemonic]}'.strip()}'")
    return _RENAMED.get(mnemonic, mnemonic), given


def _has_delta(mnemonic: str) -> bool:
    forms = MNEMONICS.get(mnemonic)
    return bool(forms) and [operand.name for operand in forms[0].operands[1:]] == ["base", "delta", "offset"]


@functools.cache
def _by_shape(mnemonic: str) -> dict[tuple[tuple[str, int, str], ...], list[Form]]:
    """The table lists a signed form before the unsigned one, which is the vendor's order of preference."""
    found: dict[tuple[tuple[str, int, str], ...], list[Form]] = {}
    for form in MNEMONICS[mnemonic]:
        found.setdefault(tuple((each.file, each.count, each.suffix) for each in form.operands), []).append(form)
    return found


def _usage(form: Form) -> str:
    return f"{form.mnemonic} " + ", ".join(spell(each, 0) if each.file else each.name for each in form.operands)


def _fill(form: Form, given: tuple[Argument, ...]) -> Choice | tuple[Operand, int]:
    """The instruction, or an immediate that does not fit it."""
    word, writes, holes = form.value, 0, []
    for operand, value in zip(form.operands, given, strict=True):
        if value is None:
            holes.append(operand)
        elif isinstance(value, Register):
            word |= operand.insert(value.number)
            if operand.role != "in" and operand.file == "a":
                writes |= (1 << value.span) - 1 << value.number
        elif operand.fits(value + (1 << 32) if value < 0 and operand.highest >> 31 else value):
            word |= operand.insert(value)
        else:
            return operand, value
    return Choice(form, word, writes, tuple(holes))


def _choose(mnemonic: str, given: tuple[Argument, ...]) -> Choice:
    mnemonic, forced = _FORCED.get(mnemonic, (mnemonic, ""))
    mnemonic, given = (mnemonic, given) if forced else _unalias(mnemonic, given)
    shapes = _by_shape(mnemonic)
    forms = shapes.get(tuple(each[:3] if isinstance(each, Register) else ("", 0, "") for each in given), [])
    if not (forms := [form for form in forms if forced in ("", form.id)]):
        usages = [_usage(FORMS[forced])] if forced else [_usage(alike[0]) for alike in shapes.values()]
        raise IpuError(f"these operands fit no form of {mnemonic}; it is written like {' or '.join(usages)}")
    misfits = []
    for form in forms:
        if isinstance(filled := _fill(form, given), Choice):
            return filled
        misfits.append(filled)
    operand, value = misfits[0]
    allowed = " or ".join(describe(each) for each, _ in misfits)
    hint = " bytes; a bare number counts words" if mnemonic in BRANCHES else ""
    raise IpuError(f"the {operand.name} of {mnemonic} takes {allowed}, got {value}{hint}")


@functools.lru_cache(maxsize=1 << 14)
def choose(mnemonic: str, given: tuple[Argument, ...]) -> tuple[Choice, ...]:
    """One instruction, or two for an `ldconst` of more than 20 bits. A branch target is in bytes."""
    match mnemonic, given:
        case "ldconst", (register, int(value)) if not 0 <= value < 1 << 20:
            if not -(1 << 31) <= value < 1 << 32:
                raise IpuError(f"{value} does not fit 32 bits")
            low, top = value & 0xFFFFF, value & 0xFFF00000
            return _choose("setzi", (register, low)), _choose("or", (register, register, top))
        case "ldconst", (_, int() | None):
            return (_choose("setzi", given),)
    return (_choose(mnemonic, given),)


def unknown(mnemonic: str) -> IpuError:
    return IpuError(f"'{mnemonic}' is neither an instruction nor a macro{close_match(mnemonic, NAMES)}")


def check_bundle(main: Choice, aux: Choice) -> None:
    for half in (main, aux):
        if not half.form.coissue or half.form.context == "supervisor":
            raise IpuError(f"{half.form.mnemonic} cannot be part of a bundle")
    if (main.form.pipeline, aux.form.pipeline) != ("main", "aux"):
        got = f"{main.form.mnemonic} ({main.form.pipeline}) and {aux.form.mnemonic} ({aux.form.pipeline})"
        raise IpuError(f"a bundle is a main instruction and then an aux instruction, got {got}")
    if shared := main.writes & aux.writes:
        raise IpuError(f"both halves of this bundle write $a{shared.bit_length() - 1}")
