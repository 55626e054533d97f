import runpy
from pathlib import Path

from ipu import plugin
from ipu_dialects.registry import DIALECTS
from ipu_dialects.stages import STAGES
from ipu_passes import registry


def test_the_generated_references_are_current():
    pages = runpy.run_path(str(Path(__file__).parents[1] / "docs/reference/generate.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == [], "run ./do docs"


def test_every_op_and_pass_says_what_it_does():
    things = [op for stage in STAGES for op in DIALECTS[stage]().operations]
    things += map(registry.pass_type, registry.pass_names())
    assert [thing.name for thing in things if not thing.__doc__ or thing.__doc__.startswith(thing.__name__)] == []


def test_every_public_name_of_the_plug_in_api_says_what_it_is():
    description = runpy.run_path(str(Path(__file__).parents[1] / "docs/reference/plugin_page.py"))["description"]
    assert [name for name in plugin.__all__ if not description(name)] == []
