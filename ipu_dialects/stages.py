"""The four stages of a program, each named after its dialect."""

from xdsl.ir import Operation

STAGES = ("graph", "mid", "low", "target")
UPSTREAM = ("stablehlo", "chlo", "sdy", "scf", "arith", "tensor")
"""The dialects that come before the first stage."""


def op_stage(op: Operation) -> str | None:
    """The stage that `op` belongs to. StableHLO is still a graph; builtin and function ops belong to none."""
    dialect = op.name.partition(".")[0]
    if dialect in ("stablehlo", "chlo"):
        return STAGES[0]
    return dialect if dialect in STAGES else None


def stage_of(module: Operation) -> str:
    """The earliest stage that has an op in `module`."""
    present = {op_stage(op) for op in module.walk()}
    return next((stage for stage in STAGES if stage in present), STAGES[0])
