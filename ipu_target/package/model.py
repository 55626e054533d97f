"""The contents of an .ipuexe file, as plain data. Field names follow package.capnp."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipu_target import topology
from ipu_target.memory import LOADABLE_START, SRAM_BYTES, SRAM_START
from ipu_target.memory_map import Buffer

PRODUCER = "ipu-compiler"
SCHEMA_VERSION = 5
FORMAT_VERSION = 2
READ, WRITE, EXECUTE = 1, 2, 4
ALL_TILES = 0xFFFFFFFF
STEP_KINDS = ("compute", "exchange", "control", "checkpoint")
# The wire layout of a RegionSlice. The tile is physical.
SLICE = np.dtype([("tile", "<u4"), ("tile_address", "<u4"), ("file_offset", "<u8"), ("size", "<u8")])
# The wire layout of a HostSlice.
HOST_SLICE = np.dtype([("page", "<u4"), ("page_offset", "<u8"), ("file_offset", "<u8"), ("size", "<u8")], align=True)


@dataclass
class Segment:
    """`memory_size` bytes of a tile's memory: `data`, then zeros."""

    address: int
    memory_size: int
    data: bytes
    flags: int


@dataclass
class TileImage:
    physical_tile: int
    segments: list[Segment]
    entry_point: int = LOADABLE_START
    command_address: int = 0
    diagnostic_address: int = 0x58000


@dataclass
class Binding:
    """A tensor that the host writes or reads. `slices` is an array of SLICE.

    `layout` is the JSON of a HostLayout. `data` holds a weight's bytes, as uint8 indexed by the slices' file offsets.
    `tensor` is the model's name for it, if that is not `name`: one input may be bound in several layouts.
    """

    name: str
    dtype: str
    shape: list[int]
    slices: np.ndarray
    layout: str = ""
    data: np.ndarray | None = None
    tensor: str = ""

    @property
    def size(self) -> int:
        return int((self.slices["file_offset"] + self.slices["size"]).max(initial=0))


def shard_slices(tiles: np.ndarray, address: Any, shard_bytes: int) -> np.ndarray:
    """One slice of `shard_bytes` at `address` on each of the logical `tiles`, end to end in the binding."""
    slices = np.zeros(len(tiles), SLICE)
    slices["tile"] = topology.physical(np.asarray(tiles))
    slices["tile_address"], slices["size"] = address, shard_bytes
    slices["file_offset"] = np.arange(len(tiles)) * shard_bytes
    return slices


@dataclass
class HostPage:
    index: int
    size: int


@dataclass
class HostCall:
    """The host stores `command` and releases `phases` barriers. `inputs` and `outputs` are arrays of HOST_SLICE."""

    name: str
    command: int = 0
    phases: int = 0
    inputs: np.ndarray = field(default_factory=lambda: np.zeros(0, HOST_SLICE))
    outputs: np.ndarray = field(default_factory=lambda: np.zeros(0, HOST_SLICE))
    invocations: int = 1
    input_batch_ends: list[int] = field(default_factory=list)
    output_batch_ends: list[int] = field(default_factory=list)


@dataclass
class HostExchange:
    """What the host does for a booted package; see docs/booting.md."""

    startup_mark: int = 0
    command_page: int = 0
    command_offset: int = 0
    pages: list[HostPage] = field(default_factory=list)
    attach_order: list[int] = field(default_factory=list)
    calls: list[HostCall] = field(default_factory=list)


@dataclass
class DebugSymbol:
    name: str
    address: int


@dataclass
class DebugRegion:
    name: str
    address: int
    size: int
    physical_tile: int = ALL_TILES


@dataclass
class Summary:
    """What the compiler knew. The cycles are its prediction.

    `cost_model` is the JSON of the corrections to the cycle laws, if any, and `plugins` names the plug-in kernels used.
    `memory_budget` is 0 if the compile had none.
    """

    target: str = "ipu21"
    clock_hz: int = 1_500_000_000
    precision: str = "f16"
    flops: int = 0
    cycles: int = 0
    compute_cycles: int = 0
    exchange_cycles: int = 0
    estimated_share: float = 0.0
    max_tile_bytes: int = 0
    cost_model: str = ""
    plugins: list[str] = field(default_factory=list)
    memory_budget: int = 0


@dataclass
class OpEntry:
    """What the graph op with this label was. `loop` is the label of the repeat that held it, if any.

    A repeat has `iterations`, and if it was rolled from a model's layers, the name of the layer that each stands for.
    """

    label: str
    kind: str
    loop: str = ""
    iterations: int = 0
    layers: list[str] = field(default_factory=list)


@dataclass
class KernelEntry:
    """A call to `address` runs the kernel whose Specialisation has this JSON.

    Unless it `has_code`, the address holds no program, and a simulator must run the kernel's model instead.
    """

    address: int
    symbol: str
    specialisation: str
    has_code: bool = False


@dataclass
class ProgramStep:
    """One whole-chip step of graph op `op`, whose code on logical tile t is `starts[t]..ends[t]`, perhaps empty.

    `kind` is one of STEP_KINDS, and `name` is the kernel's or the phase's. A loop's body is listed once.
    `cycles` is empty, or has for each tile the predicted cycles of all its calls in the step, from each `call` to its
    return and without cost corrections.
    """

    kind: str
    op: str
    name: str
    starts: np.ndarray
    ends: np.ndarray
    plan: str = ""
    horizon: int = 0
    lower_bound: int = 0
    cycles: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))


@dataclass
class Checkpoint:
    """At the trap of `steps[step]`, the result of `op` lies at `address` on the logical `tiles`, in shard order."""

    step: int
    op: str
    layout: str
    address: int
    tiles: np.ndarray


@dataclass
class Program:
    """One of several programs. It starts at `steps[step]`, and has only the bindings that it names.

    `cycles` are the compiler's prediction. The summary's are the sum over all programs.
    """

    name: str
    step: int
    inputs: list[str]
    outputs: list[str]
    cycles: int = 0


@dataclass
class Attachment:
    """A file for the host that travels with the package, such as a tokenizer."""

    name: str
    data: bytes


@dataclass
class Package:
    """A whole program. One written by osmarks/ipu-stack has no summary, kernels, steps, buffers or checkpoints.

    From `format_version` 2 on, the images hold the code of the kernels and of the runtime, and `amp_flags` gives the
    lowest bits of the phase and of the engine count in the flags of the f16 and then of the f32 AMP instructions.

    `programs` is empty if there is only one. `state` names the weights that programs write, which a reset loads again.

    The fields from `padding` on matter only to a loader. `padding` has the images of the tiles that the program does
    not use, and the last three are kept as the dictionaries that Cap'n Proto gives.
    """

    tiles: list[TileImage]
    inputs: list[Binding] = field(default_factory=list)
    outputs: list[Binding] = field(default_factory=list)
    weights: list[Binding] = field(default_factory=list)
    debug_symbols: list[DebugSymbol] = field(default_factory=list)
    debug_regions: list[DebugRegion] = field(default_factory=list)
    summary: Summary | None = None
    kernels: list[KernelEntry] = field(default_factory=list)
    steps: list[ProgramStep] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    amp_flags: list[int] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    state: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    ops: list[OpEntry] = field(default_factory=list)
    format_version: int = 1
    schema_version: int = SCHEMA_VERSION
    compiler_version: str = f"{PRODUCER} 0.1.0"
    target: str = "ipu21"
    tile_memory_base: int = SRAM_START
    tile_memory_size: int = SRAM_BYTES
    padding: list[TileImage] = field(default_factory=list)
    host_exchange: HostExchange = field(default_factory=HostExchange)
    entry_points: list[dict[str, Any]] = field(default_factory=lambda: [{"name": "run"}])
    device_config_writes: list[dict[str, Any]] = field(default_factory=list)
    profile_tiles: list[dict[str, Any]] = field(default_factory=list)

    @property
    def bindings(self) -> list[Binding]:
        return self.inputs + self.outputs + self.weights

    def name_address(self, physical_tile: int, address: int) -> str:
        """An address as `symbol+offset`, or as `region+offset`, or else as a number."""
        for region in self.debug_regions:
            if region.physical_tile in (ALL_TILES, physical_tile) and 0 <= address - region.address < region.size:
                symbols = self.debug_symbols if region.physical_tile == ALL_TILES else []
                below = [symbol for symbol in symbols if region.address <= symbol.address <= address]
                base = max(below, key=lambda symbol: symbol.address, default=region)
                return base.name + (f"+{address - base.address:#x}" if address > base.address else "")
        return f"{address:#x}"
