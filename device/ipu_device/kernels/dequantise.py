"""Widens weights that rest as codes of 8 or 4 bits.

A code becomes a float without a conversion: as the low byte of an f16 whose high byte is 0x64, it reads as 1,024 plus
itself. The high four bits of a byte, under 0x54, read as 64 plus their value.
"""

import math
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import Call, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.matvec import WrittenKernel
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel
from ipu_device.kernels.writing import Launch
from ipu_target.numbers import round_f16
from ipu_target.topology import WORKERS

GROUPS = (32, 16, 8)
"""The numbers of codes that may share a scale."""


def _constant(w: Launch, register: str, word: int) -> None:
    w.issue("", f"setzi {register}, {word & 0xFFFFF:#x}")
    w.issue("", f"or {register}, {register}, {word & 0xFFF00000:#x}")


def _widen(bits: int) -> list[list[str]]:
    """For each four codes of the word in a0, what leaves them as numbers in a2:3. a5 has the high bytes."""

    def spread(source: str) -> list[str]:
        return [f"shuf8x8lo $a2, {source}, $a5", f"shuf8x8hi $a3, {source}, $a5"]

    if bits == 8:
        return [[*spread("$a0"), "f16v4add $a2:3, $a4:BL, $a2:3"]]
    bases = ["f16v2add $a2, $a2, $a4", "f16v2add $a3, $a3, $a4"]
    split = ["andc $a1, $a0, $a7", "and $a0, $a0, $a7"]
    return [
        [*before, f"shuf8x8{half} $a3, $a0, $a1", *spread("$a3"), *bases]
        for before, half in ((split, "lo"), ([], "hi"))
    ]


@register_kernel
class Dequantise(WrittenKernel):
    """`(code - zero) * scale` in f16, from `words`, `scale` and `zero`, whose last axis has an entry for each group.

    The param `bits` is 8 or 4. A param `zero` takes the place of the third input.
    """

    name = "dequantise"
    kind = "elementwise"
    law = "from its loops: 5 turns for each 4 codes of 8 bits, and 8 for each 4 of 4 bits"

    def check(self, spec: Specialisation) -> None:
        check_rows(spec)
        types = ["f16", "i32", "f16"] if spec.param("zero") else ["f16", "i32", "f16", "f16"]
        require([block.dtype for block in spec.operands] == types, "takes i32 words, and scales and zeros of f16")
        (out, words, *groups), bits = spec.operands, spec.param("bits")
        require(bits in ("8", "4") and out.extents[-1] * int(bits) == words.extents[-1] * 32, "needs whole words")
        sizes = {out.extents[-1] / block.extents[-1] for block in groups}
        require(len(sizes) == 1 and sizes <= set(GROUPS), "needs groups of 8, 16 or 32 codes")
        require(len({block.extents[:-1] for block in spec.operands}) == 1, "needs operands with the same rows")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(),) * len(spec.operands))

    def launches(self, spec: Specialisation) -> list[Launch]:
        (out, _, scale, *zeros), bits, w = spec.operands, int(spec.param("bits")), Launch("widen")
        size = out.extents[-1] // scale.extents[-1]
        words = size * bits // 32
        for index, step in enumerate([2 * size, 4 * words, *[2] * (1 + len(zeros))]):
            w.pointer(f"$m{index}", index, step)
        most = w.take_every_sixth("$m5", math.prod(scale.extents))
        for register, word in {"$a4": 0xD400E400, "$a5": 0x64646464 if bits == 8 else 0x54645464}.items():
            _constant(w, register, word)
        _constant(w, "$a7", 0x0F0F0F0F)
        with w.loop("$m5", most):
            # a6 has the scale in its low half and minus the zero in its high.
            w.issue(f"ldb16step $a6, $mzero, $m2+=, {WORKERS}")
            if zeros:
                w.issue(f"ldb16step $a1, $mzero, $m3+=, {WORKERS}")
            else:
                w.issue("", f"setzi $a1, {np.float16(spec.param('zero')).view(np.uint16)}")
            w.issue("", "f16v2sub $a1, $azero, $a1")
            w.issue("ld32 $a0, $m1, $mzero, 0", "sort4x16lo $a6, $a6, $a1")
            store = ""
            for word in range(words):
                for steps in _widen(bits):
                    for step in [*steps, "f16v4add $a2:3, $a6:BU, $a2:3"]:
                        w.issue(store, step)  # A store saves what was there before the other half's result.
                        store = ""
                    more = word + 1 < words and steps == _widen(bits)[-1]
                    w.issue(f"ld32 $a0, $m1, $mzero, {word + 1}" if more else "", "f16v4mul $a2:3, $a6:BL, $a2:3")
                    store = "st64step $a2:3, $mzero, $m0+=, 1"
            w.issue(store)
            w.add("$m0", (WORKERS - 1) * 2 * size)
            w.add("$m1", WORKERS * 4 * words)
        return [w]

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        (words, scale, *zeros), bits = call.inputs, int(call.spec.param("bits"))
        codes = (words[..., None] >> np.arange(0, 32, bits) & (1 << bits) - 1).reshape(*scale.shape, -1)
        zero = zeros[0][..., None] if zeros else np.float32(np.float16(call.spec.param("zero")))
        return [(round_f16(codes.astype(np.float32) - zero) * scale[..., None]).reshape(*scale.shape[:-1], -1)]
