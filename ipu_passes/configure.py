"""Writes the chosen settings into the module."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ipu_dialects.settings import SETTINGS, resolve, store_settings, stored_settings
from ipu_dialects.stages import STAGES, stage_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.manager.snapshot import RESUME_MARK
from ipu_passes.options import OPTIONS
from ipu_target.description import target_names
from ipu_target.errors import UsageError


def _first_open_stage(module: ModuleOp) -> int:
    """The index of the first stage whose pipeline has not begun."""
    mark = module.attributes.get(RESUME_MARK)
    begun = mark.data.partition("-")[0] if isinstance(mark, StringAttr) else None
    return max(STAGES.index(stage_of(module)), STAGES.index(begun) + 1 if begun in STAGES else 0)


def _in_full(name: str, value: Any) -> Any:
    """Paths are made absolute, so that printed IR resumes from any folder."""
    is_path = SETTINGS[name].metavar in ("FILE", "IN.npz") or (name == "target" and value not in target_names())
    return os.path.abspath(value) if is_path else value


@dataclass(frozen=True)
class ConfigurePass(Pass):
    """States the target, the tile count and the other settings in the module. It takes the options of `compile`."""

    name = "configure"
    contract = linear(1, workspace=64, retained=0, models=("given",))
    fixes_tiles: ClassVar[bool] = True

    given: tuple[tuple[str, Any], ...] = ()

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.walk(module)
        stored = stored_settings(module)
        given = {name: value for name, value in self.given if name in SETTINGS}
        tiles = resolve(**stored | given).tiles
        given = {name: _in_full(name, value) for name, value in given.items()}
        open_stage = _first_open_stage(module)
        for name, value in (dict(self.given) | given).items():
            option = OPTIONS[name]
            was = stored.get(name, option.default)
            settled = name not in SETTINGS or name in stored or (RESUME_MARK in module.attributes and name != "tiles")
            if settled and value != was and option.stage and STAGES.index(option.stage) < open_stage:
                state = f"was lowered with {option.flag}={was}" if name in stored else "is already past that point"
                raise UsageError(
                    f"{option.flag} applies to {option.stage} IR, and this module {state}; start from the model"
                )
        defaults = {"target": SETTINGS["target"].default, "tiles": tiles if self.fixes_tiles else None}
        store_settings(module, **defaults | stored | given)


@dataclass(frozen=True)
class ConfigureGraphPass(ConfigurePass):
    """Leaves the tile count open, unless it is given."""

    fixes_tiles = False
