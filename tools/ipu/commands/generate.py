"""Generates text on one simulated chip, with the weights and the cache in tile memory. All cycles are simulated.

MODEL is a checkpoint (a folder or hf:OWNER/NAME, with config.json and safetensors), an ONNX decoder with
past_key_values ports, or a package written by -o. The text goes to stdout as it comes, and the figures to stderr.

Example:
  ipu generate hf:HuggingFaceTB/SmolLM2-135M-Instruct --prompt "The capital of France is" --check
"""

import argparse
import re
import sys
import time
import warnings
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from ipu import console
from ipu.commands import arguments
from ipu.extension import loading
from ipu_target.errors import IpuError, UsageError, printable

if TYPE_CHECKING:
    from ipu.frontends.decoders import Decoder
    from ipu.generation import Generation, Generator

STOPS = {"end_of_text": "the end of the text", "length": "--max-new-tokens", "context": "a full context"}


def _tokens(text: str) -> list[int]:
    if not re.fullmatch(r"\s*-?[0-9]{1,18}\s*(,\s*-?[0-9]{1,18}\s*)*", text):
        raise argparse.ArgumentTypeError(f"expected whole numbers with commas between, such as 1,2,3; got '{text}'")
    return [int(item) for item in text.split(",")]


def add_decoder_options(parser: Any) -> None:
    parser.add_argument("--context", type=int, metavar="N", help="the tokens that the cache holds (default: 256)")
    help = "how the layers' matrices rest (default: 16)"
    parser.add_argument("--weight-bits", type=int, choices=(16, 8, 4), metavar="16|8|4", help=help)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, an ONNX decoder or a package")
    prompt = parser.add_mutually_exclusive_group(required=True)
    prompt.add_argument("--prompt", metavar="TEXT", help="the text to continue")
    prompt.add_argument("--tokens", type=_tokens, metavar="1,2,3", help="the tokens to continue")
    parser.add_argument(
        "--chat", action="store_true", help="put the prompt in the chat template, as the user's message"
    )
    parser.add_argument("--system", metavar="TEXT", help="a system message before it; implies --chat")
    parser.add_argument("--max-new-tokens", type=int, default=32, metavar="N", help="stop after N (default: 32)")
    add_decoder_options(parser)
    parser.add_argument("-o", "--output", metavar="M.ipuexe", help="write the package, with its tokenizer")
    parser.add_argument("--check", action="store_true", help="compare each step's logits with the f32 reference")
    parser.add_argument("--reference", metavar="MODEL", help="what --check compares a package with")
    parser.add_argument("--min-cosine", type=float, metavar="C", help="the lowest cosine that --check accepts")
    parser.add_argument("--engine", choices=("code", "models"), default="code", help="as for 'ipu run'")
    parser.add_argument("--boot", action="store_true", help="start from reset, and move all data in host packets")
    sampling = parser.add_argument_group("sampling (default: greedy)")
    sampling.add_argument("--temperature", type=float, metavar="T", help="divides the logits (default: 1)")
    sampling.add_argument("--top-k", type=int, metavar="K", help="draw from the best K, or 0 for all (default: 50)")
    sampling.add_argument("--top-p", type=float, metavar="P", help="keep the best that hold this much probability")
    sampling.add_argument("--seed", type=int, default=0, metavar="N", help="of the draws (default: 0)")
    loading.add_argument(parser)
    arguments.add_json(parser)
    arguments.add_options(parser)
    parser.set_defaults(report=None)


def _prompt(args: argparse.Namespace) -> Any:
    if not args.chat and args.system is None:
        return args.prompt if args.tokens is None else args.tokens
    if args.prompt is None:
        raise UsageError("--chat and --system need a --prompt")
    messages = {"system": args.system, "user": args.prompt}
    return [{"role": role, "content": content} for role, content in messages.items() if content is not None]


def _open(args: argparse.Namespace) -> tuple["Generator", "Decoder | None"]:
    """The generator, and the decoder that --check compares it with."""
    from ipu import api, generation
    from ipu.commands.compiling import compile_model, is_package, naming
    from ipu.frontends.decoders import choose_context, read_decoder

    start, options = time.perf_counter(), arguments.given_options(args)
    reference = read_decoder(args.reference) if args.reference else None
    if is_package(args.model):
        if args.check and not reference:
            raise UsageError("--check of a package needs --reference MODEL, the checkpoint that it was compiled from")
        executable = api.load(args.model)
        with naming(args.model):
            return generation.generator(
                executable, context=args.context, weight_bits=args.weight_bits, **options
            ), reference
    decoder = read_decoder(args.model)
    text = generation.Text.beside(decoder.folder, decoder.vocabulary)
    with naming(args.model):
        tokens = text.encode(_prompt(args))
        context = choose_context(decoder, args.context, len(tokens) + args.max_new_tokens)
        generation.check_room(tokens, context, args.max_new_tokens)

    def build(model: Any, options: Any) -> api.Executable:
        return compile_model(argparse.Namespace(**vars(args) | {"precision": options.get("precision")}), model, start)

    return generation.compile_decoder(
        decoder, text, context, args.weight_bits or 16, options, build
    ), reference or decoder


def _check(
    args: argparse.Namespace, generator: "Generator", decoder: "Decoder", result: "Generation"
) -> dict[str, Any]:
    """The reference is fed our tokens, so a near tie that went the other way spoils no later step."""
    from ipu.checking.comparison import Tolerance, compare
    from ipu_target.description import load_target, target_names

    figures = generator.executable.figures
    if decoder.vocabulary != generator.text.vocabulary:
        raise IpuError(
            f"{decoder.name} has {decoder.vocabulary} tokens, and the package has {generator.text.vocabulary}"
        )
    expected = decoder.reference(result.prompt + result.tokens[:-1], generator.weight_bits)[len(result.prompt) - 1 :]
    target = load_target(args.target or (figures["target"] if figures["target"] in target_names() else "ipu21"))
    ours, theirs = (
        {f"logits of step {n}": row for n, row in enumerate(rows, 1)}
        for rows in (result.logits, expected[: len(result.logits)])
    )
    comparison = compare(ours, theirs, *Tolerance.of(target, figures["precision"], args.min_cosine))
    agreeing = sum(int(ours[name].argmax() == theirs[name].argmax()) for name in ours)
    verdict = {"passed": not comparison.failures, "failures": list(comparison.failures), "agreeing_steps": agreeing}
    return verdict | {"max_abs_error": comparison.max_abs_error, "cosine": comparison.cosine}


def _describe(figures: dict[str, Any]) -> list[tuple[str, str]]:
    from ipu_target.memory import SRAM_BYTES

    new, rate = len(figures["tokens"]), f"{figures['tokens_per_second']:,.0f} tokens a second"
    lines = [
        ("target", "{target}, {tiles:,} tiles, {precision}, {weight_bits}-bit weights".format(**figures)),
        ("prompt", f"{len(figures['prompt_tokens']):,} tokens in {figures['prefill_cycles']:,} simulated cycles"),
        ("new", f"{new:,} tokens, up to {STOPS[figures['stop']]}"),
        ("a token", f"{figures['cycles_per_token']:,} simulated cycles with all {figures['context']:,} in the cache"),
        ("host", f"{figures['host_bytes_per_token']:,} bytes a token, and with them {rate}"),
        ("memory", f"{figures['max_tile_bytes']:,} of {SRAM_BYTES:,} bytes of the fullest tile are used at some time"),
        ("took", "{compile_seconds:.1f} s to compile, {simulate_seconds:.1f} s to simulate".format(**figures)),
    ]
    if "passed" in figures:
        agreement = f"the same best token at {figures['agreeing_steps']} of {new} steps"
        errors = "cosine {cosine:.6f}, largest error {max_abs_error:.3g}".format(**figures)
        lines.append(("check", f"{'passed' if figures['passed'] else 'FAILED'}: {errors}; {agreement}"))
    return lines


def _show(piece: str) -> None:
    print(*map(printable, piece.expandtabs(4).split("\n")), sep="\n", end="", flush=True)


def run(args: argparse.Namespace) -> int:
    from ipu.commands.compiling import naming
    from ipu.generation import Generator, Sampling

    sampling = vars(Sampling(args.temperature, args.top_k, args.top_p, args.seed))
    if not args.check and (args.reference or args.min_cosine is not None):
        raise UsageError("--reference and --min-cosine need --check")
    if args.min_cosine is not None and not 0 <= args.min_cosine <= 1:
        raise UsageError(f"--min-cosine must be from 0 to 1, got {args.min_cosine}")
    arguments.check_destinations(args, args.output, args.save_plan, args.exchange_snapshot)
    generator, decoder = _open(args)
    if args.output:
        generator.save(args.output)
    generator = Generator(generator.executable.using(args.engine, boot=args.boot))
    with naming(args.model), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        stream = None if args.json else _show
        result = generator.generate(_prompt(args), args.max_new_tokens, stream=stream, logits=args.check, **sampling)
        if stream:
            stream("\n")
        speed = generator.speed(**sampling)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    kept = ("target", "tiles", "precision", "clock_hz", "max_tile_bytes", "compile_seconds")
    figures = {key: getattr(result, key) for key in ("tokens", "text", "stop", "prefill_cycles", "simulate_seconds")}
    figures |= {"prompt_tokens": result.prompt, "context": generator.context, "weight_bits": generator.weight_bits}
    figures |= speed | {key: generator.executable.figures[key] for key in kept}
    if args.check and decoder:
        figures |= _check(args, generator, decoder, result)
    if args.json:
        console.print_json(figures)
    else:
        with redirect_stdout(sys.stderr):
            console.print_fields(_describe(figures))
    if failures := figures.get("failures"):
        raise IpuError(f"the check failed at {len(failures)} place(s); the first: {failures[0]}")
    return 0
