"""Compiled code is cached by the content of its sources, and runs with nowhere to cache it."""

import os
import subprocess
import sys

from ipu_target import jit

LOOP = """
from ipu_constant import VALUE
from ipu_target.jit import compiled

@compiled()
def value():
    return VALUE
"""


def run_copy(folder, value, cache):
    """The value that a copy of the loop returns, and whether its code came from the cache."""
    folder.mkdir()
    (folder / "ipu_constant.py").write_text(f"VALUE = {value}\n")
    (folder / "ipu_loop.py").write_text(LOOP)
    code = "from ipu_loop import value; print(value(), len(value.stats.cache_hits))"
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True).split()


def test_copies_share_code_until_an_imported_file_changes(tmp_path):
    assert run_copy(tmp_path / "first", 1, tmp_path / "cache") == ["1", "0"]
    assert run_copy(tmp_path / "same", 1, tmp_path / "cache") == ["1", "1"]
    assert run_copy(tmp_path / "edited", 2, tmp_path / "cache") == ["2", "0"]


def test_code_runs_with_no_folder_to_write_in(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file" / "cache"))
    assert jit.cache_folder() is None
    assert jit.compiled()(lambda x: x + 1)(2) == 3
    engine = jit.native(lambda: "define i32 @seven() { ret i32 7 }")
    assert engine.get_function_address("seven")


def test_bytes_are_made_once_for_each_key(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert jit.kept(__name__, 1, lambda: b"first") == b"first"
    assert jit.kept(__name__, 1, lambda: b"again") == b"first"
    assert jit.kept(__name__, 2, lambda: b"other") == b"other"
