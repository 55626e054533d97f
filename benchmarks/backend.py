"""What phase packing and merging gain, and what placing, encoding and packing a large model cost.

Cycles are simulated, or predicted for the simulator; seconds are CPU time.
"""

import json
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ipu
from ipu.frontends.models import load_model
from ipu_dialects import low
from ipu_dialects.settings import settings
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named, parse_pipeline
from ipu_passes.target.emit import emit
from ipu_passes.target.prediction import predict_function
from ipu_target.package import encode_package


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return action(), round(time.process_time() - began, 2)


def eight_gemms() -> dict[str, Any]:
    """Eight independent 128 x 128 x 128 products, with and without packing."""
    rng, figures = np.random.default_rng(0), {}
    xs, ws = rng.standard_normal((2, 8, 128, 128)).astype(np.float16)
    for name, pack in (("packed", True), ("unpacked", False)):
        graph = ipu.Graph()
        for index, w in enumerate(ws):
            graph.output(f"y{index}", graph.input(f"x{index}", w.shape, "f16") @ graph.parameter(f"w{index}", w))
        run = ipu.compile(graph, pack=pack).run({f"x{index}": x for index, x in enumerate(xs)})
        got = np.array([run.outputs[f"y{index}"] for index in range(len(ws))], np.float32)
        wanted = xs.astype(np.float32) @ ws.astype(np.float32)
        figures[name] = {
            "cycles": run.cycles,
            "relative_error": float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted)),
        }
    return figures | {"speed_up": round(figures["unpacked"]["cycles"] / figures["packed"]["cycles"], 2)}


def siglip() -> dict[str, Any]:
    """The 27-layer model in f8, from a quickly planned low program to package bytes."""
    model = load_model("example:siglip")
    module, planner = model.module, PassManager(model.weights)
    planner.run(module, [named("graph-to-mid", effort=0), "mid-canonicalise,mid-cse,mid-spread-parameters,mid-lower"])
    unmerged = module.clone()
    planner.run(unmerged, parse_pipeline("low-place,low-encode"))
    manager, seconds = PassManager(model.weights), {}
    for name in ("low-pack-phases", "low-merge-phases", "low-place", "low-encode"):
        seconds[name] = timed(lambda name=name: manager.run(module, parse_pipeline(name)))[1]
    package, seconds["emit"] = timed(lambda: emit(module, model.weights))
    data, seconds["encode package"] = timed(lambda: encode_package(package))
    assert package.summary is not None
    return {
        "cycles": package.summary.cycles,
        "cycles_without_merging": predict_function(low.main_function(unmerged), settings(unmerged)).cycles,
        "max_tile_bytes": package.summary.max_tile_bytes,
        "package_bytes": len(data),
        "seconds": seconds,
        "process_peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


def measure() -> dict[str, Any]:
    return {"eight_gemms": eight_gemms(), "siglip": siglip()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
