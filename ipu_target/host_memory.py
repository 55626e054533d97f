"""How much memory one step of work may take on the machine that compiles."""

import os
import resource

from ipu_target.errors import IpuError

MAX_STEP_BYTES = 10 << 30
TABLE_BYTES = 32
"""For each element: the table in 64 bits, and the copies that bring it into the IR."""


class HostMemoryError(IpuError):
    """Work that would exhaust the host, refused before it begins."""


def admit_bytes(needed: int, work: str) -> None:
    """Refuses `work` if it takes over half of the host's memory, or more than the process may map."""
    mappable = resource.getrlimit(resource.RLIMIT_AS)[0]
    allowed = min(MAX_STEP_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    if mappable != resource.RLIM_INFINITY:
        allowed = min(allowed, mappable * 3 // 4)  # The interpreter and its libraries take the rest.
    if needed > allowed:
        sizes = f"about {needed / 2**30:,.1f} GiB of this machine's memory, and {allowed / 2**30:.1f} GiB are allowed"
        raise HostMemoryError(f"{work} would take {sizes}; use smaller sizes")


def admit_table(elements: int) -> None:
    """The same for a table of indices or flags that an importer is about to work out."""
    admit_bytes(TABLE_BYTES * elements, f"a table of {elements:,} elements")
