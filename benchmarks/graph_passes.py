"""How the time of the graph passes grows from 1,000 ops to 10,000."""

import json
import time
from typing import Any

from ipu import Graph
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline

OPS_A_LAYER = 25


def unrolled(ops: int) -> Graph:
    """Layers as an exporter writes them: a spelt-out norm, attention and GELU, each with its own constants."""
    g = Graph()
    h = g.input("x", (2, 8, 16), "f32")
    for layer in range(ops // OPS_A_LAYER):
        normed = h * g.rsqrt(g.reduce("mean", h**2, [-1], keepdims=True) + 1e-6)
        q = normed @ g.seeded(f"w{layer}", (16, 16), "f32", seed=layer)
        x = g.softmax(q @ q.transpose(0, 2, 1) * 0.25) @ normed
        h = h + x * 0.5 * (g.erf(x / 2**0.5) + 1)
    g.output("y", h)
    return g


def seconds(ops: int) -> float:
    g = unrolled(ops)
    start = time.process_time()
    PassManager().run(g.module, parse_pipeline("graph-optimise{precision=f16}"))
    return time.process_time() - start


def measure() -> dict[str, Any]:
    small, large = min(seconds(1000) for _ in range(3)), seconds(10_000)
    return {"seconds_1000_ops": round(small, 2), "seconds_10000_ops": round(large, 2), "ratio": round(large / small, 1)}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
