"""What `ipu kernels NAME` says of a kernel's code. The loops are read from its words, so assembly serves too."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipu_device.kernels import Body, Specialisation, declaration
from ipu_dialects.tile.instructions import TURNS
from ipu_passes.codegen import body_of, cycles_of
from ipu_passes.codegen.outlines.functions import ERRORS
from ipu_target import isa
from ipu_target.isa.elf import read_object
from ipu_target.isa.listing import Listing


def _object(name: str, source: str | bytes) -> isa.Object:
    return isa.assemble(source, name) if isinstance(source, str) else read_object(source, name)


def repeated_loops(body: Body) -> Iterator[dict[str, Any]]:
    """Each `rpt`, with the groups and the turns of its body."""
    for unit in body:
        for section in (each for each in _object(*unit).sections if each.executable):
            words = [isa.decode(word) for word in np.frombuffer(section.data, "<u4").tolist()]
            for index, word in enumerate(words):
                if word and word.form.mnemonic == "rpt":
                    first, groups = index + 1 + word.bundled, word.values[-1] + 1
                    aux = [each.form.mnemonic for each in words[first + 1 : first + 2 * groups : 2] if each]
                    place = f"{section.name.removeprefix('.text.')}+{4 * first:#x}"
                    yield {"symbol": place, "groups": groups, "turns": sum(TURNS.get(name, 1) for name in aux)}


def _text(name: str, source: str | bytes) -> str:
    return source if isinstance(source, str) else "\n".join(Listing(read_object(source, name))) + "\n"


def _elements(spec: Specialisation) -> int:
    """Those of the largest operand, or of the result where a pointwise input may be a stack of partial sums."""
    return max(math.prod(block.extents) for block in (spec.results if spec.kernel == "pointwise" else spec.operands))


def describe(spec: Specialisation, larger: Specialisation) -> dict[str, Any]:
    """The cost of an element is the slope of the law from `spec` to a `larger` call of the same kind."""
    body, needs = body_of(spec) or (), set(declaration(spec).needs(spec))
    shapes = [", ".join(f"{x.dtype}{list(x.extents)}" for x in side) for side in (spec.inputs, spec.results)]
    params = "".join(f" {key}={value}" for key, value in spec.params)
    found: dict[str, Any] = {
        "call": f"{spec.kernel}({shapes[0]}) -> ({shapes[1]}){params}",
        "code": "\n".join(_text(*unit) for unit in body),
        "loops": list(repeated_loops(body)),
        "errors": {names: text for names, text in ERRORS.items() if needs & set(names.split(", "))},
        "turns_per_element": None,
    }
    if spec != larger:
        few, many = (cycles_of(each, each.variants[0]).cycles for each in (spec, larger))
        slope = (many - few) / (_elements(larger) - _elements(spec))
        found.update(cycles=few, elements=_elements(spec), turns_per_element=slope)
    return found
