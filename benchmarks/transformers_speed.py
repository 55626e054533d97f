"""The vendor's transformer benchmarks, and compile times against the first release. Cycles are simulated.

    python benchmarks/transformers_speed.py [models] [compiling]

The models come from benchmarks/export_models.py, and are skipped until that has run. `compiling` checks commit 5773878
out beside this tree and times both with the same interpreter.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from figures import TOWER, command
from models import FOLDER
from onnx import TensorProto, helper, save

ROOT, RELEASE = Path(__file__).parents[1], "5773878"
ROUNDS = 3
"""The least time of each kind counts, since other work on the machine can add half."""
BERT = [str(FOLDER / "bert-base.onnx"), "--dim=batch=16"]
MODELS = {
    "BERT-base, 16 x 128": BERT,
    "BERT-base, 1 x 128": [str(FOLDER / "bert-base.onnx"), "--dim=batch=1"],
    "ViT-base, batch 8": [str(FOLDER / "vit-base.onnx"), "--dim=batch=8"],
    "BERT-large, 18 x 128, random weights": [str(FOLDER / "bert-large.onnx"), "--dim=batch=18"],
}


def models() -> dict:
    rows: dict = {}
    for name, arguments in MODELS.items():
        if not Path(arguments[0]).exists():
            rows[name] = "skipped: run benchmarks/export_models.py first"
            continue
        rows[name] = row = command("run", *arguments, "--check", "--min-cosine=0.9999")
        if "cycles" in row:
            row["conservative_cycles"] = command("compile", *arguments, "--conservative-exchange").get("cycles")
    return rows


def seconds(tree: Path, arguments: list[str], cache: Path) -> float:
    """The wall time of `ipu compile` from the sources in `tree`."""
    path = os.pathsep.join(str(tree / folder) for folder in ("", "device", "schemas", "tools"))
    module, entry = tomllib.loads((tree / "pyproject.toml").read_text())["project"]["scripts"]["ipu"].split(":")
    script = f"import sys, {module}; sys.exit({module}.{entry}())"
    call = [sys.executable, "-c", script, "compile", *arguments, "--json"]
    start = time.perf_counter()
    subprocess.run(
        call,
        env={**os.environ, "PYTHONPATH": path, "XDG_CACHE_HOME": str(cache)},
        cwd=tree,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - start


def concatenation(path: Path, pieces: int) -> list[str]:
    """A model that joins `pieces` computed tensors."""
    names = [f"piece{index}" for index in range(pieces)]
    nodes = [helper.make_node("Mul", ["x", f"{name}.factor"], [name]) for name in names]
    factors = [helper.make_tensor(f"{name}.factor", TensorProto.FLOAT, [], [2 + at]) for at, name in enumerate(names)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, n]) for name, n in (("x", 8), ("y", 8 * pieces)))
    graph = helper.make_graph([*nodes, helper.make_node("Concat", names, ["y"], axis=1)], "joined", [x], [y], factors)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return [str(path)]


def one_round(old: Path, arguments: list[str], cache: Path) -> list[float]:
    """The seconds of the release, then of this tree with no generated kernel in its cache, and then with them."""
    for path in cache.glob("*/ipu_passes.codegen.generator-*"):
        path.unlink()
    return [seconds(tree, arguments, cache) for tree in (old, ROOT, ROOT)]


def compiling() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        old, cache, rows = Path(folder), Path(folder, "cache"), {}
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=old, input=archive, check=True)
        for tree in (old, ROOT):  # Each first compiles its own loops.
            seconds(tree, ["example:gemm", "--tiles=16", "--dim=m=64", "--dim=k=64", "--dim=n=64"], cache)
        for name, arguments in {"27 layers": [TOWER], "BERT-base, 16 x 128": BERT}.items():
            if arguments[0] == TOWER or Path(arguments[0]).exists():
                rounds = [one_round(old, arguments, cache) for _ in range(ROUNDS)]
                before, first, now = map(min, zip(*rounds, strict=True))
                rows[name] = {"release_seconds": before, "first_seconds": first, "seconds": now}
                rows[name] |= {
                    "first_ratio": first / before,
                    "ratio": now / before,
                    "generating_share": 1 - now / first,
                }
        few, many = (seconds(ROOT, concatenation(old / "joined.onnx", pieces), cache) for pieces in (50, 500))
    return rows | {"Concat": {"50 pieces": few, "500 pieces": many, "ratio": many / few}}


def measure(*sections: str) -> dict:
    return {each.__name__: each() for each in (models, compiling) if not sections or each.__name__ in sections}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]), indent=1))
