import pytest

from tests.ladder import synthetic


@pytest.fixture
def measured(tmp_path_factory):
    return lambda behaviour, **size: synthetic.measured(behaviour, folder=tmp_path_factory.mktemp("ladder"), **size)
