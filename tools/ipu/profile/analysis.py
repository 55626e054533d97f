"""The figures that `ipu profile inspect`, `diff` and the report show."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from ipu.profile.query import UNKNOWN_KIND, Filter, Row, aggregate, phase_name, sort_rows, window
from ipu.profile.wall_time import critical_path, exchange_spans, wall_cycles
from ipu_target.description import load_target
from ipu_target.package import OpEntry
from ipu_target.profile import Profile
from ipu_target.profile.model import COMPUTE, EXCHANGE, EXCHANGE_PHASE

_SUMMED = ("cycles", "share", "compute_cycles", "exchange_cycles", "active_cycles")


def describe_loop(loop: OpEntry) -> str:
    """A loop's label and length, and the layers that it stands for."""
    text = f"'{loop.label}' of {loop.iterations:,} iterations"
    layers = loop.layers if len(loop.layers) <= 4 else [*loop.layers[:2], "...", loop.layers[-1]]
    return f"{text}, which stands for {', '.join(layers)}" if layers else text


class Analysis:
    def __init__(self, profile: Profile):
        self.profile, self.cycles = profile, profile.cycles
        self.samples = window(profile, Filter())
        self.path = critical_path(profile, self.samples)
        self._wall = wall_cycles(self.path, len(self.samples))
        self._entries = {op.label: op for op in profile.program.ops} if profile.program else {}

    def groups(self, *keys: str) -> list[Row]:
        return aggregate(self.profile, self.samples, self._wall, self.cycles, keys)

    def entry(self, label: str) -> OpEntry:
        """What the profile says of an op or a loop."""
        return self._entries.get(label) or OpEntry(label, UNKNOWN_KIND)

    @cached_property
    def parts(self) -> dict[str, list[Row]]:
        """For each op, its kernels and exchanges, and any waiting that is on the critical path, the slowest first."""
        parts = defaultdict[str, list[Row]](list)
        for group in sort_rows(self.groups("operation", "kind", "kernel"), "wall_cycles"):
            if group["wall_cycles"] or group["kind"] in ("compute", "exchange"):
                parts[group["operation"]].append(group)
        return dict(parts)

    def _busiest_tiles(self) -> dict[str, int]:
        """For each op, the most cycles for which one tile computes it."""
        profile, tiles = self.profile, len(self.profile.tiles)
        computing = self.samples[profile.column(self.samples, "kind") == COMPUTE]
        keys = profile.column(computing, "operation").astype(np.int64) * tiles + computing["tile"]
        cycles = np.bincount(keys, computing["end"] - computing["start"], len(profile.operations) * tiles)
        return dict(zip(profile.operations, cycles.reshape(-1, tiles).max(axis=1).astype(int).tolist(), strict=True))

    @cached_property
    def operations(self) -> list[Row]:
        """One row for each graph op, the slowest first.

        `busy` is the share of all tiles at work during its `active_cycles`. Those are its compute cycles on the
        critical path, or those of its busiest tile if they are more, as for an op that runs beside a slower one.
        """
        profile, plans, busiest = self.profile, defaultdict[str, str](str), self._busiest_tiles()
        for step in profile.program.steps if profile.program else []:
            plans[step.op] = plans[step.op] or step.plan
        rows: list[Row] = []
        for name, groups in self.parts.items():
            cycles = sum(group["wall_cycles"] for group in groups)
            exchange = sum(group["wall_cycles"] for group in groups if group["kind"] == "exchange")
            kernels = [group for group in groups if group["kind"] == "compute"]
            active = max(cycles - exchange, busiest[name])
            rows.append(
                {
                    "operation": name,
                    "op_kind": self.entry(name).kind,
                    "loop": self.entry(name).loop,
                    "cycles": cycles,
                    "share": cycles / max(self.cycles, 1),
                    "compute_cycles": cycles - exchange,
                    "exchange_cycles": exchange,
                    "active_cycles": active,
                    "busy": sum(group["tile_cycles"] for group in kernels) / (len(profile.tiles) * max(active, 1)),
                    "start": min(group["start"] for group in groups),
                    "kernels": [group["kernel"] for group in kernels],
                    "plan": plans[name],
                }
            )
        return sorted(rows, key=lambda row: -row["cycles"])

    def _sums(self, key: str) -> list[Row]:
        """The rows of the ops, added up by a key, the slowest first."""
        members, rows = defaultdict[str, list[Row]](list), list[Row]()
        for row in self.operations:
            members[row[key]].append(row)
        for name, ops in members.items():
            totals = {column: sum(op[column] for op in ops) for column in _SUMMED}
            busy = sum(op["busy"] * op["active_cycles"] for op in ops) / max(totals["active_cycles"], 1)
            rows.append({key: name, "ops": len(ops), **totals, "busy": busy, "start": min(op["start"] for op in ops)})
        return sorted(rows, key=lambda row: -row["cycles"])

    @cached_property
    def op_kinds(self) -> list[Row]:
        return self._sums("op_kind")

    @cached_property
    def loops(self) -> list[Row]:
        """Each loop's ops added up, with the `layers` that it stands for if it was rolled from them."""
        entries = ((row, self.entry(row["loop"])) for row in self._sums("loop") if row["loop"])
        return [row | {"iterations": loop.iterations, "layers": loop.layers} for row, loop in entries]

    @cached_property
    def exchanges(self) -> list[Row]:
        """One row for each exchange phase, with its runs added up. The bound is 0 where the profile does not say."""
        profile, rows = self.profile, dict[int, Row]()
        listed = profile.program.exchanges if profile.program else []
        spans = exchange_spans(profile, self.samples)
        for span, step in zip(spans, profile.steps[self.samples["step"][spans["sample"]]], strict=True):
            phase, index = int(step["phase"]), int(step["phase"]) - EXCHANGE_PHASE
            described = listed[index] if 0 <= index < len(listed) else None
            first = {
                "phase": phase_name(phase),
                "operation": described.op if described else profile.operations[step["operation"]],
                "horizon": int(span["horizon"]),
                "lower_bound": described.lower_bound if described else 0,
                "start": int(span["start"]),
            }
            row = rows.setdefault(phase, first | {"runs": 0, "cycles": 0})
            row["runs"] += 1
            row["cycles"] += int(span["end"] - span["start"])
        return list(rows.values())

    def _exchange_loss(self) -> tuple[int, str]:
        worst = max(self.operations, key=lambda row: row["exchange_cycles"])
        cycles = sum(min(row["lower_bound"] or row["horizon"], row["horizon"]) * row["runs"] for row in self.exchanges)
        return cycles, f"go on moving data between tiles. Op '{worst['operation']}' exchanges for longest."

    def _schedule_loss(self) -> tuple[int, str]:
        excess = [(max(row["horizon"] - row["lower_bound"], 0) * row["runs"], row) for row in self.exchanges]
        excess = [(cycles, row) for cycles, row in excess if row["lower_bound"]]
        if not excess:
            return 0, ""
        worst = max(excess, key=lambda pair: pair[0])[1]
        where = f"Phase {worst['phase']} of '{worst['operation']}' is furthest over."
        return sum(cycles for cycles, _ in excess), f"go on exchange schedules that outlast their bounds. {where}"

    def _barrier_loss(self) -> tuple[int, str]:
        cycles = sum(row["cycles"] - row["horizon"] * row["runs"] for row in self.exchanges)
        return cycles, f"go on the fixed cost of {sum(row['runs'] for row in self.exchanges):,} barriers."

    def _imbalance_loss(self) -> tuple[int, str]:
        idle = [(round(row["compute_cycles"] * (1 - row["busy"])), row) for row in self.operations]
        worst = max(idle, key=lambda pair: pair[0])[1]
        where = f"Op '{worst['operation']}' loses most, with the chip {worst['busy']:.0%} busy."
        # An op that is off the critical path fills tiles that would otherwise wait.
        lost = sum(row["compute_cycles"] - row["busy"] * row["active_cycles"] for row in self.operations)
        return round(lost), f"are lost while tiles wait for busier ones. {where}"

    def _kernel_losses(self) -> list[tuple[int, str]]:
        """The mean tile's time in each kernel, less what the matrix unit needs at its peak rate."""
        profile, work = self.profile, defaultdict[str, float](float)
        computing = self.samples[profile.column(self.samples, "kind") == COMPUTE]
        lengths = computing["end"] - computing["start"]
        totals = np.bincount(profile.column(computing, "metadata"), lengths, len(profile.metadata))
        for metadata, total in zip(profile.metadata, totals.tolist(), strict=True):
            work[dict(metadata).get("law", "")] += total / len(profile.tiles)
        work.pop("", None)
        on_the_unit = sum(work.pop(name, 0) for name in ("gemm", "gemm_add", "conv"))
        overhead = round(on_the_unit - (self.share_of_peak or 0) * self.cycles)
        return [
            (overhead, "go on loading weight panels, padding and launches inside the matrix kernels."),
            *(
                (round(cycles), f"go on the '{name}' kernel, away from the matrix unit.")
                for name, cycles in work.items()
            ),
        ]

    def losses(self) -> list[Row]:
        """Why the run is slower than the matrix peak, the largest reason first."""
        if not self.operations:
            return []
        found = [self._exchange_loss(), self._schedule_loss(), self._barrier_loss(), self._imbalance_loss()]
        return [
            {"cycles": cycles, "text": f"{cycles:,} cycles ({cycles / max(self.cycles, 1):.0%}) {text}"}
            for cycles, text in sorted(found + self._kernel_losses(), reverse=True)
            if cycles > 0
        ]

    @property
    def share_of_peak(self) -> float | None:
        program = self.profile.program
        if program is None:
            return None
        return share_of_peak(program.summary.flops, program.summary.precision, len(self.profile.tiles), self.cycles)

    def summary(self) -> dict[str, Any]:
        profile = self.profile
        exchange = int(self._wall[profile.column(self.samples, "kind") == EXCHANGE].sum())
        figures = {
            "simulated": profile.program is not None,
            "tiles": len(profile.tiles),
            "samples": len(profile.samples),
            "clock_hz": profile.clock_hz,
            "cycles": self.cycles,
            "compute_cycles": self.cycles - exchange,
            "exchange_cycles": exchange,
            "seconds": self.cycles / profile.clock_hz,
        }
        if program := profile.program:
            figures |= {
                "target": program.summary.target,
                "precision": program.summary.precision,
                "flops": program.summary.flops,
                "tflops": program.summary.flops * profile.clock_hz / max(self.cycles, 1) / 1e12,
                "share_of_peak": self.share_of_peak,
                "estimated_share": program.summary.estimated_share,
                "max_tile_bytes": program.summary.max_tile_bytes,
            }
        return figures | {"losses": self.losses()[:3]}


def diff(before: Analysis, after: Analysis) -> list[Row]:
    """The wall cycles of each op in both runs, the largest change first. An op that a run lacks has 0 there."""
    old, new = ({row["operation"]: row for row in run.operations} for run in (before, after))
    absent = {"cycles": 0, "compute_cycles": 0, "exchange_cycles": 0, "plan": ""}
    rows: list[Row] = []
    for name in old | new:
        a, b = old.get(name, absent), new.get(name, absent)
        rows.append(
            {
                "operation": name,
                "before": a["cycles"],
                "after": b["cycles"],
                "change": b["cycles"] - a["cycles"],
                "compute_change": b["compute_cycles"] - a["compute_cycles"],
                "exchange_change": b["exchange_cycles"] - a["exchange_cycles"],
                "plan": "" if a["plan"] == b["plan"] else f"{a['plan'] or 'none'} -> {b['plan'] or 'none'}",
            }
        )
    return sorted(rows, key=lambda row: -abs(row["change"]))


def share_of_peak(flops: int, precision: str, tiles: int, cycles: int) -> float | None:
    """Against the matrix rate of the tiles in use, at the program's precision."""
    chip = load_target("ipu21")
    if precision not in chip.formats:
        return None
    return flops / (chip.flops_per_cycle[chip.formats.index(precision)] * tiles * max(cycles, 1))
