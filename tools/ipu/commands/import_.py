"""Writes a model as graph IR. Its weights go in a .safetensors file beside it, where compile and run find them.

An existing .safetensors file is replaced only if it holds the weights of the IR file that is being replaced.

Example:
  ipu import model.onnx --dim batch=1 -o model.mlir
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ipu.commands import arguments
from ipu_target.errors import IpuError, UsageError

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("-o", "--output", required=True, metavar="M.mlir", help="the IR file to write")
    parser.add_argument("--weights", metavar="FILE", help="a safetensors file to take the parameters from")


def _parameters(module: "ModuleOp") -> dict[str, tuple[int, ...]]:
    from ipu_dialects.graph import ParameterOp, graph_ops

    return {op.tensor_name: op.shape for op in graph_ops(module) if isinstance(op, ParameterOp)}


def _belongs(weights: Path, ir: str) -> bool:
    """Whether the IR reads that file, and the file holds its parameters and nothing else."""
    from ipu_dialects.parsing import read_module
    from ipu_dialects.settings import stored_settings
    from ipu_dialects.weights import holds_only

    try:
        module = read_module(ir)
        return weights.samefile(stored_settings(module)["weights"]) and holds_only(weights, _parameters(module))
    except (IpuError, OSError, KeyError):
        return False


def run(args: argparse.Namespace) -> int:
    from ipu.frontends.models import load_model

    if args.output.endswith(".safetensors"):
        raise UsageError("-o names the IR file, such as model.mlir; the weights are written beside it")
    arguments.check_destinations(args, args.output)
    model = load_model(args.model, arguments.given_dims(args), args.weights)
    if model.reference is None:
        raise IpuError(f"{args.model} is lowered IR, and a graph cannot be recovered from it")
    weights = Path(args.output).with_suffix(".safetensors")
    if (
        weights.exists()
        and _parameters(model.module)
        and not (Path(args.output).is_file() and _belongs(weights, args.output))
    ):
        raise IpuError(
            f"{weights} exists and is not the weights file of {args.output}, so importing would destroy it; "
            "choose another name with -o, or move that file away"
        )
    model.save(args.output)
    return 0
