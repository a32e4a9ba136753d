"""These tests run in the environment of E2B's Python packages. ../test_clients.py starts them."""

import pytest

from support import Sandbox


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_coverage.py")


@pytest.fixture(scope="session")
def box():
    """One sandbox for the tests that leave it running."""
    sandbox = Sandbox.create(timeout=1800, envs={"SHARED": "by all"})
    yield sandbox
    sandbox.kill()


@pytest.fixture
def create():
    made = []

    def make(**options):
        made.append(Sandbox.create(**options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()
