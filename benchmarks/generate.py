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
    """The share of steps that agree, and the CPU seconds that one takes."""
    tokens = generator.text.encode(" ".join(TEXT.split()))[:steps]
    expected, start = read_decoder(model).reference(tokens, 16).argmax(-1), time.process_time()
    ours = [generator.feed([token], position)[0].outputs["token"][0] for position, token in enumerate(tokens)]
    return float((expected == ours).mean()), (time.process_time() - start) / len(tokens)


def measure(name: str, steps: int, engine: str) -> bool:
    model, context, bits, most_cycles, least_agreement = CASES[name]
    start = time.process_time()
    generator = ipu.generator(model, context=context, weight_bits=bits)
    compile_seconds, speed = time.process_time() - start, generator.speed()
    met = speed["cycles_per_token"] <= (most_cycles or speed["cycles_per_token"])
    programs = {program.name: program.cycles for program in generator.executable.package.programs}
    print(f"{name}: {speed['cycles_per_token']:,} simulated cycles a token (at most {most_cycles}),", end=" ")
    print(f"{speed['tokens_per_second']:,.0f} tokens a second, {speed['host_bytes_per_token']} host bytes a token")
    print(f"  predicted {programs}; {generator.executable.figures['max_tile_bytes']:,} bytes on the fullest tile")
    print(f"  {compile_seconds:.0f} CPU seconds to compile", flush=True)
    if steps:
        share, seconds = agreement(ipu.Generator(generator.executable.using(engine)), model, steps)
        print(f"  agrees at {share:.1%} of {steps} steps (at least {least_agreement}); {seconds:.2f} CPU s a token")
        met &= share >= (least_agreement or 0)
    return met


def fits(layers: int, bits: int) -> bool:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        Path(folder, "config.json").write_text(json.dumps(SHAPE | {"num_hidden_layers": layers}))
        return cli.main(["fit", folder, "--weight-bits", str(bits), "--effort", "0"]) == 0


def largest(bits: int) -> None:
    """Bisects on the layers of one Llama shape, from none to as many as would fill every byte of the chip."""
    width, head = SHAPE["hidden_size"], SHAPE["hidden_size"] // SHAPE["num_attention_heads"]
    layer = width * (2 * width + 2 * head * SHAPE["num_key_value_heads"] + 3 * SHAPE["intermediate_size"])
    low, high = 0, 1472 * 624 * 1024 * 8 // bits // layer + 1
    while high - low > 1:
        low, high = (middle, high) if fits(middle := (low + high) // 2, bits) else (low, middle)
    print(
        f"{bits} bits: {low} layers, {(low * layer + width * SHAPE['vocab_size']) / 1e6:,.0f} million weights",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", action="append", choices=CASES, help="only this one (repeatable)")
    parser.add_argument("--steps", type=int, default=128, help="teacher-forced steps (default: 128)")
    parser.add_argument("--engine", choices=("code", "models"), default="code", help="for those steps")
    parser.add_argument("--largest", action="store_true", help="find the deepest Llama that fits at each width")
    args = parser.parse_args()
    if args.largest:
        for bits in (16, 8, 4):
            largest(bits)
        return 0
    return 0 if all([measure(name, args.steps, args.engine) for name in args.case or CASES]) else 1


if __name__ == "__main__":
    raise SystemExit(main())
