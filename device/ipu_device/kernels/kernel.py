"""What a kernel declares, and the data that specialises it for one call site."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ipu_device.kernels.body import Body
from ipu_target.block import Block, Shape, integers
from ipu_target.errors import IpuError

MAX_ARGUMENTS = 8
"""The result's address in m2, and seven more values in m3 to m9."""

GENERATED = "counted from its generated loops"
"""The `law` of a kernel with an outline. Its `cost` then serves only version 1 packages, and calls without code."""

Extents = tuple[Shape, ...]
"""One shape for each operand, results first."""

Params = tuple[tuple[str, str], ...]


def as_params(params: Mapping[str, object]) -> Params:
    """Params as a call holds them: sorted, and with strings for values."""
    return tuple(sorted((key, str(value)) for key, value in params.items()))


@dataclass(frozen=True)
class Specialisation:
    """A kernel with everything that is fixed at compile time.

    A call passes the addresses of the results and inputs, the index of the tile's variant, and then any
    origins that the kernel asks for.
    """

    kernel: str
    results: tuple[Block, ...] = ()
    inputs: tuple[Block, ...] = ()
    params: Params = ()
    variants: tuple[Extents, ...] = ()
    """The extents that shards really use, without padding. Uneven cuts give a few."""

    @property
    def operands(self) -> tuple[Block, ...]:
        return self.results + self.inputs

    def param(self, name: str, default: str = "") -> str:
        return dict(self.params).get(name, default)

    def padded(self, variant: int) -> Extents:
        return tuple(block.padded(used) for block, used in zip(self.operands, self.variants[variant], strict=True))

    @cached_property
    def symbol(self) -> str:
        """A name that is the same for equal specialisations, in every compile."""
        types = [block.dtype for block in self.inputs[:1]]
        return "_".join([self.kernel, *types, hashlib.sha256(self.to_json().encode()).hexdigest()[:8]])

    def to_json(self) -> str:
        blocks = [[block.to_data() for block in side] for side in (self.results, self.inputs)]
        return json.dumps([self.kernel, *blocks, dict(self.params), self.variants], separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> "Specialisation":
        try:
            kernel, results, inputs, params, variants = json.loads(text)
            spec = Specialisation(
                str(kernel),
                tuple(map(Block.from_data, results)),
                tuple(map(Block.from_data, inputs)),
                as_params(params),
                tuple(tuple(map(integers, variant)) for variant in variants),
            )
            for variant in spec.variants:
                for block, used in zip(spec.operands, variant, strict=True):
                    if not all(0 < n <= extent for n, extent in zip(used, block.extents, strict=True)):
                        raise ValueError("a variant is larger than its block")
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise IpuError(f"bad kernel specialisation: {error}") from None
        return spec


class Cost(NamedTuple):
    """Tile cycles of one call, launch included, and whether its law is an estimate rather than measured."""

    cycles: int
    estimated: bool = True


@dataclass(frozen=True)
class OperandRule:
    """Where one operand of a kernel may be placed."""

    alignment: int = 8
    over_read: int = 0
    """Bytes after the operand that the kernel reads, or uses as scratch."""
    interleaved: bool = False


@dataclass(frozen=True)
class Rules:
    """What placement must respect. Operands are numbered results first."""

    operands: tuple[OperandRule, ...]
    distinct: tuple[tuple[int, int], ...] = ()
    """Pairs of operands that share no memory element."""
    in_place: tuple[tuple[int, int], ...] = ()
    """Pairs of a result and an input that may have one address."""


@dataclass(frozen=True)
class Call:
    """Equal calls on several tiles. Arrays have a leading axis over the tiles, and include their padding."""

    spec: Specialisation
    inputs: Sequence[np.ndarray]
    """f32, or i32 for integer and boolean operands."""
    used: Extents
    """The extents of each operand without padding."""
    origins: np.ndarray
    """One column for each entry of `Kernel.origins`."""

    def unpadded(self, index: int) -> np.ndarray:
        """An input without its padding."""
        return self.inputs[index][(slice(None), *map(slice, self.used[len(self.spec.results) + index]))]


class KernelFault(IpuError):
    """A kernel met arguments or data that it cannot run on. Inside `compute`, `tile` indexes the batch."""

    def __init__(self, tile: int, message: str) -> None:
        super().__init__(message)
        self.tile = tile
        self.message = message


class Kernel(ABC):
    """The one declaration of a kernel, which the planner, the placer and the simulator all read."""

    name: ClassVar[str]
    kind: ClassVar[str] = "kernel_call"
    """The kind of outline that a call of it makes."""
    updates: ClassVar[bool] = False
    """Whether its code only changes its first input into its first result, so that the two must be one buffer."""
    law: ClassVar[str] = "estimated"
    """The cycle law and its evidence, in a line."""

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        """The cycle law, for a tile whose operands use these extents before padding. An outline has its own."""
        raise IpuError(f"the kernel '{self.name}' has no generated code for these operands, so it needs a `cost`")

    @abstractmethod
    def compute(self, call: Call) -> Sequence[np.ndarray]:
        """The results. One that comes without its padding has zeros written there."""

    def outline(self, k: Any) -> None:
        """Writes the kernel's vector loops with the builder `k`, from which its code and its law are generated."""
        return None

    def body(self, spec: Specialisation) -> Body | None:
        """Hand-written machine code that defines `spec.symbol`, if the kernel has any."""
        return None

    def released_cost(self, spec: Specialisation, used: Extents) -> Cost:
        """The law of a version 1 package, which does not store the cycles of its calls. No newer kernel needs one."""
        return Cost(0) if type(self).cost is Kernel.cost else self.cost(spec, used)

    def check(self, spec: Specialisation) -> None:
        """Raises ValueError if the kernel cannot be specialised for these operands."""
        return None

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(),) * len(spec.operands))

    def model_rules(self, spec: Specialisation) -> Rules:
        """What a call that runs as its numerics is held to. Version 1 packages know nothing of what code needs."""
        return self.rules(spec)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        """The (operand, axis) pairs for which a call needs to know where its shard starts in the tensor."""
        return ()

    def code_bytes(self, spec: Specialisation) -> int:
        """Unused, as the linker measures a body. It remains for the plug-ins that were written with it."""
        return 512

    def stub_bytes(self, spec: Specialisation) -> int:
        """The code that this specialisation adds: its entry, its strides and a word for each variant."""
        return 32 + 8 * ((len(spec.variants) + 1) // 2)

    def absorb(self, spec: Specialisation, operand: int, producer: Specialisation) -> Mapping[str, object] | None:
        """The params of one call that also does the work of the kernel that produces input number `operand`.

        The producer's inputs take that input's place. None if the two cannot be one kernel.
        """
        return None

    def share_inputs(self, spec: Specialisation, sources: Sequence[int]) -> Mapping[str, object] | None:
        """The params of the same call with each repeated input given once. Input `i` becomes number `sources[i]`."""
        return None

    def needs(self, spec: Specialisation) -> Sequence[str]:
        """The names of the pointwise functions that the specialisation calls."""
        return ()


def require(condition: object, message: str) -> None:
    """For `Kernel.check`."""
    if not condition:
        raise ValueError(message)


def same_storage(spec: Specialisation, result: int = 0) -> tuple[tuple[int, int], ...]:
    """For `Rules.in_place`: the inputs whose elements lie exactly where the result's do."""
    out = spec.results[result]
    return tuple(
        (result, len(spec.results) + index)
        for index, block in enumerate(spec.inputs)
        if (block.dtype, block.extents, block.sequence) == (out.dtype, out.extents, out.sequence)
    )
