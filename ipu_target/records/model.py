"""The contents of a record, as plain data, and the rules that they obey. records.capnp explains the fields."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ipu_target.errors import IpuError

KINDS = ("dispatch", "memory", "kernel", "target")
VERSION = 2
UNIT_KINDS = ("assembly", "elf")
MAX_ENTITIES = 100_000
NONE = -1


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise IpuError(f"invalid record: {problem}")


def _require_few(count: int, noun: str) -> None:
    _require(count <= MAX_ENTITIES, f"it has {count:,} {noun}, and the limit is {MAX_ENTITIES:,}")


def _require_indices(indices: Iterable[int], count: int, noun: str, lowest: int = 0) -> None:
    for index in indices:
        _require(lowest <= index < count, f"it refers to {noun} {index}, and there are {count}")


def _require_inverse(groups: Sequence[Sequence[int]], owners: Sequence[int], noun: str) -> None:
    """`owners` must map the members of each group to it, and nothing else to any."""
    listed = sorted((member, number) for number, group in enumerate(groups) for member in group)
    mapped = [(member, owner) for member, owner in enumerate(owners) if owner != NONE]
    _require(listed == mapped, f"its {noun} disagree with the map that looks them up")


@dataclass
class Op:
    name: str
    label: str


@dataclass
class WorkItem:
    root: int
    inputs: list[int]
    fused: list[int]
    kernel: str


@dataclass
class Dispatch:
    ops: list[Op]
    items: list[WorkItem]
    item_of_op: list[int]

    def check(self, ops: int, values: int) -> None:
        _require(len(self.ops) == len(self.item_of_op) == ops, f"it does not list each of its {ops} ops")
        _require_indices(self.item_of_op, len(self.items), "work item")
        _require_indices((value for item in self.items for value in item.inputs), values, "value")
        _require_inverse([[item.root, *item.fused] for item in self.items], self.item_of_op, "work items")


@dataclass
class Slot:
    role: str
    values: list[int]
    stack: int
    memory_class: str
    layout: str
    tile_bytes: int


@dataclass
class Binding:
    role: str
    name: str
    slot: int


@dataclass
class Memory:
    slots: list[Slot]
    slot_of_value: list[int]
    elided: list[int]
    bindings: list[Binding]

    def check(self, ops: int, values: int) -> None:
        _require_few(len(self.slots), "slots")
        _require(len(self.slot_of_value) == values, f"it does not list each of its {values} values")
        _require_inverse([slot.values for slot in self.slots], self.slot_of_value, "slots")
        homeless = [value for value, slot in enumerate(self.slot_of_value) if slot == NONE]
        _require(sorted(self.elided) == homeless, "its elided values are not those without a slot")
        _require_indices((slot.stack for slot in self.slots), len(self.slots), "slot", NONE)
        _require_indices((binding.slot for binding in self.bindings), len(self.slots), "slot")


@dataclass
class Outline:
    kind: str
    name: str
    root: int
    inputs: list[int]
    outputs: list[int]
    elements: int
    ops: int
    arguments: list[int]
    specialisation: int


@dataclass
class Specialisation:
    symbol: str
    json: str
    units: list[int] = field(default_factory=list)


@dataclass
class Unit:
    name: str
    kind: str
    source: str


@dataclass
class Kernels:
    outlines: list[Outline]
    specialisations: list[Specialisation]
    slot_count: int
    units: list[Unit] = field(default_factory=list)

    def check(self, ops: int, values: int) -> None:
        _require_few(len(self.outlines), "outlines")
        _require(len({outline.name for outline in self.outlines}) == len(self.outlines), "two outlines share a name")
        _require(all(unit.kind in UNIT_KINDS for unit in self.units), "a unit of code is of an unknown kind")
        _require_indices((unit for each in self.specialisations for unit in each.units), len(self.units), "unit")
        for outline in self.outlines:
            _require_indices([outline.root], ops, "op")
            _require_indices([*outline.inputs, *outline.outputs, *outline.arguments], self.slot_count, "slot")
            _require_indices([outline.specialisation], len(self.specialisations), "specialisation", NONE)
            _require(len(set(outline.inputs)) == len(outline.inputs), f"outline {outline.name!r} repeats an input")


@dataclass
class Profile:
    name: str
    tiles: int
    tile_bytes: int
    clock_hz: int
    features: list[str]


@dataclass
class Numerics:
    precision: str
    activation: str
    formats: list[str]
    accumulators: list[str]
    fused_tolerance: float
    min_cosine: float


@dataclass
class Argument:
    register: str
    role: str
    type: str
    alignment: int = 0
    over_read: int = 0


@dataclass
class KernelInterface:
    symbol: str
    arguments: list[Argument]
    features: list[str]


@dataclass
class Target:
    profile: Profile
    numerics: Numerics
    kernels: list[KernelInterface]

    def check(self, ops: int, values: int) -> None:
        _require_few(len(self.kernels), "kernels")
        _require(len({kernel.symbol for kernel in self.kernels}) == len(self.kernels), "two kernels share a symbol")
        _require(len(self.numerics.formats) == len(self.numerics.accumulators), "a format has no accumulator")


@dataclass
class Record:
    """One of the four records of a mid program that has `op_count` ops and `value_count` values."""

    op_count: int
    value_count: int
    dispatch: Dispatch | None = None
    memory: Memory | None = None
    kernel: Kernels | None = None
    target: Target | None = None
    format_version: int = VERSION

    @property
    def kind(self) -> str:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        _require(len(kinds) == 1, f"it holds {len(kinds)} of {', '.join(KINDS)}, and not one")
        return kinds[0]

    def check(self) -> None:
        _require_few(self.op_count, "ops")
        _require_few(self.value_count, "values")
        getattr(self, self.kind).check(self.op_count, self.value_count)
