"""Assembles the vendor's syntax in one pass. What depends on a later line is filled in at the end."""

from collections.abc import Mapping
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.isa import words
from ipu_target.isa.amp import AmpFlags
from ipu_target.isa.assembly import instructions, source
from ipu_target.isa.assembly.directives import DIRECTIVES, assign
from ipu_target.isa.assembly.expressions import Address, Expression
from ipu_target.isa.assembly.instructions import Choice, Register
from ipu_target.isa.assembly.macros import Expander
from ipu_target.isa.assembly.output import Output
from ipu_target.isa.assembly.source import Statement
from ipu_target.isa.assembly.symbols import Symbols
from ipu_target.isa.forms import BUNDLED
from ipu_target.isa.objects import Object, Section
from ipu_target.options import close_match


class Pending(NamedTuple):
    """An instruction with what the source said, which is needed again if it has holes."""

    choice: Choice
    statement: Statement
    mnemonic: str
    operands: tuple[Register | Expression, ...]


def _known(operands: tuple[Register | Expression, ...]) -> tuple[instructions.Argument, ...]:
    return tuple([each if isinstance(each, Register | int) else None for each in operands])


def _word(section: Section, offset: int) -> int:
    return int.from_bytes(section.data[offset : offset + 4], "little")


class Assembler:
    def __init__(self, name: str, symbols: Symbols):
        self.out = Output(name, symbols)
        self._brace: Statement | None = None
        self._bundle: list[Pending] = []
        self._origins: dict[tuple[Section, int], Statement] = {}

    def emit(self, statement: Statement, word: str, rest: str) -> None:
        self.out.statement = statement
        if rest == ":":
            if self._bundle:
                raise IpuError("a label cannot stand inside a bundle")
            self.out.symbols.label(word, self.out.section)
        elif rest.startswith("="):
            assign(self.out, f"{word}, {rest[1:]}")
        elif word.lower() in instructions.NAMES:
            self._instruction(word.lower(), rest)
        elif word in DIRECTIVES:
            self._directive(word, rest)
        elif statement.text == "{":
            self.check_closed()
            self._brace = statement
        elif statement.text == "}":
            self._close()
        elif "\\" in statement.text:
            raise IpuError("a name after a backslash must be a parameter of the macro around it")
        elif not word.startswith("."):
            raise instructions.unknown(word or rest[0])
        elif not word.startswith(".cfi_"):
            raise IpuError(f"unknown directive '{word}'{close_match(word, DIRECTIVES)}")

    def _directive(self, word: str, rest: str) -> None:
        section, size = self.out.section, len(self.out.section.data)
        DIRECTIVES[word](self.out, rest)
        if self._brace and (section is not self.out.section or size != len(section.data)):
            raise IpuError(f"{word} cannot stand inside a bundle")

    def _instruction(self, mnemonic: str, text: str) -> None:
        value = self.out.value
        operands = [each if isinstance(each, Register | int) else value(each) for each in instructions.operands(text)]
        if mnemonic in instructions.BRANCHES and operands and isinstance(operands[-1], int):
            operands[-1] *= 4  # In the vendor's syntax a constant target counts words.
        for choice in instructions.choose(mnemonic, _known(tuple(operands))):
            pending = Pending(choice, self.out.statement, mnemonic, tuple(operands))
            if self._brace:
                self._bundle.append(pending)
            else:
                self._issue([pending])

    def check_closed(self) -> None:
        if self._brace:
            raise self._brace.error("this bundle has no '}'")

    def _close(self) -> None:
        brace, group = self._brace, self._bundle
        if not brace:
            raise IpuError("this '}' closes no bundle")
        self._brace, self._bundle = None, []
        try:
            if len(group) != 2:
                raise IpuError(f"a bundle holds two instructions, got {len(group)}; pad with nop or fnop")
            if group[0].choice.form.pipeline == "aux" and ".allow_optimizations" in self.out.options:
                group.reverse()
            instructions.check_bundle(group[0].choice, group[1].choice)
        except IpuError as error:
            text = "; ".join(each.statement.text for each in group)
            raise brace._replace(text=f"{{ {text} }}").error(error) from None
        self._issue(group)

    def _filler(self, mnemonic: str) -> Pending:
        return Pending(instructions.choose(mnemonic, ())[0], self.out.statement, mnemonic, ())

    def _align_repeat(self, group: list[Pending]) -> list[Pending]:
        """The group of an `rpt`, changed if that is allowed and needed to end it on an 8-byte boundary."""
        self.out.section.alignment = max(self.out.section.alignment, 8)
        if (len(self.out.section.data) + 4 * len(group)) % 8 == 0 or ".allow_optimizations" not in self.out.options:
            return group
        if len(group) == 1:
            return [*group, self._filler("fnop")]
        if group[1].choice.word == words.FNOP and not group[1].choice.holes:
            return group[:1]
        self._issue([self._filler("nop")])
        return group

    def _issue(self, group: list[Pending]) -> None:
        out, section = self.out, self.out.section
        if len(section.data) % 4:
            raise IpuError("an instruction must start at a multiple of 4 bytes; put `.align 4` before it")
        if repeats := group[0].choice.form.mnemonic == "rpt":
            group = self._align_repeat(group)
        section.alignment = max(section.alignment, 4)
        start, mark = len(section.data), BUNDLED if len(group) == 2 else 0
        for pending in group:
            offset = len(section.data)
            out.statement = self._origins[section, offset] = pending.statement
            out.append((pending.choice.word | mark).to_bytes(4, "little"))
            if pending.choice.holes:
                out.later(lambda pending=pending, offset=offset: self._fill(pending, section, offset))
        if repeats and ".allow_invalid_repeat" not in out.options:
            out.statement = group[0].statement
            out.last(lambda: self._check_repeat(section, start, start + 4 * len(group)))

    def _fill(self, pending: Pending, section: Section, offset: int) -> None:
        final = self.out.symbols.final
        operands = tuple(each if isinstance(each, Register) else final(each) for each in pending.operands)
        choice, *more = instructions.choose(pending.mnemonic, _known(operands))
        if more:
            raise IpuError("this ldconst takes two instructions, so its value must be defined before it")
        section.data[offset : offset + 4] = (choice.word | _word(section, offset) & BUNDLED).to_bytes(4, "little")
        for hole, address in zip(choice.holes, [each for each in operands if isinstance(each, Address)], strict=True):
            if not hole.relocation:
                cause = "is an address" if address.section else f"'{address.name}' is not defined"
                raise IpuError(f"the {hole.name} of {choice.form.mnemonic} must be a number, but {cause}")
            self.out.relocate(section, offset, hole.relocation, address)

    def _check_repeat(self, section: Section, offset: int, body: int) -> None:
        if body % 8:
            remedy = "bundle the rpt with fnop" if body - offset == 4 else "put a nop before it"
            raise IpuError(f"the body of rpt must start on an 8-byte boundary; {remedy}, or use .allow_optimizations")
        bundles = (_word(section, offset) & 0xFF) + 1
        if body + 8 * bundles > len(section.data):
            raise IpuError(f"the body of this rpt, {8 * bundles} bytes, runs past the end of {section.name}")
        for at in range(body, body + 8 * bundles, 4):
            form, culprit = words.match(word := _word(section, at)), self._origins.get((section, at))
            culprit = culprit or self._origins[section, offset]
            if not word & BUNDLED or not form:
                raise culprit.error(f"the body of an rpt of size {bundles - 1} must be {bundles} whole bundles")
            if form.kind:
                raise culprit.error(f"{form.mnemonic} is a {form.kind} instruction, so it cannot be in the body of rpt")


def assemble(
    text: str, name: str = "<source>", amp_flags: AmpFlags | None = None, defines: Mapping[str, int] | None = None
) -> Object:
    """The object of a source that needs no C preprocessing. `defines` gives values to names, as `.set` would."""
    symbols = Symbols(amp_flags or AmpFlags(), defines or {})
    assembler = Assembler(name, symbols)
    Expander(assembler.emit, assembler.out.number, symbols.__contains__).run(source.statements(text, name))
    assembler.check_closed()
    return assembler.out.finish()
