"""Lists the targets, or shows one in full: its figures and their sources, its numerics, and the ops it runs whole.

Example:
  ipu targets tensix
"""

import argparse

from ipu import console
from ipu_target.description import FUSED_CLASSES, Target, load_target, target_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a target, or a description file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _as_json(target: Target) -> dict[str, object]:
    return {
        "name": target.name,
        "summary": target.summary,
        "backend": target.backend,
        "activation": target.activation,
        "figures": {f.name: {"value": f.value, f.basis: f.note} for f in target.figures},
        "support": {name: target.support(name)._asdict() for name in FUSED_CLASSES},
    }


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_text, value))
    return f"{value:,}" if type(value) is int else str(value).lower()


def _show(target: Target) -> None:
    backend = "compiles to packages" if target.backend == "ipu" else "none: 'ipu run' evaluates the legalised graph"
    numerics = f"activations in {target.activation}, summed in {target.accumulator(target.activation)}"
    console.print_fields([(target.name, target.summary), ("back end", backend), ("numerics", numerics)])
    print()
    bases = {"source": "sourced", "modelled": "modelled"}
    rows = [(figure.name, _text(figure.value), bases[figure.basis], figure.note) for figure in target.figures]
    console.print_table(("figure", "value", "basis", "from"), rows)
    print()
    console.print_table(("fused op", "answer", "reason"), [(name, *target.support(name)) for name in FUSED_CLASSES])


def run(args: argparse.Namespace) -> int:
    targets = [load_target(name) for name in ([args.name] if args.name else target_names())]
    if args.json:
        console.print_json(_as_json(targets[0]) if args.name else {"targets": [_as_json(t) for t in targets]})
    elif args.name:
        _show(targets[0])
    else:
        rows = [(t.name, t.backend, _text(t.tiles), _text(t.formats), t.summary) for t in targets]
        console.print_table(("target", "back end", "tiles", "formats", "what it is"), rows)
    return 0
