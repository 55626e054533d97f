"""Installs the project outside the checkout, as a user would, and runs the main job and an ONNX model there."""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAKE_MODEL = """
import numpy, onnx.parser, onnx.numpy_helper
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    net (float[n, 32] x) => (float[n, 8] y) { h = MatMul(x, w)  y = Softmax(h) }''')
weights = numpy.random.default_rng(0).standard_normal((32, 8), numpy.float32) / 6
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
onnx.save(model, "model.onnx")
"""


def check(requirement, folder):
    venv.create(folder / "venv", with_pip=True)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(program, *arguments):
        subprocess.run([folder / "venv" / "bin" / program, *arguments], cwd=folder, env=environment, check=True)

    run("pip", "install", "--quiet", "--disable-pip-version-check", requirement)
    run("ipu-opt", "--show-dialects")
    run("ipu", "run", "example:siglip-mlp", "--check")
    run("python", "-c", MAKE_MODEL)
    run("ipu", "run", "model.onnx", "--dim", "n=5", "--tiles", "64", "--check", "--report", "report.html")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also check the sdist and a git URL of the last commit")
    everything = parser.parse_args().all
    with tempfile.TemporaryDirectory() as scratch:
        dist = Path(scratch, "dist")
        subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True, stdout=subprocess.DEVNULL)
        sources = {
            "wheel": str(*dist.glob("*.whl")),
            "sdist": str(*dist.glob("*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }
        for name in sources if everything else ["wheel"]:
            print(f"== {name}", flush=True)
            check(sources[name], Path(scratch, name))


if __name__ == "__main__":
    main()
