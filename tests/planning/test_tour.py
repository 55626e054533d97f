import re
import shlex
import shutil
from pathlib import Path

import pytest

from ipu import cli, opt

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["tour.md", "lowering.md"])
def test_the_tour_shows_what_the_commands_print(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    shown, output = 0, ""
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text()):
        for line in text.splitlines():
            if language == "sh":
                program, *arguments = shlex.split(line)
                assert {"ipu": cli.main, "ipu-opt": opt.main}[program](arguments) == 0
                output = Path(arguments[-1]).read_text() if program == "ipu-opt" and "-o" in arguments else ""
                output += capsys.readouterr().out
            else:
                assert re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), output), line
                shown += 1
    assert shown > 12
