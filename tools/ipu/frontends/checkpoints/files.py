"""The files of a checkpoint, in a folder or on the hub."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ipu.frontends.hub import Repository, parse_name
from ipu_dialects.graph import Array, Shape
from ipu_dialects.weights import Weights, shards_of
from ipu_target.errors import IpuError
from ipu_target.files import read_text

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True)
class Folder:
    """`path` is a local folder, or one inside the `repository`."""

    name: str
    path: Path
    repository: Repository | None = None

    @staticmethod
    def of(source: str) -> "Folder":
        if not source.startswith("hf:"):
            return Folder(source, Path(source))
        repository, path = parse_name(source)
        return Folder(source, Path(path or ""), repository)

    def find(self, file: str) -> Path | None:
        if self.repository:
            return self.repository.find((self.path / file).as_posix())
        return path if (path := self.path / file).is_file() else None

    def missing(self, files: list[str], cause: str) -> IpuError:
        return self.repository.missing(files, cause) if self.repository else IpuError(f"{self.name}: {cause}")

    def json(self, file: str) -> dict[str, Any]:
        """The object in a JSON file, which is empty if there is no such file."""
        if (path := self.find(file)) is None:
            return {}
        try:
            data = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise IpuError(f"{path}: not JSON: {error}") from None
        if not isinstance(data, dict):
            raise IpuError(f"{path}: expected a JSON object")
        return data


@dataclass
class Tensors:
    """The tensors of a checkpoint, whole or sharded. Nothing is fetched until one is checked or read.

    A checkpoint saved without its head lacks the `prefix` on every name.
    """

    folder: Folder
    prefix: str
    expected: dict[str, Shape] = field(default_factory=dict)

    @cached_property
    def _weights(self) -> Weights:
        if path := self.folder.find(WHOLE):
            return Weights(path=path)
        if (path := self.folder.find(INDEX)) is None:
            raise self.folder.missing([WHOLE, INDEX], f"there is no {WHOLE} nor {INDEX}; weights must be safetensors")
        for shard in sorted({os.path.relpath(file, path.parent) for file in shards_of(path).values()}):
            if self.folder.find(shard) is None:
                raise self.folder.missing([shard], f"the shard {shard} is missing")
        return Weights(path=path)

    @cached_property
    def _names(self) -> set[str]:
        return set(self._weights.names())

    def _locate(self, name: str) -> str:
        for spelling in (self.prefix + name, name):
            if spelling in self._names:
                return spelling
        raise IpuError(f"{self.folder.name}: the checkpoint has no tensor '{name}', which its config.json calls for")

    def check(self) -> None:
        """Refuses, from the files' headers, a checkpoint that does not hold what is `expected`."""
        for name, shape in self.expected.items():
            spelling = self._locate(name)
            if (found := self._weights.shape(spelling)) != shape:
                problem = f"has shape {list(found)}, but config.json implies {list(shape)}"
                raise IpuError(f"{self.folder.name}: the tensor '{spelling}' {problem}")

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self._weights.load(self._locate(name), self.expected[name]), np.float32)
