"""A running sandbox's firewall and its record change together or not at all."""

import os

import pytest

from harness import Daemon
from harness.small_internet import THREE, SmallInternet
from harness.storage import sql


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_a_policy_that_cannot_be_recorded_does_not_open_the_firewall(runtime, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("a network for sandboxes needs root")
    with SmallInternet(tmp_path) as internet, Daemon(
        runtime, flags=["--resolver", internet.resolver], prefix=internet.host.prefix,
        network=True, by_socket=True,
    ) as daemon:
        sandbox = daemon.api.create(networkPolicy={"mode": "deny-all"})
        allow = ("POST", f"{sandbox.session_path}/network-policy", {"mode": "allow-all"})
        fetch = ("wget", "-qO-", f"http://{THREE}/")
        sql(daemon, "CREATE TRIGGER failing BEFORE UPDATE OF network_policy ON sessions"
                    " BEGIN SELECT RAISE(FAIL, 'the database has failed'); END")
        assert daemon.api.request(*allow).status == 500
        assert sandbox.run(*fetch).exit_code != 0

        sql(daemon, "DROP TRIGGER failing")
        daemon.api.request(*allow).ok()
        assert sandbox.run(*fetch).exit_code == 0
