"""The options that change a package. They travel in the module as `ipu.*` attributes, so printed IR resumes."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, i1, i64
from xdsl.ir import Attribute, Operation

from ipu_dialects.base import error_at
from ipu_target.description import PRECISIONS, Target, load_target
from ipu_target.errors import IpuError, UsageError
from ipu_target.options import Option, option, options_of

PREFIX = "ipu."


@dataclass(frozen=True)
class Settings:
    """`stage` is the last stage at which a setting can still be changed."""

    target: Target = option("NAME", "a name from 'ipu targets', or a description file", "ipu21", stage="graph")
    tiles: int = option("N", "how many tiles to use (default: all)", 0, low=1, stage="graph")
    precision: str = option(
        None, "the type of activations; f8 means f16 with f8 GEMM operands", "f16", PRECISIONS, stage="graph"
    )
    weights: str | None = option("FILE", "the safetensors file that holds the parameters", None, stage="target")
    effort: int = option("0..3", "the work allowed to planning and scheduling", 1, low=0, high=3, stage="low")
    plan: str | None = option("FILE", "follow a saved plan", None, stage="graph")
    pin: tuple[str, ...] = option("OP:KEY=VALUE,...", "fix part of an op's plan (repeatable)", (), stage="graph")
    replicate_inputs: bool = option(None, "let the host write replicas of inputs for free", False, stage="graph")
    memory_budget: int | None = option("BYTES", "the most memory that a tile may use", None, low=1, stage="low")
    attention: str = option(None, "how to lower attention", "auto", ("auto", "flash", "materialized"), stage="graph")
    calibrate: str | None = option("IN.npz", "choose f8 scales from these inputs", None, stage="graph")
    conservative_exchange: bool = option(None, "use only exchange behaviour seen on a card", False, stage="low")
    pack: bool = option(None, "run independent sections at once on disjoint tiles", True, stage="mid")
    fuse: bool = option(None, "fuse ops into one kernel where that is cheaper", True, stage="graph")
    cost_model: str | None = option("FILE", "corrections from 'ipu profile calibrate'", None, stage="target")
    checkpoints: bool = option(None, "keep every graph op's value readable, for --check-ops", False, stage="graph")


SETTINGS: dict[str, Option] = options_of(Settings)


def _to_attribute(value: Any) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr([StringAttr(item) for item in value])
    return (
        IntegerAttr(int(value), i1 if isinstance(value, bool) else i64) if isinstance(value, int) else StringAttr(value)
    )


def _from_attribute(attribute: Attribute) -> Any:
    match attribute:
        case ArrayAttr():
            return tuple(_from_attribute(item) for item in attribute.data)
        case IntegerAttr():
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        case StringAttr():
            return attribute.data
    return attribute


def stored_settings(op: Operation) -> dict[str, Any]:
    """The settings that the module around `op` states, as they were given."""
    module = op.get_toplevel_object()
    attributes = module.attributes if isinstance(module, Operation) else {}
    return {name: _from_attribute(attributes[PREFIX + name]) for name in SETTINGS if PREFIX + name in attributes}


def store_settings(module: Operation, **values: Any) -> None:
    """States settings in a module. None removes one."""
    for name, value in values.items():
        module.attributes.pop(PREFIX + name, None)
        if value is not None:
            module.attributes[PREFIX + name] = _to_attribute(SETTINGS[name].convert(value))


def resolve(**values: Any) -> Settings:
    """Settings with the target loaded and the defaults filled in."""
    values = {name: SETTINGS[name].convert(value) for name, value in values.items()}
    target = load_target(values.pop("target", SETTINGS["target"].default))
    if values.get("conservative_exchange"):
        target = dataclasses.replace(target, gapless_switch=False, paired_transfers=False)
    if values.setdefault("tiles", target.tiles) > target.tiles:
        raise UsageError(f"tiles must be from 1 to {target.tiles} on {target.name}, got {values['tiles']}")
    if values.get("precision") == "f8" and "f8" not in target.formats:
        raise IpuError(f"the target '{target.name}' has no f8; pass --precision f16")
    return Settings(target=target, **values)


@functools.lru_cache(maxsize=64)
def _resolved(items: tuple[tuple[str, Any], ...], target: Target) -> Settings:
    return resolve(**dict(items))  # `target` is in the key so that an edited description is seen.


def settings(op: Operation) -> Settings:
    """The settings of the module around `op`."""
    values = stored_settings(op)
    try:
        target = load_target(SETTINGS["target"].convert(values.get("target", SETTINGS["target"].default)))
        return _resolved(tuple(values.items()), target)
    except IpuError as error:
        module = op.get_toplevel_object()
        raise error_at(module if isinstance(module, Operation) else op, f"bad module setting: {error}") from None
