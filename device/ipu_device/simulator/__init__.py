"""The simulator. It reads a package and nothing else, and faults on what would fault a card.

`simulator` loads a package and `execution` runs it: `tile` executes instructions, `calls` runs each kernel as
code or as its model, and `fabric` runs the exchange rows.
"""

from ipu_device.simulator.faults import Deadlock, Fault, NonFinite
from ipu_device.simulator.simulator import Run, Simulator

__all__ = ["Deadlock", "Fault", "NonFinite", "Run", "Simulator"]
