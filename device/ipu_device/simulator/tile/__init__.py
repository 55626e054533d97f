"""The IPU21 tile, instruction by instruction. Internal.

`Tile` runs one call on one tile, and `Machine` is any number of tiles. The interpreter is emitted as LLVM IR from the
instruction table: `semantics` says what each instruction does, `dispatch` decodes, and `workers` and `supervisor`
issue and keep time.
"""

from ipu_device.simulator.tile.harness import Call, Tile, TileFault
from ipu_device.simulator.tile.machine import Machine
from ipu_device.simulator.tile.state import POISON, Condition, Status

__all__ = ["POISON", "Call", "Condition", "Machine", "Status", "Tile", "TileFault"]
