"""What a lowering is, and which ones there are."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from xdsl.ir import Operation

from ipu_dialects.graph import GraphOp
from ipu_passes.cost.prices import Prices
from ipu_passes.cost.products import Limits
from ipu_passes.manager import Contract, linear
from ipu_target.errors import IpuError

if TYPE_CHECKING:
    from ipu_passes.lowerings.builder import Builder
    from ipu_passes.lowerings.values import Value

Plan = Mapping[str, str]
"""The choices for one op. The planner writes it as the op's `plan` attribute."""


WAYS_TO_LOWER = """a plug-in can lower an op in any of these ways, all in ipu.plugin (see docs/plugins.md):
  register_decomposition(OP)          rewrite it into other graph ops
  register_lowering                   list plans for it, and build its mid steps for the planner to price
  register_pattern("graph-lower")     replace it by mid ops, with a rewrite pattern
  register_pass(before="graph-plan")  replace it by mid ops or graph ops, with a pass"""


class PlanError(IpuError):
    """A plan breaks a rule. The search drops it; if it was pinned, the user is told the rule."""


def rule(condition: object, message: str) -> None:
    """Raises PlanError with `message` unless `condition` holds."""
    if not condition:
        raise PlanError(message)


def plan_counts(plan: Plan, key: str, length: int) -> tuple[int, ...]:
    """The value of a key such as `grid=4x92x4`."""
    fields = plan[key].split("x")
    valid = len(fields) == length and all(field.isdecimal() and len(field) < 8 and int(field) for field in fields)
    rule(valid, f"{key}={plan[key]} must be {length} positive number{'s joined by x' if length > 1 else ''}")
    return tuple(map(int, fields))


def plan_word(plan: Plan, key: str, *words: str) -> str:
    """The value of a key that must be one of `words`."""
    rule(plan[key] in words, f"{key}={plan[key]} must be one of {', '.join(words)}")
    return plan[key]


def by(*counts: int) -> str:
    """The text of a value that `plan_counts` reads."""
    return "x".join(map(str, counts))


@dataclass(frozen=True)
class Site:
    """What a lowering may know, besides the op, when it lists candidates."""

    tiles: int
    """How many tiles the op may use."""
    free: tuple[bool, ...] = ()
    """For each operand, whether the host may write it with all its replicas."""
    resident: tuple[bool, ...] = ()
    """For each operand, whether it is a weight or a constant."""
    pinned: tuple[tuple[str, str], ...] = ()
    breadth: int = 8
    """About how many candidates are wanted where there are very many."""
    room: int = 1 << 18
    """About how many bytes of a tile the op's temporaries may take."""
    thrift: float = 0.0
    """How many cycles of this op a byte of resident weights on each tile is worth."""
    paired: bool = True
    attention: str = "auto"
    prices: Prices = field(default_factory=Prices)

    @property
    def pin(self) -> Plan:
        """The keys that the user has fixed. They are laid over every candidate."""
        return dict(self.pinned)

    @property
    def limits(self) -> Limits:
        """What the formulas that rank grids need of it."""
        return Limits(self.tiles, self.room, self.prices, self.breadth, self.thrift, self.paired)


class Lowering(ABC):
    """Lists plans for a graph op and, given one, builds its mid steps. The planner prices what is built."""

    op: ClassVar[type[GraphOp]]
    name: ClassVar[str] = ""
    """Needed when an op has several lowerings. A plan then says `lowering=NAME`."""
    keys: ClassVar[tuple[str, ...]] = ()
    """The keys that each of its plans has."""
    contract: ClassVar[Contract | None] = linear(visits=0, rows=1, row_bytes=4096, name="price-candidates")
    """For pricing its candidates, which the census counts as rows."""

    def candidates(self, op: Any, site: Site) -> Iterable[Plan]:
        """Plans, the likeliest first. Any may turn out to break a rule, but one must work for all operands."""
        return [{}]

    @abstractmethod
    def emit(self, op: Any, plan: Plan, b: "Builder", operands: Sequence["Value"]) -> Sequence["Value"]:
        """Builds the steps, and returns a value for each result. Raises PlanError if the plan breaks a rule."""


BUILT_IN_MODULES = (
    "pointwise",
    "gemm",
    "attention",
    "norm",
    "softmax",
    "reduce",
    "gather",
    "kernel_call",
    "project",
    "cached_attention",
    "selection",
    "conv",
)
LOWERINGS: dict[tuple[type[GraphOp], str], Lowering] = {}
SomeLowering = TypeVar("SomeLowering", bound=Lowering)


@cache
def load_built_ins() -> None:
    for module in BUILT_IN_MODULES:
        importlib.import_module(f"{__package__}.{module}")


def register_lowering(cls: type[SomeLowering]) -> type[SomeLowering]:
    """A class decorator. A second lowering of an op competes with the first on price."""
    if not cls.__module__.startswith(f"{__package__}."):
        load_built_ins()
    if (cls.op, cls.name) in LOWERINGS:
        raise IpuError(f"{cls.op.__name__} already has a lowering named '{cls.name}'; give {cls.__name__} another name")
    LOWERINGS[cls.op, cls.name] = cls()
    return cls


def lowerings_of(op: Operation) -> dict[str, Lowering]:
    """By name. One for the op's own class takes the place of one of the same name for a base class."""
    load_built_ins()
    found = (item for cls in reversed(type(op).__mro__) for item in LOWERINGS.items() if item[0][0] is cls)
    return {name: lowering for (_, name), lowering in found}
