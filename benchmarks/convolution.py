"""Convolutional networks: their simulated cycles, and what it takes to compile them. It prints JSON.

python benchmarks/convolution.py [FOLDER]    the networks run if export_models.py has written them to FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from figures import command
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path.home() / ".cache" / "ipu-compiler" / "models"
FIELDS = ("passed", "cycles", "cycles_with_host", "compile_seconds", "peak_gb", "cosine")


def layer(path: Path, channels: int, groups: int, size: int) -> str:
    """Writes one padded 3 x 3 convolution."""
    weights = np.random.default_rng(0).normal(0, 0.1, (channels, channels // groups, 3, 3)).astype(np.float32)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, size, size]) for name in "xy")
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1], group=groups)
    graph = helper.make_graph([node], "layer", [x], [y], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)
    return str(path)


def row(*arguments: str, **targets: float) -> dict:
    figures = command(*arguments)
    return {key: figures[key] for key in FIELDS if key in figures} | {f"target_{k}": v for k, v in targets.items()}


def measure(folder: Path = FOLDER) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "layer.onnx"
        rows = {"depthwise, 144 x 56 x 56": row("run", layer(path, 144, 144, 56), "--check", cycles=6_000)}
        rows["64 x 128 x 128"] = row("compile", layer(path, 64, 1, 128))
        rows["64 x 256 x 256"] = row("run", layer(path, 64, 1, 256), "--check", cycles=70_000)
        twice = 2 * rows["64 x 128 x 128"]["compile_seconds"]
        rows["64 x 512 x 512"] = row("compile", layer(path, 64, 1, 512), compile_seconds=twice, peak_gb=1)
    if (resnet := folder / "resnet.onnx").exists():
        for batch, cycles, seconds in ((1, 380_000, 45), (16, 16 * 140_000, 90)):
            arguments = str(resnet), f"--dim=batch={batch}"
            rows[f"ResNet-50, batch {batch}"] = row("compile", *arguments, compile_seconds=seconds, peak_gb=3)
            rows[f"ResNet-50, batch {batch}, run"] = row("run", *arguments, "--check", cycles=cycles)
            rows[f"ResNet-50, batch {batch}, conservative"] = row("compile", *arguments, "--conservative-exchange")
        rows["ResNet-50, batch 80"] = row("run", str(resnet), "--dim=batch=80", "--check")
    if (speech := folder / "wav2vec2.onnx").exists():
        rows["wav2vec2, 5 s"] = row("compile", str(speech), peak_gb=2)
        rows["wav2vec2, 5 s, run"] = row("run", str(speech), "--check")
    return rows


if __name__ == "__main__":
    print(json.dumps(measure(*map(Path, sys.argv[1:])), indent=2))
