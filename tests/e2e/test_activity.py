"""A project's own log of who did what to which object."""

import pytest
from harness import NO_TAKEOVER, wait_until

pytestmark = pytest.mark.one_runtime


def entries(api):
    """Oldest first."""
    found = api.all_pages("/v1/activity", "activity", limit=5)
    return [(entry["actor"], entry["action"], entry["object"]) for entry in reversed(found)]


def test_each_change_is_listed_in_order_with_its_token(daemon, new_project):
    api, stranger = new_project(), new_project()
    (token,) = (token["id"] for token in daemon.cli.json("token", "ls", api.project_name))
    sandbox = api.create(name="box")
    first_session = sandbox.session_id
    sandbox.write("file", "a secret")
    sandbox.sh("echo a secret")
    snapshot = sandbox.snapshot()["id"]
    sandbox.resume().delete()
    api.delete(f"/v2/sandboxes/snapshots/{snapshot}")
    daemon.cli("project", "set", api.project_name, "--vcpus", "8")
    assert api.request("DELETE", sandbox.path).status == 404

    assert entries(api) == [
        ("operator", "project.create", api.project_name),
        ("operator", "token.create", token),
        (token, "sandbox.create", "box"),
        (token, "file.write", first_session),
        (token, "command.start", first_session),
        (token, "snapshot.create", snapshot),
        (token, "sandbox.resume", "box"),
        (token, "sandbox.delete", "box"),
        (token, "snapshot.delete", snapshot),
        ("operator", "project.limit", api.project_name),
    ]
    assert {action for _, action, _ in entries(stranger)} == {"project.create", "token.create"}
    assert "snapshot.delete" in daemon.cli_for(api)("activity").stdout
    assert api.request("DELETE", "/v1/activity").status == 405


def test_repeats_are_all_counted(new_project):
    api = new_project()
    sandbox = api.create()
    for _ in range(20):
        sandbox.sh("true")
    found = api.all_pages("/v1/activity", "activity")
    assert sum(entry["times"] for entry in found if entry["action"] == "command.start") == 20


def test_what_the_host_does_by_itself_is_listed_and_outlives_a_crash(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER)
    api = daemon.api
    timed = api.create(timeout=1000, persistent=False)
    sandbox = api.create(keepLastSnapshots={"count": 1, "deleteEvicted": True})
    evicted = sandbox.snapshot(keep_running=True)["id"]
    sandbox.snapshot(keep_running=True)
    daemon.cli("key", "rotate")
    wait_until(lambda: timed.status() == "stopped")
    before = entries(api)
    assert {("host", "snapshot.delete", evicted), ("host", "session.stop", timed.session_id),
            ("operator", "key.rotate", api.project_name)} <= set(before)

    daemon.kill()
    daemon.start()

    assert entries(api)[:len(before) + 1] == [*before, ("host", "session.stop", sandbox.session_id)]
