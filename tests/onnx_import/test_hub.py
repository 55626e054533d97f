"""The hub's real client, against a small server of our own."""

import hashlib
import json
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import onnx
import pytest
from onnx_kit import model_of, normal

from ipu import IpuError, UsageError
from ipu.frontends.hub import parse_name
from ipu.frontends.models import load_model

COMMITS = {"main": "a" * 40, "old": "b" * 40}
REFUSALS = {"gated": (401, "GatedRepo"), "absent": (404, "RepoNotFound"), "withheld": (403, None)}


class Hub(BaseHTTPRequestHandler):
    """`server.files` maps a commit to its files, in every repository that is not refused."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        if self.path.startswith("/api/"):
            files = self.server.files[COMMITS["main"]]
            return self.send(
                200, json.dumps([{"type": "file", "path": f, "size": 1, "oid": "0"} for f in files]).encode()
            )
        _, _, name, _, revision, path = self.path.split("/", 5)
        commit = COMMITS.get(revision, revision)
        if name in REFUSALS:
            return self.send(REFUSALS[name][0], **{"X-Error-Code": REFUSALS[name][1]})
        if commit not in self.server.files:
            return self.send(404, **{"X-Error-Code": "RevisionNotFound"})
        if (data := self.server.files[commit].get(path)) is None:
            return self.send(404, **{"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.send(200, data, **{"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": commit})

    def send(self, status, data=b"", **headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(data)}).items():
            if value is not None:
                self.send_header(key, value)
        self.end_headers()
        return data

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {commit: {} for commit in COMMITS.values()}, []
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        download = partial(huggingface_hub.hf_hub_download, cache_dir=tmp_path / "cache", **options)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub, "list_repo_files", huggingface_hub.HfApi(**options).list_repo_files)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files_of(folder):
    """A model of three external tensors, and the first of them."""
    weights = {name: normal(4, 4) for name in "uvw"}
    model = model_of("a = MatMul(x, u) \n b = MatMul(a, v) \n y = MatMul(b, w)", {"x": normal(1, 4)}, **weights)
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    return {path.name: path.read_bytes() for path in folder.iterdir()}, weights["u"]


def test_a_revision_is_resolved_once_and_then_serves_offline(hub, tmp_path, monkeypatch):
    weights = {}
    for revision, commit in COMMITS.items():
        hub.files[commit], weights[revision] = files_of(tmp_path / revision)
    assert (load_model("hf:o/n@old").weights.load("u") == weights["old"]).all()
    assert [path.split("/")[4] for path in hub.requests] == ["old", COMMITS["old"], COMMITS["old"]]
    hub.requests.clear()
    for name in ("hf:o/n@old/model.onnx", "hf:o/n/model.onnx@old"):
        assert (load_model(name).weights.load("u") == weights["old"]).all()
    assert len(hub.requests) == 2
    assert (load_model("hf:o/n").weights.load("u") == weights["main"]).all()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert (load_model("hf:o/n@old").weights.load("u") == weights["old"]).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:o/gated", "is gated; ask for access"),
        ("hf:o/absent", "no such repository was found; check the spelling"),
        ("hf:o/withheld", "status 403"),
        ("hf:o/n@typo", "has no revision 'typo'"),
        ("hf:o/n/typo.onnx", "has no file 'typo.onnx'"),
        ("hf:o/n", "has no ONNX file at .*as in hf:o/n/small/q4.onnx"),
    ],
)
def test_each_failure_has_its_own_message(hub, name, message):
    hub.files[COMMITS["main"]] = {"README.md": b"#", "small/q4.onnx": b""}
    with pytest.raises(IpuError, match=message):
        load_model(name)


def test_no_network_has_its_own_message(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(IpuError, match=r"cannot be reached.*not in the cache"):
        load_model("hf:o/n")


def test_a_checkpoint_without_torch_says_what_to_install(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    hub.files[COMMITS["main"]] = {"config.json": b"{}"}
    (tmp_path / "config.json").write_text("{}")
    for source in ("hf:o/n", tmp_path, tmp_path / "m.pt2"):
        with pytest.raises(IpuError, match=r"pip install '\.\[torch\]'"):
            load_model(source)


def test_names():
    repository, path = parse_name("hf:o/n@refs/pr/3/onnx/m.onnx")
    assert (repository.name, repository.revision, path) == ("o/n", "refs/pr/3", "onnx/m.onnx")
    for name in ("hf:gpt2", "hf:o/n@", "hf:o//m.onnx", "hf:o/n@a/m.onnx@b"):
        with pytest.raises(UsageError, match="expected hf:OWNER/NAME"):
            parse_name(name)


def test_external_data_may_rest_in_the_blobs_that_repositories_share(tmp_path):
    (files, weight), repository = files_of(tmp_path / "made"), tmp_path / "cache" / "models--o--n"
    snapshot = repository / "snapshots" / COMMITS["main"] / "onnx"
    for folder in (snapshot, repository / "blobs"):
        folder.mkdir(parents=True)
    for index, (name, data) in enumerate(files.items()):
        (shared := repository.parent / "blobs" / f"0{index}").mkdir(parents=True)
        (shared / "blob").write_bytes(data)
        (repository / "blobs" / name).symlink_to(shared / "blob")
        (snapshot / name).symlink_to(repository / "blobs" / name)
    for source in (snapshot / "model.onnx", snapshot.parent):
        assert (load_model(source).weights.load("u") == weight).all()
    (snapshot / "data").unlink()
    (snapshot / "data").symlink_to(tmp_path / "made" / "data")
    with pytest.raises(IpuError, match="outside the model's folder"):
        load_model(snapshot / "model.onnx")
