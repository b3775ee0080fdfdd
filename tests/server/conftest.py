import pytest


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def snapshots(tmp_path):
    return tmp_path / "snapshots"
