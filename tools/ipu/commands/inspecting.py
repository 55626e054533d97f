"""What `ipu inspect` shows of a package."""

import dataclasses
from typing import Any

import numpy as np

from ipu import console
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES
from ipu_target.memory_map import ROLES, usage
from ipu_target.package import Binding, Package, read_package
from ipu_target.package.assumptions import ASSUMPTIONS, assumptions
from ipu_target.package.boot import obstacles
from ipu_target.package.disassembly import disassemble_tile


def _binding(role: str, binding: Binding) -> dict[str, Any]:
    addresses = np.unique(binding.slices["tile_address"])
    return {
        "role": role,
        "name": binding.name,
        "dtype": binding.dtype,
        "shape": binding.shape,
        "tiles": len(np.unique(binding.slices["tile"])),
        "bytes": binding.size,
        "address": int(addresses[0]) if len(addresses) == 1 else None,
    }


def _memory(package: Package) -> dict[str, Any]:
    loaded = [sum(segment.memory_size for segment in image.segments) for image in package.tiles]
    memory: dict[str, Any] = {"tile_bytes": SRAM_BYTES, "max_image_bytes": max(loaded)}
    if package.buffers:
        used = usage(package.buffers, len(package.tiles))
        tile = used.fullest_tile
        by_role = dict(zip(ROLES, used.by_role[:, tile].tolist(), strict=True))
        memory |= {"fullest_tile": tile, "peak_step": int(used.peak_steps[tile]), "peak_bytes": by_role}
    return memory


def _booting(package: Package) -> dict[str, Any]:
    """Another compiler's package, or one with no kernel code, is not held to our assumptions."""
    found, used = obstacles(package), assumptions(package) if package.format_version > 1 else []
    return {
        "complete": not found,
        "obstacles": found,
        "padding_tiles": len(package.padding),
        "host_calls": [call.name for call in package.host_exchange.calls],
        "assumptions": [{"name": name, "statement": ASSUMPTIONS[name]} for name in used],
    }


def describe(package: Package) -> dict[str, Any]:
    """The summary's cycles are the compiler's prediction for the simulator."""
    roles = {"input": package.inputs, "output": package.outputs, "weight": package.weights}
    return {
        "compiler": package.compiler_version,
        "target": package.target,
        "tiles": len(package.tiles),
        **(dataclasses.asdict(package.summary) if package.summary else {}),
        "steps": len(package.steps),
        "bindings": [_binding(role, binding) for role, bindings in roles.items() for binding in bindings],
        "memory": _memory(package),
        **_booting(package),
        "symbols": [dataclasses.asdict(symbol) for symbol in package.debug_symbols],
    }


def _headlines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    memory = facts["memory"]
    lines = [("compiler", facts["compiler"]), ("target", f"{facts['target']}, {facts['tiles']:,} tiles")]
    if "cycles" in facts:
        lines.append(("program", f"{facts['steps']:,} steps, {facts['flops']:,} FLOP in {facts['precision']}"))
        lines.append(("cycles", f"{facts['cycles']:,} predicted for the simulator"))
        lines.append(("footprint", f"{facts['max_tile_bytes']:,} bytes of the fullest tile are used at some time"))
        if facts["plugins"]:
            lines.append(("plug-ins", ", ".join(facts["plugins"])))
        if facts["cost_model"]:
            lines.append(("cost model", facts["cost_model"]))
    lines.append(("images", f"up to {memory['max_image_bytes']:,} bytes of code and tables on a tile"))
    if by_role := memory.get("peak_bytes"):
        place = f"on tile {memory['fullest_tile']} at step {memory['peak_step']}"
        lines.append(("memory", f"{sum(by_role.values()):,} of {SRAM_BYTES:,} bytes live {place}"))
        lines += [("", f"{size:>9,} {role}") for role, size in by_role.items() if size]
    return lines


def _boot_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    if facts["complete"]:
        padding = f", and {facts['padding_tiles']:,} tiles of padding" if facts["padding_tiles"] else ""
        lines = [("complete", f"yes, with the host calls {', '.join(facts['host_calls'])}{padding}")]
    else:
        lines = [("complete", "no, it cannot boot:"), *(("", obstacle) for obstacle in facts["obstacles"])]
    if facts["assumptions"]:
        lines.append(
            ("unconfirmed", "no package has run on a card; example:selftest can settle what this one assumes:")
        )
    return lines + [("", f"{each['name']}: {each['statement']}") for each in facts["assumptions"]]


def _print(facts: dict[str, Any]) -> None:
    console.print_fields(_headlines(facts) + _boot_lines(facts))
    bindings = [
        [
            *(row["name"], row["role"], f"{row['dtype']}{row['shape']}", f"{row['tiles']:,}", f"{row['bytes']:,}"),
            "several" if row["address"] is None else f"{row['address']:#x}",
        ]
        for row in facts["bindings"]
    ]
    print()
    console.print_table(["binding", "role", "type", "tiles", "bytes", "address"], bindings)
    print()
    console.print_table(["address", "symbol"], [[f"{row['address']:#x}", row["name"]] for row in facts["symbols"]])


def _listing(package: Package, tile: int, path: str) -> list[str]:
    images = {topology.logical(image.physical_tile): image for image in package.tiles + package.padding}
    if tile not in images:
        whole = max(images) < len(images)
        known = (
            f"0 to {max(images)}" if whole else ", ".join(map(str, sorted(images)[:8])) + ", ..." * (len(images) > 8)
        )
        raise IpuError(f"{path}: there is no tile {tile}; its logical tiles are {known}")
    return list(disassemble_tile(package, images[tile]))


def inspect_package(path: str, tile: int | None, as_json: bool) -> None:
    package = read_package(path)
    if tile is None:
        (console.print_json if as_json else _print)(describe(package))
    elif as_json:
        console.print_json({"tile": tile, "listing": _listing(package, tile, path)})
    else:
        print(*map(console.printable, _listing(package, tile, path)), sep="\n")
