"""What a session used is recorded however it ends, and a session whose guest is gone does end."""

import os
import signal
import time

import pytest

from harness import NO_TAKEOVER, wait_until
from harness.fetching import create_with_fetch, import_fetching_image
from harness.machines import guest_process
from harness.storage import sql
from harness.usage import burn

BURN = burn(300)


def actions_on(api, name):
    entries = api.all_pages("/v1/activity", "activity")
    return [entry["action"] for entry in entries if entry["object"] == name]


@pytest.mark.one_runtime
def test_a_start_that_the_guest_fails_keeps_its_usage_and_its_entry(new_daemon):
    daemon = new_daemon()
    import_fetching_image(daemon)
    api = daemon.api
    answer = create_with_fetch(api, "free-ride", f"{BURN}; exit 1")
    assert (answer.status, answer.code) == (400, "source_failed")

    [session] = api.sessions(name="free-ride")
    assert session["status"] == "failed" and session["activeCpuDurationMs"] >= 250
    assert actions_on(api, "free-ride") == ["sandbox.create"]
    assert api.create(name="free-ride").sh("echo the name is free") == "the name is free\n"


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_a_crash_keeps_what_was_used_and_the_outage_is_not_counted(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER)
    sandbox = daemon.api.create()
    sandbox.sh(BURN)
    wait_until(lambda: sql(daemon, "SELECT 1 FROM sessions WHERE cpu >= 250"), "usage to be noted")
    daemon.kill()
    crashed_at = time.time() * 1000
    time.sleep(0.1)

    daemon.start()
    session = sandbox.refresh().session
    assert session["activeCpuDurationMs"] >= 250
    assert session["startedAt"] + 250 <= session["stoppedAt"] <= crashed_at
    assert sandbox.record["totalActiveCpuDurationMs"] == session["activeCpuDurationMs"]
    assert sandbox.record["totalDurationMs"] == session["duration"]


def test_a_killed_guest_is_logged_and_its_sandbox_resumes_with_its_files(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    first = sandbox.session_id
    sandbox.sh("printf synced >file; sync")
    os.kill(guest_process(daemon, sandbox), signal.SIGKILL)

    if daemon.runtime == "vm":
        wait_until(lambda: sandbox.status() == "stopped", "the VMM's death to stop the session")
        assert daemon.api.get("/v1/project")["usage"]["sandboxes"] == 0
    else:
        # A container's process 1 is the tenant's, so its end decides nothing by itself.
        probe = ("POST", f"{sandbox.session_path}/cmd", {"command": "true"})
        wait_until(lambda: daemon.api.request(*probe).code == "guest_unavailable")
        assert sandbox.status() == "running"

    assert sandbox.resume().envelope["resumed"] and sandbox.read("file") == b"synced"
    assert daemon.api.get(f"/v2/sandboxes/sessions/{first}")["session"]["stopReason"] == "error"
    assert f"session {first} is stopped" in daemon.log()
