"""An ONNX decoder whose `past_key_values` and `present` ports become state.

The model sees a past of fixed length, whose unused end is masked. What it adds is written into that past in place.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto
from xdsl.ir import SSAValue

from ipu.frontends.checkpoints.files import Folder
from ipu.frontends.foreign import onnx_file
from ipu.frontends.onnx import ports
from ipu.frontends.onnx.files import read_model
from ipu.frontends.onnx.importer import import_model
from ipu.frontends.onnx.reference import run_reference
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_dialects.graph import Array, Shape
from ipu_dialects.settings import store_settings
from ipu_target.errors import IpuError, UsageError

PAST, PRESENT = "past_key_values", "present"
NEEDED = ("input_ids", "attention_mask", "position_ids")
LIMITS = ("max_position_embeddings", "n_positions", "sliding_window")
UNLIMITED = 1 << 20


@dataclass(frozen=True)
class OnnxDecoder:
    """A decoder for `ipu.frontends.decoders`. `caches` has the heads and the head size of each past input."""

    name: str
    folder: Folder
    model: ModelProto
    caches: dict[str, tuple[int, int]]

    @property
    def vocabulary(self) -> int:
        size = next(ports.dimensions(value)[-1:] for value in self.model.graph.output if value.name == "logits")
        if size and isinstance(size[0], int):
            return size[0]
        return graph.outputs_of(self._imported(1, 1).module)["logits"].input.type.get_shape()[-1]  # pyright: ignore

    @property
    def longest(self) -> tuple[int, str]:
        config = self.folder.json("config.json")
        limits = [(config[key], key) for key in LIMITS if type(config.get(key)) is int]
        return min(limits, default=(UNLIMITED, "longest context"))

    def check_weights(self) -> None:
        """They were read with the model."""

    def _sizes(self, count: int, past: int) -> dict[str, int]:
        shapes: dict[str, Shape] = {name: (1, heads, past, size) for name, (heads, size) in self.caches.items()}
        shapes |= dict(zip(NEEDED, [(1, count), (1, past + count), (1, count)], strict=True))
        arrays = {name: np.broadcast_to(0, shape) for name, shape in shapes.items()}
        return ports.bind(self.name, ports.fed_inputs(self.model), {}, arrays)

    def _imported(self, count: int, past: int) -> Graph:
        return import_model(self.name, self.model, self._sizes(count, past))

    def network(self, g: Graph, context: int, dtype: str, bits: int) -> Callable[[Tensor, Tensor], Tensor]:
        if bits != 16:
            raise UsageError("--weight-bits applies to checkpoints; an ONNX model keeps the weights that it has")
        store_settings(g.module, precision=dtype)

        def forward(tokens: Tensor, position: Tensor) -> Tensor:
            count = tokens.shape[0]
            seen = g.cast(position > np.append(np.arange(context), [-1] * count), "i32")
            inputs = dict(
                zip(NEEDED, [x.reshape(1, -1) for x in (tokens, seen, position + np.arange(count))], strict=True)
            )
            inputs |= {
                name: g.state(name, (1, heads, context, size), "f32") for name, (heads, size) in self.caches.items()
            }
            outputs = _inline(g, self._imported(count, context), inputs, f".{count}")
            for name in self.caches:
                new = outputs[name.replace(PAST, PRESENT, 1)][:, :, context:]
                g.assign(name, g.write_slice(inputs[name], position, new, axis=2))
            return outputs["logits"].reshape(-1, outputs["logits"].shape[-1])

        return forward

    def reference(self, tokens: list[int], bits: int) -> Array:
        count = len(tokens)
        inputs = dict[str, Array](zip(NEEDED, np.array([[tokens], [[1] * count], [range(count)]]), strict=True))
        return run_reference(self.name, self.model, self._sizes(count, 0), inputs)["logits"][0]


def _inline(g: Graph, other: Graph, inputs: dict[str, Tensor], suffix: str) -> dict[str, Tensor]:
    """Moves a graph's ops to where `inputs` are. A weight that `g` has with other values gets the `suffix`."""
    block, outputs = graph.main_block(other.module), {}
    home = next(iter(inputs.values())).value.owner.parent
    end = getattr(home, "last_op", None)
    assert end is not None and end.parent is not None
    for op in list(block.ops)[:-1]:
        if isinstance(op, graph.InputOp):
            given: SSAValue = g.cast(inputs[op.tensor_name], op.dtype).value
            op.result.replace_all_uses_with(given)
        elif isinstance(op, graph.OutputOp):
            outputs[op.tensor_name] = Tensor(g, op.input)
            block.erase_op(op)
        else:
            if isinstance(op, graph.ParameterOp):
                array = other.weights.load(op.tensor_name)
                if not np.array_equal(g.weights.arrays.setdefault(op.tensor_name, array), array, equal_nan=True):
                    op.tensor_name += suffix
                    g.weights.arrays[op.tensor_name] = array
            end.parent.insert_op_before(block.detach_op(op), end)
    return outputs


def _folder(source: str) -> Folder:
    """Exports keep their tokenizer beside the model, or in the folder above."""
    file = Folder.of(source)
    folders = [replace(file, path=path) for path in (file.path.parent, file.path.parent.parent)]
    inside = file.repository is not None or Path(source).parent.name == "onnx"
    return folders[1] if inside and not folders[0].find("tokenizer.json") else folders[0]


def read_onnx_decoder(source: str, shapes_only: bool) -> OnnxDecoder:
    name, model = read_model(onnx_file(source), shapes_only)
    inputs = {value.name: ports.dimensions(value) for value in ports.fed_inputs(model)}
    outputs, pasts = [value.name for value in model.graph.output], [each for each in inputs if each.startswith(PAST)]
    wanted = [*NEEDED, "logits", *(each.replace(PAST, PRESENT, 1) for each in pasts)]
    if missing := [each for each in wanted if each not in (*inputs, *outputs)] + ([] if pasts else [PAST]):
        raise IpuError(f"{name}: to generate text, it needs the ports {', '.join(missing)}; export it with its cache")
    if others := [each for each in inputs if each not in (*NEEDED, *pasts)]:
        raise IpuError(f"{name}: the input '{others[0]}' is not supported in a decoder")
    caches = {}
    for each in pasts:
        match inputs[each]:
            case [_, int(heads), str(), int(size)]:
                caches[each] = heads, size
            case shape:
                raise IpuError(f"{name}: '{each}' has shape {shape}; expected [batch, heads, any length, head size]")
    return OnnxDecoder(name, _folder(source), model, caches)
