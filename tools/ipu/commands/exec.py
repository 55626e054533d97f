"""Links sources and objects, and calls a symbol on the supervisor of one simulated tile. Cycles are simulated.

The call has a link in m10 and a stack in m11, and the workers have their bases. The addresses 0x90000..0xe0000 are
yours to use. All other memory and registers start as poison, with every bit set.

Example:
  ipu exec gelu.S --entry gelu --set m2=0x90000 --set m3=0xa0000 --load 0xa0000=x.npy --save 0x90000:256=y.npy
"""

import argparse
import re
import sys
from typing import TYPE_CHECKING

from ipu import console
from ipu.commands.asm import definition
from ipu_target.errors import IpuError, prefixed

if TYPE_CHECKING:
    from ipu_device.simulator.tile import Tile

CODE, DATA, CALLERS = 0x4C010, 0x80000, 0x90000
TRACED_GROUPS = 1_000_000


def _parts(text: str, pattern: str, example: str) -> tuple[str, ...]:
    number = "0[xX][0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,9}"
    if not (match := re.fullmatch(pattern.replace("N", number), text)):
        raise argparse.ArgumentTypeError(f"expected something like {example}, got '{text}'")
    return match.groups()


def _setting(text: str) -> tuple[str, int]:
    register, value = _parts(text, r"\$?(m[0-9]|m1[01])=(-?(?:N))", "m2=0x90000, for one of m0 to m11")
    if not -(1 << 31) <= int(value, 0) < 1 << 32:
        raise argparse.ArgumentTypeError(f"{value} does not fit in a register")
    return register, int(value, 0)


def _loading(text: str) -> tuple[int, str]:
    address, path = _parts(text, "(N)=(.+)", "0x90000=x.npy")
    return int(address, 0), path


def _saving(text: str) -> tuple[int, int, str]:
    address, size, path = _parts(text, "(N):(N)=(.+)", "0x90000:256=y.npy")
    return int(address, 0), int(size, 0), path


def _limit(text: str) -> int:
    return int(_parts(text, "(N)", "1000000")[0], 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="assembly sources and ELF objects")
    add("--entry", required=True, metavar="SYMBOL", help="the supervisor code to call")
    for flag, kind, metavar, text in (
        ("--set", _setting, "mN=VALUE", "set a register of the supervisor"),
        ("--load", _loading, "ADDRESS=IN.npy", "put an array's bytes in memory before the call"),
        ("--save", _saving, "ADDRESS:BYTES=OUT.npy", "save memory after the call, as uint8"),
        ("-D", definition, "NAME=VALUE", "define a constant for the sources"),
    ):
        add(flag, action="append", type=kind, default=[], metavar=metavar, help=f"{text} (repeatable)")
    add("--trace", action="store_true", help="list each issue group and the registers it changed (stderr with --json)")
    add("--check-races", action="store_true", help="fault if a result depends on the order of the workers")
    add("--max-cycles", type=_limit, default=100_000_000, metavar="N", help="give up after N (default: 100000000)")
    add("--target", default="ipu21", metavar="NAME", help="the target whose amp_flags apply")
    add("--json", action="store_true", help="print one JSON object")


def _loaded_tile(args: argparse.Namespace) -> "Tile":
    from ipu_device.simulator.tile import Tile
    from ipu_dialects.graph.inputs import read_arrays
    from ipu_target.description import load_target
    from ipu_target.isa import link
    from ipu_target.isa.elf import load_object

    amp_flags = load_target(args.target).amp_flags
    image = link([load_object(path, amp_flags, dict(args.D)) for path in args.files], [args.entry], CODE, DATA)
    if any(chunk.address + len(chunk.data) > CALLERS for chunk in image.chunks):
        raise IpuError(f"the data sections need more than the {CALLERS - DATA:,} bytes that are kept for them")
    tile = Tile(image, races=args.check_races, trace=TRACED_GROUPS if args.trace else 0, amp_flags=amp_flags)
    for address, path in args.load:
        if len(arrays := list(read_arrays(path).values())) != 1:
            raise IpuError(f"{path}: expected one array, got {len(arrays)}; save it with numpy.save")
        with prefixed(path):
            tile.write(address, arrays[0].astype(arrays[0].dtype.newbyteorder("<")))
    for address, size, path in args.save:
        with prefixed(path):
            tile.read(address, "u1", size)
    return tile


def _print_trace(args: argparse.Namespace, tile: "Tile") -> None:
    stream, lines = sys.stderr if args.json else sys.stdout, 0
    for line in tile.trace():
        print(console.printable(line), file=stream)
        lines += 1
    if lines == TRACED_GROUPS:
        print(f"note: the trace ends after {TRACED_GROUPS:,} issue groups", file=sys.stderr)


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from ipu_target.files import atomic_write

    tile = _loaded_tile(args)
    try:
        call = tile.call(args.entry, limit=args.max_cycles, **dict(args.set))
    finally:
        _print_trace(args, tile)
    for address, size, path in args.save:
        with atomic_write(path) as file:
            np.save(file, tile.read(address, np.uint8, size))
    registers = {f"m{number}": int(value) for number, value in enumerate(tile.registers[:12])}
    if args.json:
        figures = {"cycles": call.cycles, "instructions": call.instructions, "flags": call.flags}
        console.print_json(figures | {"registers": registers})
    else:
        work = f"{call.cycles:,} simulated, for {call.instructions:,} instructions"
        results = " ".join(f"{name}={registers[name]:#x}" for name in ("m0", "m1"))
        console.print_fields([("cycles", work), ("flags", ", ".join(call.flags) or "none"), ("result", results)])
    return 0
