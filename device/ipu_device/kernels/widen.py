"""Makes integers of the bytes that the host wrote."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import GENERATED, Call, Kernel, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.registry import register_kernel


@register_kernel
class Widen(Kernel):
    """`u8 -> i32` between blocks that are otherwise equal. It goes through all of their storage, a word at a time."""

    name = "widen"
    kind = "elementwise"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require([block.dtype for block in spec.operands] == ["i32", "u8"] and spec.inputs, "makes i32 of u8")
        require(len({(block.extents, block.sequence) for block in spec.operands}) == 1, "needs operands in one order")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(over_read=8), OperandRule()))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        return [call.inputs[0].astype(np.int32)]
