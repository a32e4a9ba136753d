"""Fixtures for tests of the sandboxes' proxy. Import them into a test module."""

import contextlib
import os

import pytest

from .daemon import Daemon
from .guest_network import GuestNetwork
from .secure_sites import SecureSites
from .small_internet import OPENED_RANGE, SmallInternet

VALUE = "sk-live-4f9c1d7e2b6a8053"
BEARER = [f"Bearer {VALUE}"]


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


def online_daemon(runtime, internet, *flags, **options):
    daemon = Daemon(runtime, prefix=internet.host.prefix, network=True, by_socket=True,
                    flags=["--resolver", internet.resolver, "--open-range", OPENED_RANGE, *flags],
                    **options)
    authority = daemon.scratch / "authority.pem"
    authority.write_bytes(internet.sites.authority.read_bytes())
    daemon.env["SSL_CERT_FILE"] = str(authority)
    return daemon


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


def set_secret(api, name="KEY", value=VALUE, domains=("one.test",), **fields):
    body = {"value": value, "domains": domains, **fields}
    return api.request("PUT", f"/v1/secrets/{name}", body).ok().json()["secret"]


def set_policy(sandbox, policy):
    return sandbox.client.post(f"{sandbox.session_path}/network-policy", policy)["session"]


def transform(match=None, **headers):
    return {"transform": [{"headers": headers}], **({"match": match} if match else {})}


def events(sandbox):
    return sandbox.client.get(f"{sandbox.session_path}/network-log")["events"]


def proxies(daemon):
    return [pid for pid, words in daemon.descendants().items() if words == "firsthand-proxy"]
