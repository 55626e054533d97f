import pytest
from random_graphs import check_on_tiles

import ipu


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_matches_the_reference(seed):
    check_on_tiles(seed)


def test_a_graph_far_too_large_is_refused_without_being_calibrated():
    with pytest.raises(ipu.IpuError, match="needs at least"):
        ipu.compile("example:gemm", dims=dict.fromkeys("mkn", 500_000), precision="f8")
