"""E2B's packages for JavaScript and Python, each driven by the tests in its own folder."""

import pytest

pytestmark = [pytest.mark.slow_in_a_vm, pytest.mark.timeout(900)]


def test_every_public_method_works_in_javascript(e2b):
    print(e2b.node("--test-reporter=spec", "--test-force-exit", "javascript/index.ts").stdout)


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_every_public_method_works_in_python(e2b, flavour):
    print(e2b.python("-B", "-m", "pytest", "python", env={"TEST_FLAVOUR": flavour}).stdout)
