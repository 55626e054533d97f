import numpy as np
import onnx_kit
import pytest


@pytest.fixture(autouse=True)
def same_data_in_any_order():
    onnx_kit.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
