"""Text generation with two pretrained models: simulated cycles a token, agreement with the reference, and wall times.

Agreement is the share of teacher-forced steps at which the best token is that of the unquantised f32 reference.

Examples:
  python benchmarks/generate.py
  python benchmarks/generate.py --case smollm2-2048 --steps 0
  python benchmarks/generate.py --largest
"""

import argparse
import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import ipu
from ipu import cli
from ipu.frontends.decoders import read_decoder

DISTILGPT2, SMOLLM2 = "hf:distilbert/distilgpt2", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = {
    # The model, its context and its weights' bits, then the most cycles a token and the least agreement.
    "distilgpt2": (DISTILGPT2, 128, 16, 120_000, 0.95),
    "smollm2": (SMOLLM2, 256, 16, 550_000, 0.95),
    "smollm2-2048": (SMOLLM2, 2048, 16, 700_000, 0.95),
    "smollm2-8": (SMOLLM2, 256, 8, None, 0.90),
    "smollm2-4": (SMOLLM2, 256, 4, None, None),
}
TEXT = """
The river rises in the hills above the town and runs south for about forty miles before it reaches the sea. For most
of the year it is slow and shallow, and children cross it on the stones below the old mill. In spring, when the snow
melts, it can rise by several feet in a single night. The people who live along its banks have learned to keep their
boats ready and their cellars empty. A bridge was built in the nineteenth century to carry the railway, and it still
stands today, although the last train crossed it many years ago. Visitors now come to walk along the line, to watch
the birds in the marshes, and to eat fish in the small restaurants beside the harbour.
"""
SHAPE = {"model_type": "llama", "hidden_size": 1536, "intermediate_size": 4096, "vocab_size": 32000}
SHAPE |= {"num_attention_heads": 24, "num_key_value_heads": 4, "tie_word_embeddings": True}


def agreement(generator: ipu.Generator, model: str, steps: int) -> tuple[float, float]:
    """The share of steps that agree, and the seconds that one takes."""
    tokens = generator.text.encode(" ".join(TEXT.split()))[:steps]
    expected, start = read_decoder(model).reference(tokens, 16).argmax(-1), time.perf_counter()
    ours = [generator.feed([token], position)[0].outputs["token"][0] for position, token in enumerate(tokens)]
    return float((expected == ours).mean()), (time.perf_counter() - start) / len(tokens)


def case(name: str, steps: int, engine: str) -> dict:
    model, context, bits, most_cycles, least_agreement = CASES[name]
    start = time.perf_counter()
    generator = ipu.generator(model, context=context, weight_bits=bits)
    row = {"compile_seconds": time.perf_counter() - start, **generator.speed(), "target_cycles": most_cycles}
    row["predicted"] = {program.name: program.cycles for program in generator.executable.package.programs}
    row["max_tile_bytes"] = generator.executable.figures["max_tile_bytes"]
    if steps:
        share, seconds = agreement(ipu.Generator(generator.executable.using(engine)), model, steps)
        row |= {"steps": steps, "agreement": share, "target_agreement": least_agreement, "seconds_a_token": seconds}
    print(name, json.dumps(row), file=sys.stderr)
    return row


def fits(layers: int, bits: int) -> bool:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        Path(folder, "config.json").write_text(json.dumps(SHAPE | {"num_hidden_layers": layers}))
        return cli.main(["fit", folder, "--weight-bits", str(bits), "--effort", "0"]) == 0


def largest(bits: int) -> dict:
    """Bisects on the layers of one Llama shape, from none to as many as would fill every byte of the chip."""
    width, head = SHAPE["hidden_size"], SHAPE["hidden_size"] // SHAPE["num_attention_heads"]
    layer = width * (2 * width + 2 * head * SHAPE["num_key_value_heads"] + 3 * SHAPE["intermediate_size"])
    low, high = 0, 1472 * 624 * 1024 * 8 // bits // layer + 1
    while high - low > 1:
        low, high = (middle, high) if fits(middle := (low + high) // 2, bits) else (low, middle)
    return {"layers": low, "weights": low * layer + width * SHAPE["vocab_size"]}


def measure() -> dict:
    rows = {name: case(name, 128, "code") for name in CASES}
    return rows | {f"largest at {bits} bits": largest(bits) for bits in (16, 8, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", action="append", choices=CASES, help="only this one (repeatable)")
    parser.add_argument("--steps", type=int, default=128, help="teacher-forced steps (default: 128)")
    parser.add_argument("--engine", choices=("code", "models"), default="code", help="for those steps")
    parser.add_argument("--largest", action="store_true", help="find the deepest Llama that fits at each width")
    args = parser.parse_args()
    if args.largest:
        rows = {f"largest at {bits} bits": largest(bits) for bits in (16, 8, 4)}
    else:
        rows = {name: case(name, args.steps, args.engine) for name in args.case or CASES}
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
