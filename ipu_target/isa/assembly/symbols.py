"""The names of one source: labels, numbered labels, assigned values, and what becomes of them in the object."""

import functools
from collections import Counter
from collections.abc import Mapping

from ipu_target.errors import IpuError
from ipu_target.isa import registers
from ipu_target.isa.amp import AmpFlags
from ipu_target.isa.assembly.expressions import Address, Expression, Operation, evaluate
from ipu_target.isa.assembly.source import identifier
from ipu_target.isa.objects import Section, Symbol
from ipu_target.options import close_match

_WORKER = registers.WORKER_CSRS | registers.UPPER_CSRS
_SUPERVISOR = registers.SUPERVISOR_CSRS | {f"CWEI_{index // 4}_{index % 4}": index for index in range(64)}
_CSR_CONTEXTS = {"worker": _WORKER, "supervisor": _SUPERVISOR, "": _WORKER | _SUPERVISOR}


@functools.cache
def _predefined(amp_flags: AmpFlags) -> dict[str, int]:
    return registers.constants() | amp_flags.names()


def _is_temporary(name: str) -> bool:
    """The names that we make up hold a space, which no name in a source can."""
    return name.startswith(".L") or " " in name


class Symbols:
    """`context` is worker or supervisor once the source has said so, and limits the CSRs that it may name."""

    def __init__(self, amp_flags: AmpFlags, defines: Mapping[str, int]):
        self.context = ""
        self._predefined = _predefined(amp_flags)
        self._values: dict[str, Expression] = dict(defines)
        self._labels: set[str] = set()
        self._numbered: Counter[int] = Counter()
        self._final: dict[str, int | Address] = {}
        self._symbols: dict[str, Symbol] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._values or name in self._predefined

    def declared(self, name: str) -> Symbol:
        """The object's entry for a name, for directives to describe."""
        return self._symbols.setdefault(name, Symbol(name))

    def label(self, name: str, section: Section) -> None:
        if name.isascii() and name.isdigit() and len(name) < 10:
            self._numbered[int(name)] += 1
            name = f"{int(name)} {self._numbered[int(name)]}"
        else:
            identifier(name)
        if name in self._values:
            raise IpuError(f"'{name}' is already defined")
        self._labels.add(name)
        self._values[name] = Address(name, section, len(section.data))
        if not _is_temporary(name):
            self.declared(name)

    def assign(self, name: str, value: Expression) -> None:
        if name in self._labels or name == ".":
            raise IpuError(f"'{name}' is a label, so it cannot be given a value")
        if isinstance(value, Operation):  # Under a name of its own it is worked out once, however often it is used.
            self._values[hidden := f"= {len(self._values)}"] = value
            value = hidden
        self._values[name] = value

    def current(self, name: str) -> Expression:
        """What a name means at this point of the source. One that is defined later stays a name."""
        if name in self._values:
            return self._values[name]
        if name[0] == "$":
            return self._csr(name[1:])
        if name[0].isdigit():
            seen = self._numbered[number := int(name[:-1])]
            if name[-1] == "b" and not seen:
                raise IpuError(f"there is no label '{number}:' before this")
            return f"{number} {seen + 1}" if name[-1] == "f" else self._values[f"{number} {seen}"]
        return self._predefined.get(name, name)

    def _csr(self, name: str) -> int:
        if name in _CSR_CONTEXTS[self.context]:
            return _CSR_CONTEXTS[self.context][name]
        if name in _CSR_CONTEXTS[""]:
            raise IpuError(f"the {self.context} has no ${name}; is a .worker or .supervisor missing?")
        known = [f"${each}" for each in (*registers.ALIASES, *registers.CSRS)]
        raise IpuError(f"${name} is not a register that can stand here{close_match(f'${name}', known)}")

    def _lookup_final(self, name: str) -> int | Address:
        if name not in self._final:
            if name in self._values:
                self._final[name] = self.final(self._values[name])
            elif name[0].isdigit():
                raise IpuError(f"there is no label '{name.split()[0]}:' after this")
            elif _is_temporary(name):
                raise IpuError(f"the label '{name}' is not defined")
            else:
                self._final[name] = Address(name, None, 0)
        return self._final[name]

    def final(self, expression: Expression) -> int | Address:
        """The value once the whole source has been read."""
        value = evaluate(expression, self._lookup_final)
        if isinstance(value, int | Address):
            return value
        names = [each.name for each in _leaves(value) if isinstance(each, Address) and not each.section]
        if names:
            raise IpuError(f"'{names[0]}' is not defined, and the linker can only add a number to it")
        raise IpuError("an address can only have a number added, or an address in the same section taken away")

    def relative(self, address: Address) -> tuple[Symbol, int]:
        """The symbol and addend by which a relocation names an address."""
        if _is_temporary(address.name):
            return Symbol("", address.section), address.offset + address.addend
        return self.declared(address.name), address.addend

    def settle(self, symbol: Symbol) -> None:
        value = self.final(symbol.name)
        if isinstance(value, int):
            symbol.value = value
        elif value.section:
            symbol.section, symbol.value = value.section, value.offset + value.addend
        elif value.name != symbol.name:
            raise IpuError(f"'{symbol.name}' is set to '{value.name}', which this file does not define")
        else:
            symbol.defined, symbol.binding = False, "weak" if symbol.binding == "weak" else "global"
        if not -(1 << 31) <= symbol.value < 1 << 32:
            raise IpuError(f"the value of '{symbol.name}' does not fit 32 bits")

    @property
    def table(self) -> list[Symbol]:
        return list(self._symbols.values())


def _leaves(expression: Expression) -> list[Expression]:
    if isinstance(expression, Operation):
        return _leaves(expression.left) + _leaves(expression.right)
    return [expression]
