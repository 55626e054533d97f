"""The one list of options behind `ipu compile`, `ipu.compile` and the named pipelines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from ipu_dialects.settings import SETTINGS, Settings, settings
from ipu_target.errors import UsageError
from ipu_target.options import option, options_of, suggest


@dataclass(frozen=True)
class Options(Settings):
    """The settings, and the options that do not travel in the module."""

    save_plan: str | None = option("FILE", "write the chosen plan", None, stage="graph")
    explain: bool = option(None, "list each op's plan, the runners-up and why they lost", False, stage="graph")
    pass_pipeline: str | None = option("TEXT", "run these passes in place of the default pipeline", None)
    jobs: int | None = option("N", "threads for independent work (default: one a core)", None, low=1, high=256)
    records: str | None = option("DIR", "write the dispatch, memory, kernel and target records", None, stage="mid")
    exchange_snapshot: str | None = option("FILE", "write every exchange phase's transfers", None, stage="low")


OPTIONS = options_of(Options)


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Options by field name, with their values checked. None stands for an option that was not given."""
    checked = {}
    for key, value in given.items():
        if (name := key.replace("-", "_")) not in OPTIONS:
            spellings = OPTIONS if "_" in key else [option.flag for option in OPTIONS.values()]
            raise UsageError(f"unknown option '{key}'; {suggest(key, spellings)}")
        if value is not None:
            checked[name] = OPTIONS[name].convert(value)
    return checked


def options_for(module: Operation, given: Mapping[str, Any]) -> Options:
    """The settings of `module`, with the other options as given."""
    return Options(**vars(settings(module)), **{name: value for name, value in given.items() if name not in SETTINGS})


def parse_pin(pin: str) -> tuple[str, dict[str, str]]:
    """Labels and values may hold colons, so the label ends at the last one before the first key."""
    label = pin.partition("=")[0].rpartition(":")[0]
    fields = [field.partition("=") for field in pin[len(label) + 1 :].split(",")]
    if not label or not all(key.strip() and value.strip() for key, _, value in fields):
        raise UsageError(f"--pin '{pin}': expected OP:KEY=VALUE,KEY=VALUE, such as up:grid=4x92x4")
    return label, {key.strip(): value.strip() for key, _, value in fields}


def pinned_labels(settings: Settings) -> set[str]:
    return {parse_pin(pin)[0] for pin in settings.pin}
