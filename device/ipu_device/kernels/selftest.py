"""The kernel of `example:selftest`: probes of the hardware, written in assembly/selftest.S."""

from collections.abc import Sequence

import numpy as np

from ipu_device.assembly import source
from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.kernel import (
    Call,
    Cost,
    Extents,
    Kernel,
    KernelFault,
    OperandRule,
    Rules,
    Specialisation,
    require,
)
from ipu_device.kernels.registry import register_kernel
from ipu_target import isa
from ipu_target.package.assumptions import TRANSCENDENTALS

# What packages never use, what has no published result, and what another probe tries.
_LEFT_OUT = ("slic", "amp", "rand", "rand32", "rand64", "rmask", "class", "ld64a32", "ldb16b16")
_REGISTERS = {
    "a": {"dst": 0, "dst0": 0, "dst1": 2, "src": 4, "src0": 4, "src1": 6},
    "m": {"dst": 0, "src": 2, "src0": 2, "src1": 3, "src2": 2, "delta": 5, "addr": 8},
}
_PATTERN, _SCRATCH, _ONE = 7, 4, 6


def _operand(form: isa.Form, operand: isa.Operand) -> int:
    """The registers are those that the probe's fixed state prepares. Offsets and strides are 1."""
    if operand.name == "base":
        return _SCRATCH if form.mnemonic.startswith("st") else _PATTERN
    if operand.file:
        return _REGISTERS[operand.file].get(operand.name, _ONE)
    return {"imm": 5 * operand.scale, "flags": 0, "select": 0}.get(operand.name, 1)


def _is_tried(form: isa.Form) -> bool:
    special = form.mnemonic.endswith(_LEFT_OUT) or form.mnemonic.startswith("ldd16") or form.mnemonic in TRANSCENDENTALS
    return not (special or form.kind or form.context == "supervisor")


FORMS = [form for form in isa.FORMS.values() if _is_tried(form)]
FUNCTIONS = sorted(TRANSCENDENTALS)
RESULTS = {
    "amp_flags": ("f32", (3, 7, 8)),
    "amp_rounding": ("f32", (8,)),
    "timing": ("i32", (8,)),
    "transcendentals": ("i32", (len(FUNCTIONS), 8, 2)),
    "encodings": ("i32", (1 + len(FORMS), 17)),
}


def _tried(probe: str) -> list[str]:
    if probe == "encodings":
        return [f"try_form {isa.encode(form, *(_operand(form, each) for each in form.operands)):#x}" for form in FORMS]
    if probe == "transcendentals":
        return [
            f"try_function .L{name[:3]}, {name} $a0, $a4{', $a6' if name == 'f32div' else ''}" for name in FUNCTIONS
        ]
    return []


@register_kernel
class Selftest(Kernel):
    """Asks the tile a question that only a card can answer. The param `probe` says which."""

    name = "selftest"
    law = "estimated: 6 cycles for each byte of the result"

    def check(self, spec: Specialisation) -> None:
        require(spec.param("probe") in RESULTS, f"the probe must be one of {', '.join(RESULTS)}")
        found = [(block.dtype, block.extents) for block in spec.operands]
        require(found == [RESULTS[spec.param("probe")]], "takes no input, and gives a result of the probe's type")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(alignment=32, interleaved=True),))

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return Cost(6 * spec.results[0].nbytes)

    def body(self, spec: Specialisation) -> Body:
        probe = spec.param("probe")
        entry = [".section .text.selftest", f".globl {spec.symbol}", f"{spec.symbol}: probe_{probe}"]
        if tried := _tried(probe):
            entry += [*tried, "exitz $mzero"]
        return (Unit(spec.symbol, "\n".join([source("selftest"), *entry])),)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        raise KernelFault(0, "a probe of the hardware has no model, and runs only as machine code")
