import pytest
from random_graphs import check_on_tiles


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_matches_the_reference(seed):
    check_on_tiles(seed)
