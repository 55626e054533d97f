import ml_dtypes
import numpy as np
import pytest
from simulator.assembly import WIDTH, Assembly, X, Y, binding

from ipu_device.simulator import Simulator
from ipu_target.errors import IpuError

VALUES = np.arange(2 * WIDTH)


def echo(dtype):
    """A program whose output is its input's memory."""
    ports = {"inputs": [binding("x", 2, X, dtype)], "outputs": [binding("y", 2, X, dtype)]}
    return Simulator(Assembly(2).package(kernels=[], **ports))


@pytest.mark.parametrize("dtype", ["f16", "f32", "i32"])
@pytest.mark.parametrize("given", [">f8", "<f8", ">f2", ">i8", "u1", ml_dtypes.bfloat16])
def test_arrays_are_converted(dtype, given):
    strided = np.repeat(VALUES.astype(given), 2)[::2]
    np.testing.assert_array_equal(echo(dtype).run({"x": strided}).outputs["y"], VALUES)


def test_a_mask_of_the_lowest_f32_stays_very_negative():
    mask = np.where(VALUES % 2, np.finfo(np.float32).min, -np.inf)
    assert echo("f16").run({"x": mask}).outputs["y"][:2].tolist() == [-np.inf, -65504]


@pytest.mark.parametrize(
    ("dtype", "inputs", "message"),
    [
        ("f16", {}, r"input 'x' is missing; the program takes 'x' f16\[16\]"),
        ("f16", {"x": VALUES, "z": VALUES}, "no input named 'z'"),
        ("f16", {"x": VALUES.reshape(2, -1)}, r"shape \[2, 8\], but the program takes \[16\]"),
        ("f16", {"x": VALUES * 1e5}, "holds 100000.*--precision f32"),
        ("f32", {"x": VALUES * 1e300}, "f32 ends at"),
        ("f32", {"x": VALUES * 1j}, "real numbers"),
        ("f32", {"x": VALUES.astype(str)}, "real numbers"),
        ("f32", {"x": [[1], [2, 3]]}, "not a rectangular array"),
        ("i32", {"x": VALUES << 31}, "but holds 2147483648"),
        ("i32", {"x": VALUES / 2}, "but holds 0.5"),
        ("i1", {"x": VALUES}, "from 0 to 1"),
    ],
)
def test_wrong_arrays_are_refused(dtype, inputs, message):
    with pytest.raises(IpuError, match=message):
        echo(dtype).run(inputs)


def test_one_tensor_fills_all_its_bindings():
    second = binding("x#2", 2, Y)
    second.tensor = "x"
    simulator = Simulator(Assembly(2).package(kernels=[], inputs=[binding("x", 2, X), second]))
    inputs = simulator.random_inputs(3)
    assert list(inputs) == ["x"]
    np.testing.assert_array_equal(simulator.run(inputs).outputs["y"], simulator.random_inputs(3)["x"])


def test_slices_must_match_the_layout():
    package = Assembly(2).package(kernels=[])
    package.inputs[0].slices["size"][1] = 8
    with pytest.raises(IpuError, match="binding 'x': its slices do not match"):
        Simulator(package)
