"""A small internet with HTTPS sites, and a daemon whose sandboxes can reach only that."""

import contextlib
import os

import pytest

from harness.guest_network import GuestNetwork
from harness.proxied import online_daemon
from harness.secure_sites import SecureSites
from harness.small_internet import SmallInternet


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a network for sandboxes needs root")
    with SmallInternet(tmp_path_factory.mktemp("files")) as made:
        SecureSites(made, tmp_path_factory.mktemp("certificates"))
        yield made


@pytest.fixture
def sites(internet):
    internet.sites.seen.clear()
    internet.sites.routes.clear()
    internet.queries.clear()
    return internet.sites


@pytest.fixture(scope="module")
def online(runtime, internet):
    with online_daemon(runtime, internet) as daemon:
        yield daemon


@pytest.fixture
def create(online, sites):
    """Makes a sandbox with a policy."""
    start = online.log_path.stat().st_size
    with contextlib.ExitStack() as stack:
        def make(policy, api=online.api, **fields):
            sandbox = api.create(networkPolicy=policy, **{"persistent": False, **fields})
            stack.callback(sandbox.delete)
            return sandbox

        yield make
    print(online.log(since=start))


@pytest.fixture
def enter(online, sites, create):
    """Makes a container with a policy, and gives its network."""
    with contextlib.ExitStack() as stack:
        yield lambda policy, **fields: stack.enter_context(contextlib.closing(
            GuestNetwork(online, create(policy, **fields), sites.authority)))
