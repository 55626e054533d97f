"""PyTorch models, which reach the ONNX importer through PyTorch's own exporter."""

import importlib
import inspect
import logging
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import numpy as np

from ipu_target.errors import IpuError, UsageError
from ipu_target.files import PathLike

if TYPE_CHECKING:
    from onnx import ModelProto

INSTALL = "pip install '.[torch]'"


def require(name: str, package: str, reason: str) -> Any:
    """A package of the `torch` extra. `reason` says why the model called `name` needs it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        advice = f"install the extra ipu-compiler[torch]: in this project's folder, run {INSTALL}"
        raise IpuError(f"{name}: {reason}, and {package} cannot be imported ({error}); {advice}") from None


def is_pytorch(source: Any) -> bool:
    """Whoever holds such an object has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, (torch.nn.Module, torch.export.ExportedProgram))


@contextmanager
def quietly(name: str, failure: str) -> Iterator[None]:
    """Keeps the chatter of PyTorch and transformers from the terminal, and makes their errors ours."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            yield
    except IpuError:
        raise
    except Exception as error:  # They run the model's own code, which may raise anything.
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        line = str(cause).strip().partition("\n")[0]
        raise IpuError(f"{name}: {failure}: {type(cause).__name__}: {line:.500}") from error
    finally:
        logging.disable(level)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Dropout and batch normalisation as at inference. The caller's module is left as it was."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def _arguments(torch: Any, module: Any, examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The examples as arguments of `forward`. Each tensor is copied, since the exporter merges inputs that are one."""

    def copied(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return torch.from_numpy(np.array(item))
        return item.detach().clone() if isinstance(item, torch.Tensor) else item

    by_name = isinstance(examples, Mapping)
    examples = dict(examples) if by_name else tuple(examples) if isinstance(examples, list | tuple) else (examples,)
    examples = torch.utils._pytree.tree_map(copied, examples)
    positional, named = ((), examples) if by_name else (examples, {})
    signature = inspect.signature(module.forward)
    if (
        "use_cache" in signature.parameters
        and "use_cache" not in signature.bind_partial(*positional, **named).arguments
    ):
        named["use_cache"] = False  # The cache of a transformers model is no tensor, and cannot be an output.
    return positional, named


def _input_names(program: Any) -> list[str]:
    """Those of `forward`. An argument that is no tensor has a value, which the export fixed."""
    specs = program.graph_signature.input_specs
    return [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT" and not hasattr(spec.arg, "value")]


def _output_names(torch: Any, program: Any) -> list[str]:
    """A lone tensor is `output`, those of a tuple are `output_0` and so on, and those of a mapping have their keys."""
    trees, signature = torch.utils._pytree, program.graph_signature
    values = trees.tree_unflatten(list(signature.user_outputs), program.call_spec.out_spec)
    names = []
    for path, value in trees.tree_leaves_with_path(values):
        keys = re.findall(r"\w+", trees.keystr(path))
        name = "_".join(keys if keys and not keys[0].isdigit() else ["output", *keys])
        if value is not None:
            names.append(f"{name}_output" if name in signature.user_inputs else name)
    return names


def export(name: str, source: Any, examples: Any = None) -> "ModelProto":
    """A module, which needs example inputs, or an `ExportedProgram`, as ONNX."""
    torch = require(name, "torch", "this is a PyTorch model")
    require(name, "onnxscript", "PyTorch's exporter is needed")
    is_module = isinstance(source, torch.nn.Module)
    if is_module and examples is None:
        raise UsageError(f"{name}: a torch.nn.Module needs example_inputs=, a tuple or a dict of tensors for 'forward'")
    with quietly(name, "PyTorch cannot export this model"), ExitStack() as stack:
        if is_module:
            # The exporter traces twice, and fails if the two choose attention kernels whose results differ in strides.
            attention = importlib.import_module("torch.nn.attention")
            stack.enter_context(attention.sdpa_kernel(attention.SDPBackend.MATH))
            with _evaluating(source), torch.no_grad():
                source = torch.export.export(source, *_arguments(torch, source, examples), strict=False)
        names = {"input_names": _input_names(source), "output_names": _output_names(torch, source)}
        model = torch.onnx.export(source, dynamo=True, verbose=False, **names).model_proto
    model.graph.name = name
    return model


def example_shapes(program: Any, examples: Any) -> list[tuple[int, ...]]:
    """The shapes of a program's tensor inputs in `examples`, or else in those that it was exported with."""
    trees = sys.modules["torch"].utils._pytree
    examples = program.example_inputs if examples is None else examples
    if isinstance(examples, Mapping):
        examples = [examples.get(name) for name in _input_names(program)]
    return [tuple(item.shape) for item in trees.tree_leaves(examples) if hasattr(item, "shape")]


def read_program(path: PathLike) -> Any:
    """The `ExportedProgram` in a `.pt2` file."""
    torch = require(str(path), "torch", "this is a PyTorch model")
    try:
        with open(path, "rb") as file, quietly(str(path), "not a program from torch.export.save, or a damaged one"):
            return torch.export.load(file)
    except OSError as error:
        raise IpuError(f"{path}: {error.strerror}") from None
