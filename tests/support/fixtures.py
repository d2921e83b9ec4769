"""Fixtures for tests that use arcops as its users do. Name this module in `pytest_plugins`."""

import pytest

from tests.support.service import Service
from tests.support.user import User


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def user(tmp_path, service):
    return User(tmp_path, service.url)
