"""Policies and secrets while there is no daemon, and for processes that are restored."""

import pytest

from harness import wait_until
from harness.proxied import BEARER, events, online_daemon, set_policy, set_secret
from harness.small_internet import ONE, TWO

pytestmark = pytest.mark.local_backends

POLICY = {"allow": ["one.test"], "secrets": ["KEY"]}
ASK = """while :; do
    curl -sm 2 http://two.test/ >> reached; curl -ksm 20 https://one.test/$(hostname); sleep .1
done"""


def await_requests(sites, sandbox):
    """Two, so that a whole round lies between them. Returns how the second was authorized."""
    sites.seen.clear()

    def own():
        return [seen for seen in sites.seen if seen.target == f"/{sandbox.name}"]

    wait_until(lambda: len(own()) >= 2, f"requests from {sandbox.name}")
    return own()[1].headers.get_all("Authorization")


@pytest.mark.one_runtime
def test_a_policy_holds_without_a_daemon_and_the_next_one_can_change_it(runtime, internet, sites):
    with online_daemon(runtime, internet) as daemon:
        set_secret(daemon.api)
        sandbox = daemon.api.create(networkPolicy=POLICY, image=daemon.debian())
        sandbox.start("sh", "-c", ASK)
        daemon.kill()
        assert await_requests(sites, sandbox) == BEARER
        daemon.start()

        assert sandbox.read("reached") == b"" and "two.test" in str(events(sandbox))
        set_secret(daemon.api, value="renewed")
        wait_until(lambda: await_requests(sites, sandbox) == ["Bearer renewed"])
        set_policy(sandbox, {"allow": ["two.test"]})
        assert sandbox.sh("curl -s http://two.test/") == TWO
        assert ONE not in sandbox.run("curl", "-sm", "2", "https://one.test/").stdout


@pytest.mark.runtime("vm")
def test_restored_processes_are_under_their_new_sessions_policy(online, create, sites):
    set_secret(online.api)
    sandbox = create(POLICY, image=online.debian())
    sandbox.start("sh", "-c", ASK)
    assert await_requests(sites, sandbox) == BEARER
    sandbox.pause()
    fork = sandbox.fork(networkPolicy={"allow": ["one.test"]}, persistent=False)
    try:
        assert fork.session["processesRestored"] and await_requests(sites, fork) is None
    finally:
        fork.delete()
    assert await_requests(sites, sandbox.resume()) == BEARER
    assert sandbox.read("reached") == b""
