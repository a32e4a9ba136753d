"""Timeouts, deletes and shutdowns take effect whatever else a sandbox is busy with."""

import pytest

from harness import Daemon, in_background, wait_until
from harness.fetching import create_with_fetch, import_fetching_image
from harness.machines import guest_process, is_running
from harness.stand_ins import build_with

# No wait for a guest runs out by itself while a test lasts.
ENDLESS = {"FIRSTHAND_GUEST_PATIENCE": "1h"}


@pytest.fixture(scope="module")
def host(runtime, tmp_path_factory):
    """Its agent is honest until it is told to misreport."""
    build = build_with({"firsthand-agent": "misreporting-agent"}, tmp_path_factory.mktemp("liar"))
    with Daemon(runtime, build=build, pausable=True, env=ENDLESS) as daemon:
        yield daemon


def prepared_before_its_timeout(api, prepare):
    """A sandbox that will soon time out. A busy machine gets longer for `prepare`."""
    for timeout in (2000, 8000, 32_000):
        sandbox = api.create(timeout=timeout)
        try:
            return sandbox, prepare(sandbox)
        except Exception:
            sandbox.delete()
    raise AssertionError("the sandbox timed out before it could be prepared")


def test_a_timeout_ends_the_guest_while_a_snapshot_holds_the_sandbox(host):
    def prepare(sandbox):
        sandbox.sh("printf early >file")
        return guest_process(host, sandbox)

    sandbox, guest = prepared_before_its_timeout(host.api, prepare)
    with host.pause("snapshot-before-store") as pause:
        body = {"keepRunning": True}
        in_background(host.api.request, "POST", f"{sandbox.session_path}/snapshot", body)
        pause.wait()
        wait_until(lambda: not is_running(guest), "the timeout to end the guest")
        late = host.api.request("POST", f"{sandbox.session_path}/cmd", {"command": "true"})
        assert (late.status, late.code) == (422, "sandbox_stopping")

    wait_until(lambda: sandbox.status() == "stopped")
    assert sandbox.session["stopReason"] == "timeout"
    assert sandbox.session["stoppedAt"] <= sandbox.session["snapshottedAt"]
    sandbox.update(timeout=600_000)
    assert sandbox.resume().read("file") == b"early"
    sandbox.delete()


@pytest.mark.runtime("vm")
def test_a_guest_that_never_answers_a_flush_still_ends_at_its_timeout(host):
    def prepare(sandbox):
        body = {"command": "misreport", "args": ["silence", "x"]}
        answer = host.api.request("POST", f"{sandbox.session_path}/cmd", body)
        assert answer.code == "executable_not_found"

    sandbox, _ = prepared_before_its_timeout(host.api, prepare)
    assert sandbox.stop()["session"]["status"] == "stopped"
    sandbox.delete()


@pytest.mark.one_runtime
def test_a_session_can_be_extended_while_a_snapshot_holds_the_sandbox(host):
    sandbox = host.api.create()
    with host.pause("snapshot-before-store") as pause:
        snapshot = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        extended = host.api.post(f"{sandbox.session_path}/extend-timeout", {"duration": 1000})
    snapshot.result()
    assert sandbox.refresh().session["timeout"] == extended["session"]["timeout"]
    sandbox.delete()


@pytest.mark.one_runtime
def test_a_shutdown_does_not_wait_for_clients_that_keep_taking_snapshots(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    sandbox.write("file", "kept")

    def take_snapshots():
        while True:
            daemon.api.post(f"{sandbox.session_path}/snapshot", {"keepRunning": True})

    clients = [in_background(take_snapshots) for _ in range(4)]
    wait_until(lambda: len(daemon.api.snapshots()) >= 8)
    daemon.stop()
    assert all(client.exception() for client in clients)
    daemon.start()
    assert sandbox.refresh().session["stopReason"] == "shutdown"
    assert sandbox.resume().read("file") == b"kept"


@pytest.mark.one_runtime
def test_a_delete_or_a_shutdown_ends_a_source_fetch_that_hangs(new_daemon):
    daemon = new_daemon()
    import_fetching_image(daemon)
    api = daemon.api

    def start_hanging(name):
        create = in_background(create_with_fetch, api, name, "sleep 3600")
        wait_until(lambda: api.sessions(name=name), "the session to be admitted")
        return create

    create = start_hanging("deleted")
    api.delete("/v2/sandboxes/deleted")
    assert (create.result().status, create.result().code) == (404, "not_found")

    daemon.env["FIRSTHAND_GUEST_PATIENCE"] = "1s"
    daemon.restart()
    create = start_hanging("interrupted")
    daemon.stop()
    daemon.start()
    assert api.sandboxes() == []
    assert [session["status"] for session in api.sessions()] == ["failed", "failed"]
