"""Convolutions, pools and resizing against onnxruntime, over seeded choices of all their attributes."""

import json

import numpy as np
import pytest
from onnx_kit import agrees, assert_same, by_onnxruntime, model_of, normal, whole

import ipu
from ipu_dialects import graph

TILES = (1, 7, 64)


def attributes(**values):
    return f"<{', '.join(f'{key} = {json.dumps(np.asarray(value).tolist())}' for key, value in values.items())}>"


def where(seed, compiled, elements=0):
    """The first seeds also run on tiles. One tile cannot hold a large input beside its padded copy."""
    tiles = max(TILES[seed % 3], TILES[1] if elements > 50_000 else 1)
    return {"tiles": tiles, "precision": "f32" if seed % 4 == 3 else "f16"} if seed < compiled else {}


def sliding(random, rank):
    kernel, strides, dilations = (
        random.integers(1, 5 if rank < 3 else 4, rank),
        random.integers(1, 4, rank),
        random.integers(1, 3, rank),
    )
    space = (kernel - 1) * dilations + random.integers(1, 40 // rank**2 + 3, rank)
    pads = random.integers(0, np.tile(kernel, 2))
    return kernel, space, {"strides": strides, "dilations": dilations, "pads": pads}


CHANNELS = [(1, 3, 20), (1, 40, 17), (20, 1, 1), (2, 32, 32), (1, 7, 5), (12, 4, 8), (3, 5, 2), (32, 1, 2), (1, 64, 16)]


@pytest.mark.parametrize("seed", range(45))
def test_conv(seed):
    random, (groups, inputs, outputs) = np.random.default_rng(seed), CHANNELS[(seed + seed // 9) % 9]
    kernel, space, given = sliding(random, [2, 2, 1, 2, 3][seed % 5])
    if seed % 7 == 6:
        given = {"strides": given["strides"], "auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    x, w = normal(random.integers(1, 4), groups * inputs, *space), normal(groups * outputs, inputs, *kernel)
    nodes = f"y = Conv{attributes(group=groups, **given)}(x, w{', b' if seed % 2 else ''})"
    agrees(nodes, {"x": x}, w=w, b=normal(groups * outputs), **where(seed, 14, x.size))


@pytest.mark.parametrize("seed", range(30))
def test_conv_transpose(seed):
    random, (groups, inputs, outputs) = np.random.default_rng(seed), CHANNELS[seed % 7]
    kernel, space, given = sliding(random, [2, 1, 2, 3][seed % 4])
    given["output_padding"] = random.integers(0, given["strides"])
    if seed % 5 == 4:
        given = {
            "strides": np.minimum(given["strides"], kernel),
            "auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER"]),
        }
    elif seed % 5 == 3:
        given = {"strides": given["strides"], "output_shape": (space - 1) * given["strides"] + (kernel + 1) // 2}
    x, w = normal(2, groups * inputs, *space), normal(groups * inputs, outputs, *kernel)
    nodes = f"y = ConvTranspose{attributes(group=groups, **given)}(x, w, b)"
    agrees(nodes, {"x": x}, w=w, b=normal(groups * outputs), **where(seed, 5))


@pytest.mark.parametrize("seed", range(36))
def test_pools(seed):
    random, name = np.random.default_rng(seed), ["MaxPool", "AveragePool", "MaxPool", "AveragePool", "LpPool"][seed % 5]
    kernel, space, given = sliding(random, [2, 2, 1, 3, 2, 2, 1][seed % 7])
    given["ceil_mode"] = int(name != "LpPool" and random.integers(2))
    if name == "AveragePool":
        given["count_include_pad"] = int(not given["ceil_mode"] and random.integers(2))
    x = normal(2, random.integers(1, 40), *space) - 2
    agrees(f"y = {name}{attributes(kernel_shape=kernel, **given)}(x)", {"x": x}, 19, **where(seed, 8))


COORDINATES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]


@pytest.mark.parametrize("seed", range(60))
def test_resize(seed):
    random, mode = np.random.default_rng(seed), ["nearest", "linear", "cubic"][seed % 3]
    given = {"mode": mode, "coordinate_transformation_mode": COORDINATES[seed % 5]}
    if mode == "nearest":
        given["nearest_mode"] = random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    elif mode == "cubic":
        given |= {"exclude_outside": random.integers(2), "cubic_coeff_a": random.choice([-0.5, -0.75])}
    x, scales = normal(2, 3, *random.integers(4, 12, 2)), np.float32([1, 1, *random.choice([0.6, 1.5, 2, 3], 2)])
    by_size = seed % 4 == 3
    nodes = f"y = Resize{attributes(**given)}" + ('(x, "", "", s)' if by_size else '(x, "", s)')
    s = np.int64([2, 3, *random.integers(2, 20, 2)]) if by_size else scales
    agrees(nodes, {"x": x}, 19, s=s, **({"tiles": 7, "precision": "f16"} if seed < 3 else {}))


@pytest.mark.parametrize(
    ("given", "roi", "sizes"),
    [
        ('mode = "linear", antialias = 1', [], [1, 2, 3, 4]),
        ('mode = "cubic", antialias = 1', [], [1, 2, 4, 5]),
        ('mode = "linear", axes = [3, 2], keep_aspect_ratio_policy = "not_larger"', [], [20, 7]),
        (
            'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 9.0',
            [0, 0, 0.3, -0.2, 1, 1, 1.3, 0.7],
            [1, 2, 6, 5],
        ),
    ],
)
def test_resize_forms(given, roi, sizes):
    nodes = f'y = Resize<{given}>(x, r, "", s)'
    agrees(nodes, {"x": normal(1, 2, 9, 11)}, 19, r=np.float32(roi), s=np.int64(sizes))


@pytest.mark.parametrize("name", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("shared", [False, True])
def test_batch_normalisation_folds_unless_another_node_reads_the_convolution(name, shared):
    nodes = f"c = {name}<group = 2>(x, w, b) n = BatchNormalization(c, s, t, m, v) y = Add(n, {'c' if shared else 'n'})"
    vectors = {key: normal(6) for key in "bstm"}
    model = agrees(nodes, {"x": normal(2, 6, 5, 5)}, w=normal(6, 3, 3, 3), v=normal(6) ** 2 + 0.5, **vectors)
    assert any(isinstance(op, graph.MulOp) for op in model.module.walk()) == shared


def filters(*shape):
    return normal(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)


def test_a_small_u_net():
    nodes = """
        a = Conv<pads = [1, 1, 1, 1]>(x, w1) r = Relu(a) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        b = Conv<pads = [1, 1, 1, 1]>(p, w2) l = LeakyRelu(b) u = ConvTranspose<strides = [2, 2]>(l, w3)
        n = Resize(l, "", two) j = Concat<axis = 1>(r, u, n) y = Conv<pads = [1, 1, 1, 1]>(j, w4)
    """
    weights = {"w1": filters(8, 3, 3, 3), "w2": filters(16, 8, 3, 3), "w3": filters(16, 8, 2, 2)}
    weights |= {"w4": filters(2, 32, 3, 3), "two": np.float32([1, 1, 2, 2])}
    agrees(nodes, {"x": normal(1, 3, 20, 24)}, tiles=16, precision="f16", **weights)


def test_a_mobile_network():
    nodes = """
        a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w1) s = HardSwish(a) e = Conv(s, w2) c = Clip(e, low, high)
        d = Conv<group = 72, pads = [2, 2, 2, 2]>(c, w3) m = GlobalAveragePool(d) f = Conv(m, w4) z = Sigmoid(f)
        g = Mul(d, z) p = Conv(g, w5) y = Add(p, s)
    """
    weights = {"w1": filters(24, 3, 3, 3), "w2": filters(72, 24, 1, 1), "w3": filters(72, 1, 5, 5)}
    weights |= {"w4": filters(72, 72, 1, 1), "w5": filters(24, 72, 1, 1), "low": np.float32(0), "high": np.float32(6)}
    agrees(nodes, {"x": normal(2, 3, 18, 18)}, tiles=16, precision="f16", **weights)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_in_pieces(mode):
    nodes = f'c = Conv(x, w) d = DepthToSpace<blocksize = 3, mode = "{mode}">(c) y = Relu(d)'
    agrees(nodes, {"x": normal(2, 4, 6, 7)}, tiles=7, precision="f16", w=filters(18, 4, 2, 2))


def test_a_batch_of_uint8_images_that_overfills_a_tile_goes_through_in_turns():
    nodes = """
        f = Cast<to = 1>(x) s = Div(f, top) c = Conv<pads = [1, 1, 1, 1]>(s, w) r = Relu(c) m = GlobalAveragePool(r)
        v = Flatten(m) y = MatMul(v, head)
    """
    inputs = {"x": whole(np.uint8, 23, 1, 16, 16)}
    model = model_of(nodes, inputs, top=np.float32(255), w=filters(64, 1, 3, 3), head=filters(64, 5))
    assert 23 * 16 * 16 * 64 * 2 > 638_976, "the convolution's result alone is more than a tile holds"
    outputs = ipu.compile(model, tiles=1, effort=0).run(inputs).outputs
    assert_same(outputs, by_onnxruntime(model, inputs), 0.02)


@pytest.mark.parametrize(("tiles", "side"), [(1, 5), (7, 13), (64, 18)])
def test_uint8_images_travel_as_bytes(tiles, side):
    inputs = {"x": whole(np.uint8, 2, side, side, 3)}
    nodes = "t = Transpose<perm = [0, 3, 1, 2]>(x) f = Cast<to = 1>(t) y = Conv<pads = [1, 1, 1, 1]>(f, w)"
    model = model_of(nodes, inputs, w=filters(4, 3, 3, 3))
    executable = ipu.compile(model, tiles=tiles, effort=0, precision="f32")
    assert [binding.dtype for binding in executable.package.inputs] == ["u8"]
    for engine, boot in (("code", False), ("code", True), ("models", False)):
        assert_same(executable.using(engine, boot=boot).run(inputs).outputs, by_onnxruntime(model, inputs), 1e-3)
    with pytest.raises(ipu.IpuError, match="input 'x' must hold whole numbers from 0 to 255, but holds 256"):
        executable.run(x=np.full(inputs["x"].shape, 256))
