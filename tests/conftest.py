from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "ipu21").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder
