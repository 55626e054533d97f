"""The code in the pages on commands and passes runs."""

import re
from pathlib import Path

import pytest
from manager_kit import chain, run

DOCS = Path(__file__).parents[2] / "docs"


def python_in(page):
    names = {"__name__": __name__}
    exec(re.search(r"(?s)```python\n(.*?)```", (DOCS / page).read_text())[1], names)
    return names


def test_the_python_example():
    result = python_in("commands.md")["result"]
    assert result.outputs["y"] == pytest.approx(0.8412, abs=1e-3)
    assert result.cycles > 0
    assert result.profile is not None


def test_the_example_pass(capsys):
    run(chain(3), python_in("passes.md")["PrintCounts"]())
    assert "// graph.softmax: 3" in capsys.readouterr().out
