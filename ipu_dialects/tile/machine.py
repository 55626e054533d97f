"""A kernel, and the ops that its body holds once instructions are chosen.

The passes work on `Code`, a plain tree of the same shape as these ops, because an xDSL op costs more than all that a
pass does with it. `read_program` and `write_program` go between the two.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.dialects.builtin import I32, ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr, UnitAttr, i32
from xdsl.ir import Block, Operation, Region
from xdsl.irdl import base, irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op, error_at
from ipu_dialects.tile.instructions import Instruction, Register, parse_argument, parse_instruction
from ipu_dialects.tile.outline import require
from ipu_dialects.tile.sizes import Size, SizeAttr

SCRATCH_START = 40
"""A call's frame holds the address of its record and eight arguments, and then the kernel's scratch bytes."""
MAX_SCRATCH = 256 - SCRATCH_START
MAX_REPEATED = 256
LOOP_KINDS = ("count", "if", "repeat", "rest")

Group = tuple[Instruction, ...]
"""What a worker issues in one turn: an instruction, or a bundle of a main and an aux one."""


@dataclass
class Loop:
    """See `LoopOp`."""

    kind: str
    counter: Register
    trips: Size | int
    body: "Code"
    guarded: bool = False


Code = list[Group | Loop]


@dataclass
class Program:
    """See `KernelOp`."""

    code: Code
    record: list[Size] = field(default_factory=list)
    pool: list[int] = field(default_factory=list)
    scratch: int = 0


def instructions_in(code: Code) -> Iterator[Instruction]:
    for node in code:
        yield from instructions_in(node.body) if isinstance(node, Loop) else node


@irdl_op_definition
class KernelOp(Op):
    """The program of all six workers for one kind of call: an outline, then instructions, and at last assembly.

    `record` says what the words of the argument record are, and `pool` holds the constants at the symbol `pool`.
    """

    name = "tile.kernel"
    sym_name = prop_def(StringAttr)
    scratch = opt_prop_def(IntegerAttr[I32])
    record = opt_prop_def(ArrayAttr[SizeAttr])
    pool = opt_prop_def(DenseArrayBase.constr(i32))
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), IsolatedFromAbove())
    assembly_format = (
        "$sym_name (`scratch` $scratch^)? (`record` $record^)? (`pool` $pool^)? attr-dict-with-keyword $body"
    )

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.value.data if self.scratch else 0

    def verify_(self) -> None:
        fits = 0 <= self.scratch_bytes <= MAX_SCRATCH and self.scratch_bytes % 8 == 0
        require(fits, f"scratch must be a multiple of 8 bytes, and at most {MAX_SCRATCH}")


@irdl_op_definition
class IssueOp(Op):
    """One turn of a worker: an instruction, or a main and an aux one, which both read the state from before it."""

    name = "tile.issue"
    first = prop_def(StringAttr)
    second = opt_prop_def(StringAttr)
    assembly_format = "$first (`,` $second^)? attr-dict"

    @property
    def group(self) -> Group:
        return tuple(parse_instruction(text.data) for text in (self.first, self.second) if text is not None)

    def verify_(self) -> None:
        try:
            main, *rest = self.group
        except ValueError as error:
            raise VerifyException(str(error)) from None
        for aux in rest:
            require(main.is_main and not aux.is_main, "a bundle is a main instruction and then an aux one")
            require(not main.writes & aux.writes, "the halves of a bundle must not write one register")
            require(not main.is_control, "a control instruction stands alone")


@irdl_op_definition
class LoopOp(Op):
    """Control flow on an `m` register. `trips` is how many iterations the busiest worker has, for the cycle law.

    A `count` loop runs once more than the register says, and counts it down. The others are the parts of a pipelined
    loop: `if` runs once, `repeat` runs all `trips` under `rpt`, and `rest` runs one fewer. The register of those two
    holds their count. A `guarded` loop is skipped if the register is negative.
    """

    name = "tile.loop"
    kind = prop_def(StringAttr)
    counter = prop_def(StringAttr)
    trips = prop_def(base(SizeAttr) | IntegerAttr.constr(i32))
    guarded = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$kind $counter `trips` $trips (`guarded` $guarded^)? attr-dict-with-keyword $body"

    def verify_(self) -> None:
        require(self.kind.data in LOOP_KINDS, f"expected a kind among {', '.join(LOOP_KINDS)}")
        try:
            counter = parse_argument(self.counter.data)
        except ValueError as error:
            raise VerifyException(str(error)) from None
        require(isinstance(counter, Register) and counter[::3] == ("m", 1), "the counter must be an m register")
        if self.kind.data in ("repeat", "rest"):
            ops = list(self.body.ops)
            plain = all(isinstance(op, IssueOp) and not any(each.is_control for each in op.group) for op in ops)
            require(plain and 0 < len(ops) <= MAX_REPEATED, f"rpt takes 1 to {MAX_REPEATED} groups, with no control")


@irdl_op_definition
class WordOp(Op):
    """A word of the finished code, as if it began at the start of tile memory, and what it means."""

    name = "tile.word"
    word = prop_def(StringAttr)
    text = prop_def(StringAttr)
    assembly_format = "$word $text attr-dict"


def _read(block: Block) -> Code:
    code: Code = []
    for op in block.ops:
        if isinstance(op, IssueOp):
            code.append(op.group)
        elif isinstance(op, LoopOp):
            counter = parse_argument(op.counter.data)
            assert isinstance(counter, Register)
            trips = op.trips.data if isinstance(op.trips, SizeAttr) else op.trips.value.data
            code.append(Loop(op.kind.data, counter, trips, _read(op.body.block), op.guarded is not None))
        else:
            raise error_at(op, f"expected instructions, got '{op.name}'; this pass runs between select and emit")
    return code


def read_program(kernel: KernelOp) -> Program:
    record = [size.data for size in kernel.record or ()]
    pool = [int(word) & 0xFFFFFFFF for word in kernel.pool.get_values()] if kernel.pool else []
    return Program(_read(kernel.body.block), record, pool, kernel.scratch_bytes)


def _op(node: Group | Loop) -> Operation:
    if not isinstance(node, Loop):
        texts = [StringAttr(str(each)) for each in node]
        return IssueOp.create(properties=dict(zip(("first", "second"), texts, strict=False)))
    trips = SizeAttr(node.trips) if isinstance(node.trips, Size) else IntegerAttr(node.trips, i32)
    properties = {"kind": StringAttr(node.kind), "counter": StringAttr(str(node.counter)), "trips": trips}
    if node.guarded:
        properties["guarded"] = UnitAttr()
    return LoopOp.create(properties=properties, regions=[Region(Block(map(_op, node.body)))])


def replace_body(kernel: KernelOp, ops: list[Operation]) -> None:
    kernel.detach_region(kernel.body).drop_all_references()
    kernel.add_region(Region(Block(ops)))


def write_program(kernel: KernelOp, program: Program) -> None:
    replace_body(kernel, [_op(node) for node in program.code])
    kernel.record = ArrayAttr([SizeAttr(size) for size in program.record]) if program.record else None
    kernel.pool = DenseArrayBase.from_list(i32, program.pool) if program.pool else None


OPS = (KernelOp, IssueOp, LoopOp, WordOp)
