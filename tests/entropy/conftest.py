import pytest


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.tape"
