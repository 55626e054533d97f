"""Builds a graph from Python."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import graph as ops
from ipu_dialects.graph import FLOATS, Array, GraphOp, Shape
from ipu_dialects.graph.dequantise import CODE_BITS, WORD_BITS, pack_codes
from ipu_dialects.graph.program import empty_function
from ipu_dialects.weights import Weights
from ipu_target.errors import IpuError


def _operator(kind: type[GraphOp], *, reflected: bool = False, **parameters: Any) -> Callable[..., "Tensor"]:
    def method(self: "Tensor", *others: Any) -> "Tensor":
        return self.graph.apply(kind, *((*others, self) if reflected else (self, *others)), **parameters)

    return method


def _function(kind: type[GraphOp]) -> Callable[..., "Tensor"]:
    def method(self: "Graph", *operands: Any, **parameters: Any) -> "Tensor":
        return self.apply(kind, *operands, **parameters)

    method.__doc__ = kind.__doc__
    return method


def _dtype_for(array: Array) -> str:
    if array.dtype.kind not in "fiub":
        raise IpuError(f"expected a tensor of the graph, a number or a numeric array, got {array.dtype} data")
    return "f16" if array.dtype == np.float16 else {"f": "f32", "b": "i1"}.get(array.dtype.kind, "i32")


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of a graph, with numpy's operators. A `weak` one takes the float type of what it is combined with."""

    graph: "Graph"
    value: SSAValue
    weak: bool = False

    __array_ufunc__ = None  # So that `array + tensor` comes to us.

    @property
    def shape(self) -> Shape:
        return ops.shape_of(self.value)

    @property
    def dtype(self) -> str:
        return ops.dtype_of(self.value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    __add__, __radd__ = _operator(ops.AddOp), _operator(ops.AddOp, reflected=True)
    __sub__, __rsub__ = _operator(ops.SubOp), _operator(ops.SubOp, reflected=True)
    __mul__, __rmul__ = _operator(ops.MulOp), _operator(ops.MulOp, reflected=True)
    __truediv__, __rtruediv__ = _operator(ops.DivOp), _operator(ops.DivOp, reflected=True)
    __matmul__, __rmatmul__ = _operator(ops.GemmOp), _operator(ops.GemmOp, reflected=True)
    __pow__, __neg__ = _operator(ops.PowOp), _operator(ops.NegOp)
    __and__, __or__, __invert__ = _operator(ops.AndOp), _operator(ops.OrOp), _operator(ops.NotOp)
    __lt__, __le__ = _operator(ops.CompareOp, predicate="lt"), _operator(ops.CompareOp, predicate="le")
    __gt__, __ge__ = _operator(ops.CompareOp, predicate="gt"), _operator(ops.CompareOp, predicate="ge")

    def __bool__(self) -> bool:
        raise IpuError("a tensor of a graph has no truth value; use Graph.select")

    def __repr__(self) -> str:
        return f"Tensor({list(self.shape)}, {self.dtype})"

    def axis(self, axis: int) -> int:
        """`axis` counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise IpuError(f"axis {axis} is out of range for shape {list(self.shape)}")
        return int(axis) % self.rank

    def reshape(self, *shape: Any) -> "Tensor":
        return self.graph.reshape(self, shape[0] if len(shape) == 1 and isinstance(shape[0], Iterable) else shape)

    def transpose(self, *permutation: int) -> "Tensor":
        return self.graph.transpose(self, permutation or range(self.rank)[::-1])

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Tensor":
        index = index if isinstance(index, tuple) else (index,)
        try:
            padded = index + (slice(None),) * (self.rank - len(index))
            taken = [range(size)[item] for size, item in zip(self.shape, padded, strict=True)]
        except (IndexError, TypeError, ValueError):
            raise IpuError(f"cannot index shape {list(self.shape)} by {index}") from None
        ranges = [item if isinstance(item, range) else range(item, item + 1) for item in taken]
        sliced = self.graph.slice(self, [r.start for r in ranges], [len(r) for r in ranges], [r.step for r in ranges])
        return sliced.reshape([len(item) for item in taken if isinstance(item, range)])


class Results(Tensor):
    """The results of an op that has several. It unpacks into them, and is otherwise the first."""

    def __iter__(self) -> Iterator[Tensor]:
        op = self.value.owner
        assert isinstance(op, GraphOp)
        return (Tensor(self.graph, result) for result in op.results)


class Graph:
    """A graph under construction. `module` is its IR, and `weights` holds the arrays of its parameters.

    Operands may be tensors, numbers or arrays. Methods that make one op take `label=`, for pins and profiles.
    """

    def __init__(self) -> None:
        self.module: ModuleOp = ops.empty_module()
        self.weights = Weights()
        self.location: LocationAttr = UNKNOWN_LOC
        self._block = ops.main_block(self.module)
        self._names: set[tuple[str, str]] = set()

    def _insert(self, kind: Any, /, *arguments: Any, **parameters: Any) -> Any:
        try:
            op = kind(*arguments, **parameters)
        except VerifyException as error:
            raise IpuError(f"{kind.name}: {error}") from None
        op.location = self.location
        if name := getattr(op, "tensor_name", op.label):
            for result in op.results:
                result.name_hint = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", name)[-3:]) or None
        end = self._block.last_op
        assert end is not None
        self._block.insert_op_before(op, end)
        return op

    def _claim(self, kind: str, name: str) -> str:
        if (kind, name) in self._names:
            raise IpuError(f"the graph already has the {kind} '{name}'")
        self._names.add((kind, name))
        return name

    def _values(self, operands: Sequence[Any]) -> list[SSAValue]:
        """Gives numbers, arrays and weak tensors the type of the other operands."""
        tensors = sorted((item for item in operands if isinstance(item, Tensor)), key=lambda tensor: tensor.weak)
        if any(self._block not in (tensor.value.owner, tensor.value.owner.parent) for tensor in tensors):
            raise IpuError("a tensor belongs to another graph, or is used across the boundary of a repeat body")
        dtype = next((tensor.dtype for tensor in tensors if tensor.dtype != "i1"), None)

        def adapt(item: Any) -> Tensor:
            if not isinstance(item, Tensor):
                own = _dtype_for(np.asarray(item))
                return self.constant(item, dtype if own != "i1" and (dtype in FLOATS or own == "i32") else None)
            return self.cast(item, dtype) if item.weak and dtype in FLOATS else item

        return [adapt(item).value for item in operands]

    def apply(self, kind: type[GraphOp], /, *operands: Any, **parameters: Any) -> Tensor:
        """Adds an op of any kind with a result, a plug-in's too. Several results unpack: `a, b = g.apply(...)`."""
        op = self._insert(kind, *self._values(operands), **parameters)
        weak = op.dtype in FLOATS and all(item.weak for item in operands if isinstance(item, Tensor))
        return (Results if len(op.results) > 1 else Tensor)(self, op.result, weak)

    def input(self, name: str, shape: Sequence[int], dtype: str = "f16") -> Tensor:
        """A tensor that the host writes. One of `dtype` u8 travels as bytes, and is an i32 in the graph."""
        held, in_bytes = ("i32", True) if dtype == "u8" else (dtype, False)
        return Tensor(self, self._insert(ops.InputOp, self._claim("input", name), shape, held, in_bytes).result)

    def parameter(self, name: str, array: Any, dtype: str | None = None) -> Tensor:
        """A weight with the given values. Without a `dtype`, a float one is weak."""
        array = np.asarray(array)
        first = self.weights.arrays.setdefault(self._claim("parameter", name), array)
        if first is not array and not np.array_equal(first, array):
            raise IpuError(f"another program has the parameter '{name}' with other values")
        op = self._insert(ops.ParameterOp, name, array.shape, dtype or _dtype_for(array))
        return Tensor(self, op.result, dtype is None and op.dtype in FLOATS)

    def stored(self, name: str, shape: Sequence[int], dtype: str = "f16") -> Tensor:
        """The weight of this name in `weights`, which is not read until its values are needed."""
        return Tensor(self, self._insert(ops.ParameterOp, self._claim("parameter", name), shape, dtype).result)

    def seeded(self, name: str, shape: Sequence[int], dtype: str = "f16", *, seed: int, **moments: float) -> Tensor:
        """A weight of normal random values, with an optional `mean` and `std`."""
        name = self._claim("parameter", name)
        return Tensor(self, self._insert(ops.ParameterOp, name, shape, dtype, seed=seed, **moments).result)

    def quantised(self, name: str, codes: Array, scale: Any, zero: Any, bits: int = 8) -> Tensor:
        """The weight `(codes - zero) * scale`, which rests as unsigned `codes` of 8 or 4 bits. It is weak.

        The last axis of `scale` cuts each row into that many equal groups; `zero` broadcasts to `scale`.
        """
        if bits not in CODE_BITS or not np.ndim(codes) or not 0 <= codes.min() <= codes.max() < 1 << bits:
            raise IpuError(f"'{name}': expected rows of codes that fit in 8 or 4 bits, without a sign")

        def floats(role: str, values: Any) -> Tensor:
            array = np.asarray(values, np.float32)
            return self.constant(array) if array.size == 1 else self.parameter(f"{name}.{role}", array)

        words = self.parameter(name, pack_codes(codes, bits))
        groups = (np.shape(scale) or (1,))[-1]
        if groups > 1 and codes.shape[-1] % math.lcm(groups, WORD_BITS // bits):
            raise IpuError(f"'{name}': a row of {codes.shape[-1]} codes is not whole words and {groups} equal groups")
        zero = np.ravel(zero)[0] if np.ptp(zero) == 0 else zero
        wide = self.dequantise(words, floats("scale", scale), floats("zero", zero), bits)
        return self.slice(wide, [0] * wide.rank, codes.shape)

    def dequantise(self, words: Tensor, scale: Tensor, zero: Tensor, bits: int, **parameters: Any) -> Tensor:
        values = self._values([words]) + self._values([scale, zero])
        op = self._insert(ops.DequantiseOp, *values, bits=bits, **parameters)
        return Tensor(self, op.result, scale.weak and zero.weak)

    def constant(self, value: Any, dtype: str | None = None, shape: Sequence[int] | None = None) -> Tensor:
        op = self._insert(ops.ConstantOp, value, dtype or _dtype_for(np.asarray(value)), shape)
        return Tensor(self, op.result, dtype is None and op.dtype in FLOATS)

    def output(self, name: str, tensor: Tensor) -> None:
        self._insert(ops.OutputOp, self._claim("output", name), *self._values([tensor]))

    def state(self, name: str, shape: Sequence[int], dtype: str = "f16") -> Tensor:
        """A tensor that lasts between calls, and is zero at first. In a loop's body, each iteration has its own."""
        return Tensor(self, self._insert(ops.StateOp, name, shape, dtype).result)

    def assign(self, name: str, tensor: Tensor) -> None:
        """Sets what the state of this name holds in later calls."""
        self._insert(ops.AssignOp, self._claim("assignment to", name), *self._values([tensor]))

    @contextmanager
    def program(self, name: str) -> Iterator[None]:
        """What is built inside is a program of its own. Programs share the parameters and state of equal names."""
        function = empty_function(self._claim("program", name))
        self.module.body.block.add_op(function)
        outer = self._block, self._names
        self._block, self._names = function.body.block, set()
        try:
            yield
        finally:
            self._block, self._names = outer

    add, sub, mul, div, pow = map(_function, (ops.AddOp, ops.SubOp, ops.MulOp, ops.DivOp, ops.PowOp))
    minimum, maximum, neg, abs, relu = map(_function, (ops.MinOp, ops.MaxOp, ops.NegOp, ops.AbsOp, ops.ReluOp))
    exp, log, sqrt, rsqrt = map(_function, (ops.ExpOp, ops.LogOp, ops.SqrtOp, ops.RsqrtOp))
    reciprocal, tanh, sigmoid, erf = map(_function, (ops.ReciprocalOp, ops.TanhOp, ops.SigmoidOp, ops.ErfOp))
    sin, cos, floor, gelu = map(_function, (ops.SinOp, ops.CosOp, ops.FloorOp, ops.GeluOp))
    round, ceil, trunc, rem = map(_function, (ops.RoundOp, ops.CeilOp, ops.TruncOp, ops.RemOp))
    bit_and, bit_or, bit_xor = map(_function, (ops.BitAndOp, ops.BitOrOp, ops.BitXorOp))
    shl, shr = map(_function, (ops.ShlOp, ops.ShrOp))
    isnan, select, gemm = map(_function, (ops.IsNanOp, ops.SelectOp, ops.GemmOp))

    def compare(self, predicate: str, a: Any, b: Any, **parameters: Any) -> Tensor:
        return self.apply(ops.CompareOp, a, b, predicate=predicate, **parameters)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return replace(x if x.dtype == dtype else self.apply(ops.CastOp, x, dtype=dtype), weak=False)

    def reshape(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        """One size may be -1."""
        shape = tuple(shape)
        rest = ops.size_of(x.value) // max(1, -int(np.prod(shape)))
        shape = tuple(rest if size == -1 else size for size in shape) if shape.count(-1) == 1 else shape
        return x if shape == x.shape else self.apply(ops.ReshapeOp, x, shape=shape)

    def transpose(self, x: Tensor, permutation: Iterable[int]) -> Tensor:
        axes = [x.axis(axis) for axis in permutation]
        return x if axes == list(range(x.rank)) else self.apply(ops.TransposeOp, x, permutation=axes)

    def slice(self, x: Tensor, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int] = ()) -> Tensor:
        whole = tuple(sizes) == x.shape and not any(starts)
        return x if whole else self.apply(ops.SliceOp, x, starts=starts, sizes=sizes, steps=steps)

    def broadcast(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if tuple(shape) == x.shape else self.apply(ops.BroadcastOp, x, shape=shape)

    def pad(self, x: Tensor, low: Sequence[int], high: Sequence[int]) -> Tensor:
        return self.apply(ops.PadOp, x, low=low, high=high) if any([*low, *high]) else x

    def window(
        self,
        x: Tensor,
        axes: Sequence[int],
        sizes: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int] = (),
    ) -> Tensor:
        dilations = dilations or [1] * len(axes)
        return self.apply(ops.WindowOp, x, axes=map(x.axis, axes), sizes=sizes, strides=strides, dilations=dilations)

    def concat(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        return (
            parts[0] if len(parts) == 1 else self.apply(ops.ConcatOp, *parts, axis=parts[0].axis(axis) if parts else 0)
        )

    def reduce(self, kind: str, x: Tensor, axes: Iterable[int], **parameters: Any) -> Tensor:
        """`kind` is sum, mean, max, min or prod. Takes `keepdims=`."""
        return self.apply(ops.ReduceOp, x, kind=kind, axes=sorted(map(x.axis, axes)), **parameters)

    def conv(self, x: Tensor, weights: Any, bias: Any = None, **parameters: Any) -> Tensor:
        """Channels go last. Takes `strides=`, `dilations=`, `low=`, `high=`, `groups=`, `transposed=`."""
        return self.apply(ops.ConvOp, x, weights, *_optional(bias), **parameters)

    def pool(self, kind: str, x: Tensor, sizes: Sequence[int], **parameters: Any) -> Tensor:
        """`kind` is max, sum or mean. Channels go last. Takes `strides=`, `dilations=`, `low=` and `high=`."""
        return self.apply(ops.PoolOp, x, kind=kind, sizes=sizes, **parameters)

    def cumsum(self, x: Tensor, axis: int, **parameters: Any) -> Tensor:
        return self.apply(ops.CumSumOp, x, axis=x.axis(axis), **parameters)

    def gather(self, data: Tensor, indices: Any, axis: int = 0, **parameters: Any) -> Tensor:
        indices = indices if isinstance(indices, Tensor) else self.constant(indices)
        values = self._values([data]) + self._values([indices])
        return Tensor(self, self._insert(ops.GatherOp, *values, axis=data.axis(axis), **parameters).result, data.weak)

    def scatter(self, data: Tensor, indices: Any, updates: Any, axis: int = 0, **parameters: Any) -> Tensor:
        indices = indices if isinstance(indices, Tensor) else self.constant(indices)
        first, last = self._values([data, updates])
        op = self._insert(ops.ScatterOp, first, *self._values([indices]), last, axis=data.axis(axis), **parameters)
        return Tensor(self, op.result)

    def read_slice(self, data: Tensor, start: Tensor, size: int, axis: int = 0, **parameters: Any) -> Tensor:
        """`size` entries along `axis`, from a `start` that is one i32 known at run time."""
        return self.gather(data, _span(start, size), axis, **parameters)

    def write_slice(self, data: Tensor, start: Tensor, updates: Tensor, axis: int = 0, **parameters: Any) -> Tensor:
        """`data` with `updates` along `axis`, from a `start` that is one i32 known at run time."""
        return self.scatter(data, _span(start, updates.shape[updates.axis(axis)]), updates, axis, **parameters)

    def top_k(self, x: Tensor, count: int, **parameters: Any) -> list[Tensor]:
        """The `count` largest elements of a vector, as f32, and their indices."""
        op = self._insert(ops.TopKOp, *self._values([self.cast(x, "f32")]), count=count, **parameters)
        return [Tensor(self, result) for result in op.results]

    def project(
        self, x: Tensor, weight: Tensor, scale: Any = None, bias: Any = None, residual: Any = None, **parameters: Any
    ) -> Tensor:
        """A fused product for a few rows. Takes `epsilon=` for the norm by `scale`, `activation=` and `wide=`."""
        given = {"normed": scale, "biased": bias, "residual": residual}
        given = {flag: value for flag, value in given.items() if value is not None}
        return self.apply(ops.ProjectOp, x, weight, *given.values(), **dict.fromkeys(given, True), **parameters)

    def cached_attention(
        self, q: Tensor, k: Tensor, v: Tensor, cache: Tensor, position: Tensor, rotation: Any = None, **parameters: Any
    ) -> list[Tensor]:
        """The attention of new tokens, and the cache with them in it. `scale=` defaults to 1 / sqrt(head size)."""
        parameters.setdefault("scale", (q.shape or (1,))[-1] ** -0.5)
        values = self._values([q, k, v, cache, *_optional(rotation)])
        op = self._insert(ops.CachedAttentionOp, *values[:4], *self._values([position]), *values[4:], **parameters)
        return [Tensor(self, result) for result in op.results]

    def softmax(self, x: Tensor, axis: int = -1, **parameters: Any) -> Tensor:
        return self.apply(ops.SoftmaxOp, x, axis=x.axis(axis), **parameters)

    def layer_norm(self, x: Tensor, scale: Any, bias: Any = None, epsilon: float = 1e-5, **parameters: Any) -> Tensor:
        return self.apply(ops.LayerNormOp, x, scale, *_optional(bias), epsilon=epsilon, **parameters)

    def rms_norm(self, x: Tensor, scale: Any, bias: Any = None, epsilon: float = 1e-5, **parameters: Any) -> Tensor:
        return self.apply(ops.RmsNormOp, x, scale, *_optional(bias), epsilon=epsilon, **parameters)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Any = None, **parameters: Any) -> Tensor:
        """Takes `causal=` and `scale=`, which defaults to 1 / sqrt(head size)."""
        parameters.setdefault("scale", (q.shape or (1,))[-1] ** -0.5)
        return self.apply(ops.AttentionOp, q, k, v, *_optional(mask), **parameters)

    def repeat(
        self,
        count: int,
        body: Callable[..., Tensor | Sequence[Tensor]],
        carried: Sequence[Tensor],
        invariant: Sequence[Tensor] = (),
        stacked: Sequence[Tensor] = (),
        **parameters: Any,
    ) -> list[Tensor]:
        """A loop. `body(*carried, *invariant, *one row of each stacked)` gives the next carried values."""
        groups = [[self._values([tensor])[0] for tensor in group] for group in (carried, invariant, stacked)]
        loop = self._insert(ops.RepeatOp, count, *groups, **parameters)
        outer, self._block = self._block, loop.body.block
        for argument, value in zip(self._block.args, loop.operands, strict=True):
            argument.name_hint = value.name_hint
        self._block.add_op(end := ops.YieldOp.create())
        try:
            weak = [False] * len(carried) + [tensor.weak for tensor in (*invariant, *stacked)]
            results = body(*(Tensor(self, *argument) for argument in zip(self._block.args, weak, strict=True)))
            end.operands = [self._values([x])[0] for x in ([results] if isinstance(results, Tensor) else results)]
        finally:
            self._block = outer
        loop.verify()
        return [Tensor(self, result) for result in loop.results]

    def kernel_call(
        self, kernel: str, reads: Sequence[Tensor], writes: Sequence[tuple[Sequence[int], str]], **parameters: Any
    ) -> list[Tensor]:
        """`writes` gives each result's shape and dtype. Takes `aliases=` and `params=`."""
        values = [self._values([tensor])[0] for tensor in reads]
        op = self._insert(ops.KernelCallOp, kernel, values, [ops.tensor_type(*write) for write in writes], **parameters)
        return [Tensor(self, result) for result in op.results]

    def evaluate(self, **inputs: Array) -> dict[str, Array]:
        """The f32 reference outputs."""
        return ops.evaluate(self.module, inputs, self.weights)

    def __str__(self) -> str:
        return str(self.module)


def _optional(operand: Any) -> list[Any]:
    return [] if operand is None else [operand]


def _span(start: Tensor, size: int) -> Tensor:
    return start.reshape(1) + np.arange(size) if size > 1 else start.reshape(1)
