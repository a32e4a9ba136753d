"""One daemon and one Chromium for all tests. Each test has a project and a browser profile."""

import contextlib

import pytest

from browsing import OFFLINE, WIDE, Tab, chromium, console_host, link_for


@pytest.fixture(scope="session")
def host():
    with console_host() as daemon:
        yield daemon


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def project(host):
    api = host.new_project()
    yield api
    for record in api.sandboxes():
        api.delete(f"/v2/sandboxes/{record['name']}")


@pytest.fixture
def create(project):
    return lambda name, **fields: project.create(name=name, **{"networkPolicy": OFFLINE, **fields})


@pytest.fixture
def context(browser):
    with browser.new_context(viewport=WIDE) as made:
        yield made


@pytest.fixture
def open_tab(context, project):
    """By default it signs in to the test's project. Any fault of a tab fails the test."""
    with contextlib.ExitStack() as stack:
        def check(tab):
            assert tab.faults == []

        def open_one(url=None):
            tab = Tab(context, url or link_for(project))
            stack.callback(check, tab)
            return tab if url else tab.signed_in()

        yield open_one
