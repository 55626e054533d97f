import json
from dataclasses import dataclass

import pytest

from ipu import cli, opt


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def sh(capsys, tmp_path, monkeypatch):
    """Runs `ipu ...` or `ipu-opt ...` in this process, in an empty folder whose name is awkward."""
    folder = tmp_path / "mön dossier"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def run(text, *more, status=0):
        program, *arguments = [*text.split(), *map(str, more)]
        try:
            got = {"ipu": cli.main, "ipu-opt": opt.main}[program](arguments)
        except SystemExit as stop:
            got = stop.code
        finished = Finished(got, *capsys.readouterr())
        assert got == status, finished.err
        return finished

    return run
