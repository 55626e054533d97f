from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "ipu21").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def scratch_registries():
    """Forgets what the test's plug-ins register."""
    from ipu.extension import registration

    class Done(Exception):
        pass

    with pytest.raises(Done), registration.all_or_nothing():
        yield
        raise Done
