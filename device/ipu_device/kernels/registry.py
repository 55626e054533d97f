"""The kernels known by name."""

import importlib
from functools import cache, lru_cache
from typing import TypeVar

from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import Cost, Kernel, Specialisation
from ipu_target.errors import IpuError

BUILT_IN_MODULES = (
    "copy",
    "gemm",
    "pointwise",
    "reduce",
    "gather",
    "norm",
    "softmax",
    "selftest",
    "matvec",
    "decoding",
    "dequantise",
    "selection",
    "conv",
    "fused",
    "widen",
)
KERNELS: dict[str, Kernel] = {}
SomeKernel = TypeVar("SomeKernel", bound=Kernel)


@cache
def _load_built_ins() -> None:
    for module in BUILT_IN_MODULES:
        importlib.import_module(f"{__package__}.{module}")


def register_kernel(cls: type[SomeKernel]) -> type[SomeKernel]:
    """A class decorator that makes a kernel known to the compiler and the simulator."""
    if not cls.__module__.startswith(f"{__package__}."):
        _load_built_ins()
    if cls.name in KERNELS:
        raise IpuError(f"the kernel '{cls.name}' is already declared by {type(KERNELS[cls.name]).__module__}")
    KERNELS[cls.name] = cls()
    return cls


def kernels() -> dict[str, Kernel]:
    _load_built_ins()
    return KERNELS


def kernel_named(name: str) -> Kernel:
    if name not in kernels():
        raise IpuError(f"no kernel named '{name}' is declared; load its plug-in with --load-plugin")
    return KERNELS[name]


def declaration(spec: Specialisation) -> Kernel:
    return kernel_named(spec.kernel)


def missing(spec: Specialisation) -> list[str]:
    """The plug-in kernels and pointwise functions that `spec` needs and that are not loaded."""
    if spec.kernel not in kernels():
        return [spec.kernel]
    return [name for name in declaration(spec).needs(spec) if name not in FUNCTIONS]


@lru_cache(maxsize=1 << 14)
def cost(spec: Specialisation, variant: int) -> Cost:
    """The cycles of one call on a tile that holds shards of the given variant."""
    cycles, estimated = declaration(spec).cost(spec, spec.variants[variant])
    return Cost(int(cycles), bool(estimated))
