import json
from dataclasses import dataclass

import pytest

from ipu import cli, opt
from ipu.extension import registration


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


@pytest.fixture
def scratch_registries():
    """Forgets what the test's plug-ins register."""

    class Done(Exception):
        pass

    with pytest.raises(Done), registration.all_or_nothing():
        yield
        raise Done
