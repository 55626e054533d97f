"""The sizes that the built-in kernels work in, for a lowering that calls those kernels."""

from ipu_device.kernels.decoding import RECORD, UNIT
from ipu_device.kernels.dequantise import GROUPS
from ipu_device.kernels.matvec import CHUNKS, LANES, ROW_TURNS
from ipu_device.kernels.norm import STATISTICS
from ipu_passes.lowerings.gather import GRAIN
from ipu_target.topology import WORKERS

__all__ = ["CHUNKS", "GRAIN", "GROUPS", "LANES", "RECORD", "ROW_TURNS", "STATISTICS", "UNIT", "WORKERS"]
