"""The exchange fabric: runs the rows found in tile memory, knowing nothing of how they were made.

`timelines` reads each row's sends and controls, `routing` applies the delivery rule to them, and `phase` adds the
send addresses, checks the hazards and moves the words.
"""

from ipu_device.simulator.fabric.faults import FabricFault
from ipu_device.simulator.fabric.phase import PARTNER_BUSY, RECEIVE, SEND, Phase, decode

__all__ = ["PARTNER_BUSY", "RECEIVE", "SEND", "FabricFault", "Phase", "decode"]
