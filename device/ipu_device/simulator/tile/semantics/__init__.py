"""What each instruction does. Importing these modules fills in `step.MEANINGS`."""

from ipu_device.simulator.tile.semantics import accumulators, amp, arithmetic, control, conversions, integers, memory

__all__ = ["accumulators", "amp", "arithmetic", "control", "conversions", "integers", "memory"]
