"""The kernel library: what each kernel takes, where its operands may lie, and what it computes, in numpy."""

from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.execute import Executed, execute
from ipu_device.kernels.kernel import Call, Cost, Kernel, KernelFault, OperandRule, Rules, Specialisation
from ipu_device.kernels.registry import cost, declaration, kernel_named, kernels, missing, register_kernel

__all__ = [
    "Body",
    "Call",
    "Cost",
    "Executed",
    "Kernel",
    "KernelFault",
    "OperandRule",
    "Rules",
    "Specialisation",
    "Unit",
    "cost",
    "declaration",
    "execute",
    "kernel_named",
    "kernels",
    "missing",
    "register_kernel",
]
