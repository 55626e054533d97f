"""The figures that `ipu profile inspect`, `diff` and the report show."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from ipu.profile.query import Filter, Row, aggregate, phase_name, window
from ipu.profile.wall_time import critical_path, exchange_spans, wall_cycles
from ipu_target.description import load_target
from ipu_target.profile import Profile
from ipu_target.profile.model import COMPUTE, EXCHANGE, EXCHANGE_PHASE


class Analysis:
    def __init__(self, profile: Profile):
        self.profile, self.cycles = profile, profile.cycles
        self.samples = window(profile, Filter())
        self.path = critical_path(profile, self.samples)
        self._wall = wall_cycles(self.path, len(self.samples))

    def groups(self, *keys: str) -> list[Row]:
        return aggregate(self.profile, self.samples, self._wall, self.cycles, keys)

    @cached_property
    def operations(self) -> list[Row]:
        """One row for each graph op, the slowest first. `busy` is the share of all tiles at work while it computes."""
        profile, plans = self.profile, defaultdict[str, str](str)
        for step in profile.program.steps if profile.program else []:
            plans[step.op] = plans[step.op] or step.plan
        parts = defaultdict[str, list[Row]](list)
        for group in self.groups("operation", "kind", "kernel"):
            if group["wall_cycles"] or group["kind"] in ("compute", "exchange"):
                parts[group["operation"]].append(group)
        rows: list[Row] = []
        for name, groups in parts.items():
            cycles = sum(group["wall_cycles"] for group in groups)
            exchange = sum(group["wall_cycles"] for group in groups if group["kind"] == "exchange")
            kernels = [group for group in groups if group["kind"] == "compute"]
            work = sum(group["tile_cycles"] for group in kernels) / len(profile.tiles)
            rows.append(
                {
                    "operation": name,
                    "cycles": cycles,
                    "share": cycles / max(self.cycles, 1),
                    "compute_cycles": cycles - exchange,
                    "exchange_cycles": exchange,
                    "busy": min(work / max(cycles - exchange, 1), 1),
                    "start": min(group["start"] for group in groups),
                    "kernels": [group["kernel"] for group in sorted(kernels, key=lambda group: -group["wall_cycles"])],
                    "plan": plans[name],
                }
            )
        return sorted(rows, key=lambda row: -row["cycles"])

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
        return sum(cycles for cycles, _ in idle), f"are lost while tiles wait for busier ones. {where}"

    def _kernel_losses(self) -> list[tuple[int, str]]:
        """The mean tile's time in each kernel, less what the matrix unit needs at its peak rate."""
        profile, work = self.profile, defaultdict[str, float](float)
        computing = self.samples[profile.column(self.samples, "kind") == COMPUTE]
        lengths = computing["end"] - computing["start"]
        totals = np.bincount(profile.column(computing, "metadata"), lengths, len(profile.metadata))
        for metadata, total in zip(profile.metadata, totals.tolist(), strict=True):
            work[dict(metadata).get("law", "")] += total / len(profile.tiles)
        work.pop("", None)
        overhead = round(work.pop("gemm", 0) - (self.share_of_peak or 0) * self.cycles)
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
