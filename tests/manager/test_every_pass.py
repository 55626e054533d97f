"""Any pass on any valid module either works or gives a user's error."""

import contextlib
import functools

import pytest

from ipu_dialects.parsing import parse_module, print_module
from ipu_passes import registry
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_target.errors import IpuError

WHOLE, CUT = "tensor<4x32xf32>", "!mid.tensor<4x32xf32, grid [d0 2]>"
CAST = "builtin.unrealized_conversion_cast"
LAYER = f"""
    %aN = {CAST} %xM : {WHOLE} to {CUT}
    %bN = mid.compute "mine" "pointwise"(%aN) {{expression = "neg.f32($0)"}} : {CUT}
    %cN = {CAST} %bN : {CUT} to {WHOLE}
    %wN = graph.parameter "wN", seed = N : tensor<32x32xf32>
    %gN = graph.gemm %cN, %wN : {WHOLE}
    %xN = graph.add %gN, %xM : {WHOLE}"""
LOOP = f"""
    %x0 = graph.input "x" : {WHOLE}
    %y = graph.repeat 2 carried(%h = %x0 : {WHOLE}) {{
      %t = graph.transpose %h, permutation = [1, 0] : tensor<32x4xf32>
      %e = graph.exp %t {{plan = {{layout = "rows"}}}} : tensor<32x4xf32>
      %next = graph.reshape %e : {WHOLE}
      graph.yield %next
    }}
    graph.output "y", %y"""


def main(body, more=""):
    attributes = '{ipu.tiles = 2, ipu.effort = 0, ipu.precision = "f16"}'
    return f"builtin.module attributes {attributes} {{ func.func @main() {{ {body}\n func.return }} {more} }}"


def layers(count):
    body = "".join(LAYER.replace("N", str(n + 1)).replace("M", str(n)) for n in range(count))
    return f'%x0 = graph.input "x" : {WHOLE} {body}\n graph.output "y", %x{count}'


FOREIGN = f"%c = arith.constant dense<1.0> : {WHOLE}"
MODULES = {
    "graph and mid": (main(layers(3)), ""),
    "another dialect": (main(f'{FOREIGN}\n %y = graph.softmax %c, axis = 1 : {WHOLE}\n graph.output "y", %y'), ""),
    "a call": (main(f"{LOOP}\n func.call @f() : () -> ()", "func.func private @f() -> ()"), ""),
    "mid and another dialect": (main(f'{FOREIGN}\n %y = {CAST} %c : {WHOLE} to {CUT}\n mid.output "y" %y'), ""),
    "mid and low": (main(LOOP), "graph-plan,graph-lower,mid-bufferize"),
    "only moves left": (main(LOOP), "graph-plan,graph-lower,mid-bufferize,mid-call-kernels"),
    "low and a cast": (main(f'%b = {CAST} to !low.ref\n %c = low.buffer "c" 8 bytes on <0> any'), ""),
    "no main": (main(LOOP).replace("@main", "@other"), ""),
    "mid with no main": (main(f'%x = mid.input "x" <[4, 32]> : {CUT}').replace("@main", "@other"), ""),
}


def quietly(module, pipeline):
    PassManager(report=lambda _: None, output=lambda _: None).run(module, parse_pipeline(pipeline))


@functools.cache
def module_of(kind):
    text, pipeline = MODULES[kind]
    quietly(module := parse_module(text), pipeline)
    return parse_module(print_module(module))


@pytest.mark.parametrize("kind", MODULES)
def test_no_pass_crashes(kind, tmp_path):
    options, finished = {"mid-write-records": f"{{to={tmp_path}}}"}, 0
    for name in [*(name for name in registry.pass_names() if name not in registry.PLUGIN_PASSES), "compile"]:
        with contextlib.suppress(IpuError):
            quietly(module_of(kind).clone(), name + options.get(name, ""))
            finished += 1
    assert finished > 5
