"""Lists the kernels, or shows the machine code of one kernel or pointwise function. Cycles are simulated.

With a NAME it compiles a typical call, and gives the issue groups and turns of each repeated loop.
A turn is six cycles.

Examples:
  ipu kernels --load-plugin examples/plugins/swiglu.py
  ipu kernels gelu_tanh
  ipu kernels pointwise --param 'expression=relu.f16(add.f16($0, $1))'
"""

import argparse
from typing import Any

from ipu import console
from ipu.commands import arguments
from ipu.extension import loading

WIDTH = 768


def _param(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got '{text}'")
    return key, value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a kernel, or a pointwise function such as erf")
    parser.add_argument("--dtype", default="f16", choices=("f8", "f16", "f32", "i32"), help="the operands' type")
    parser.add_argument("--param", action="append", type=_param, default=[], metavar="KEY=VALUE", help="of the call")
    arguments.add_json(parser)
    loading.add_argument(parser)


def _list(as_json: bool) -> None:
    from ipu_device.kernels import kernels
    from ipu_device.kernels.functions import FUNCTIONS
    from ipu_passes.registry import summary

    columns = ("name", "kind", "description", "law")
    rows = [(name, kernel.kind, summary(kernel), kernel.law) for name, kernel in sorted(kernels().items())]
    if as_json:
        listed = [dict(zip(columns, row, strict=True)) for row in rows]
        console.print_json({"kernels": listed, "functions": sorted(FUNCTIONS)})
    else:
        console.print_table(columns, rows)
        print(f"\nPointwise functions: {', '.join(sorted(FUNCTIONS))}")


def _describe(args: argparse.Namespace) -> dict[str, Any]:
    from ipu.commands.kernel_samples import sample
    from ipu_passes.codegen.description import describe

    narrow, wide = (sample(args.name, args.dtype, width, dict(args.param)) for width in (WIDTH, 2 * WIDTH))
    return describe(narrow, wide)


def _show(found: dict[str, Any]) -> None:
    print(found["code"] or "It has no machine code, so it runs as its numerics and a package with it cannot boot.\n")
    fields = [("Call", found["call"])]
    for loop in found["loops"]:
        fields.append((f"Loop at {loop['symbol']}", f"{loop['groups']} groups, {loop['turns']} turns"))
    if found["turns_per_element"] is not None:
        fields.append(("For an element", f"{found['turns_per_element']:.4g} turns of a worker, over all its loops"))
        fields.append(("Simulated cycles", f"{found['cycles']:,} for {found['elements']:,} elements"))
    console.print_fields([*fields, *((f"Error of {name}", text) for name, text in found["errors"].items())])


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        _list(args.json)
    elif args.json:
        console.print_json(_describe(args))
    else:
        _show(_describe(args))
    return 0
