"""Writes a model as graph IR. Its weights go in a .safetensors file beside it, where compile and run find them.

Example:
  ipu import model.onnx --dim batch=1 -o model.mlir
"""

import argparse

from ipu.commands import arguments
from ipu_target.errors import IpuError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("-o", "--output", required=True, metavar="M.mlir", help="the IR file to write")
    parser.add_argument("--weights", metavar="FILE", help="a safetensors file to take the parameters from")


def run(args: argparse.Namespace) -> int:
    from ipu.frontends.models import load_model

    if args.output.endswith(".safetensors"):
        raise UsageError("-o names the IR file, such as model.mlir; the weights are written beside it")
    arguments.check_destinations(args, args.output)
    model = load_model(args.model, arguments.given_dims(args), args.weights)
    if model.reference is None:
        raise IpuError(f"{args.model} is lowered IR, and a graph cannot be recovered from it")
    model.save(args.output)
    return 0
