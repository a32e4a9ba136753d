"""Sandboxes and their sessions: create, stop, resume, update, fork and delete."""

import pytest

from harness import SMALL, ApiError, in_background, wait_until

any_runtime = pytest.mark.one_runtime


def refusal(call, *args, **keywords):
    with pytest.raises(ApiError) as caught:
        call(*args, **keywords)
    return caught.value.status, caught.value.code


def nulls_in(value):
    members = value.values() if isinstance(value, dict) else value
    return value is None or isinstance(value, (dict, list)) and any(map(nulls_in, members))


def test_a_stop_ends_the_session_and_a_resume_starts_another(api, sandbox):
    first = sandbox.session_id
    assert sandbox.record["expiresAt"] == sandbox.session["startedAt"] + sandbox.session["timeout"]
    assert not sandbox.resume().envelope["resumed"] and sandbox.session_id == first

    stopped = sandbox.stop()
    assert stopped["session"]["status"] == stopped["sandbox"]["status"] == "stopped"
    assert stopped["sandbox"]["currentSnapshotId"] == stopped["snapshot"]["id"]
    assert stopped["snapshot"]["creationMethod"] == "automatic"
    assert "expiresAt" not in stopped["sandbox"] and not nulls_in(stopped)
    assert sandbox.stop()["session"] == stopped["session"]
    assert refusal(sandbox.run, "true") == (410, "sandbox_stopped")

    assert sandbox.resume().envelope["resumed"]
    assert sandbox.session["sourceSnapshotId"] == stopped["snapshot"]["id"]
    assert [s["id"] for s in api.sessions(name=sandbox.name)] == [sandbox.session_id, first]


def test_resumes_that_arrive_together_share_one_session(api, sandbox):
    sandbox.stop()
    calls = [in_background(api.get, sandbox.path, resume=True) for _ in range(6)]
    assert len({call.result()["session"]["id"] for call in calls}) == 1
    assert len(api.sessions(name=sandbox.name)) == 2


@any_runtime
def test_one_of_several_creates_of_a_name_wins(api):
    body = {"name": "contested", "resources": SMALL}
    calls = [in_background(api.request, "POST", "/v3/sandboxes", body) for _ in range(4)]
    assert sorted(call.result().status for call in calls) == [200, 400, 400, 400]
    assert api.sandbox("contested").sh("echo up") == "up\n"


@any_runtime
def test_a_sandbox_that_is_not_persistent_resumes_clean_or_from_its_own_snapshot(api):
    sandbox = api.create(persistent=False)
    sandbox.write("lost", "")
    assert "snapshot" not in sandbox.stop()
    assert sandbox.resume().sh("ls") == ""

    sandbox.write("kept", "")
    sandbox.snapshot()
    sandbox.resume().write("lost", "")
    sandbox.stop()
    assert sandbox.resume().sh("ls") == "kept\n"


@any_runtime
def test_an_extension_moves_the_deadline_up_to_a_limit(api, sandbox):
    path, before = f"{sandbox.session_path}/extend-timeout", sandbox.record["expiresAt"]
    api.post(path, {"duration": 60_000})
    assert refusal(api.post, path, {"duration": 86_400_000}) == (400, "sandbox_timeout_invalid")
    assert sandbox.refresh().record["expiresAt"] == before + 60_000


@any_runtime
def test_an_extended_session_outlives_its_first_deadline(api):
    extended = api.create(timeout=3000)
    if api.request("POST", f"{extended.session_path}/extend-timeout", {"duration": 600_000}).code:
        extended.update(timeout=15_000)  # a busy machine missed the first deadline
        api.post(f"{extended.resume().session_path}/extend-timeout", {"duration": 600_000})
    witness = api.create(timeout=extended.record["timeout"])
    wait_until(lambda: witness.status() == "stopped")
    assert extended.status() == "running"


@any_runtime
def test_an_update_applies_from_the_next_session_except_for_ports(api):
    sandbox = api.create(env={"A": "old"}, tags={"old": "tag"}, ports=[3000])
    [route], before = sandbox.envelope["routes"], sandbox.refresh().envelope["session"]
    updated = sandbox.update(
        timeout=700_000, resources={"vcpus": 1, "memory": 384}, env={"A": "new"},
        tags={"new": "tag"}, ports=[3000, 4000],
    )
    assert updated["sandbox"]["tags"] == {"new": "tag"} and "env" not in updated["sandbox"]
    assert [r["port"] for r in updated["routes"]] == [3000, 4000] and route in updated["routes"]
    assert sandbox.refresh().envelope["session"] == before

    sandbox.stop()
    assert sandbox.resume().sh("echo $A") == "new\n"
    assert (sandbox.session["timeout"], sandbox.session["memory"]) == (700_000, 384)
    assert route in sandbox.envelope["routes"]


@any_runtime
def test_choosing_a_snapshot_rolls_the_next_session_back(sandbox):
    sandbox.write("file", "early")
    early = sandbox.snapshot(keep_running=True)
    sandbox.write("file", "late")
    sandbox.stop()
    sandbox.update(currentSnapshotId=early["id"])
    assert sandbox.resume().read("file") == b"early"


@any_runtime
def test_a_fork_copies_settings_unless_it_is_given_others(api):
    source = api.create(env={"A": "copied"}, tags={"team": "a"}, ports=[3000])
    source.write("not-snapshotted", "")
    fork = source.fork(tags={"other": "b"})
    assert fork.sh("echo $A; ls") == "copied\n"
    assert (fork.record["tags"], fork.record["memory"]) == ({"other": "b"}, SMALL["memory"])
    assert fork.envelope["routes"][0]["subdomain"] != source.envelope["routes"][0]["subdomain"]
    assert source.session_id == source.refresh().session_id


@any_runtime
def test_a_delete_frees_the_name_and_keeps_snapshots_unless_asked(api):
    sandbox = api.create(name="reused")
    kept = sandbox.snapshot(keep_running=True)
    sandbox.delete()
    assert refusal(sandbox.refresh) == (404, "not_found")

    again = api.create(name="reused")
    orphan, in_use = again.snapshot(keep_running=True), again.snapshot(keep_running=True)
    again.fork()
    again.delete(deleteOrphanSnapshots=True)
    statuses = [api.snapshot(snapshot["id"])["status"] for snapshot in (kept, orphan, in_use)]
    assert statuses == ["created", "deleted", "created"]


@any_runtime
def test_restore_fork_and_resume_obey_the_projects_present_limits(daemon, new_project):
    api = new_project()
    sandbox = api.create()
    snapshot = sandbox.snapshot()
    daemon.cli("project", "set", api.project_name, "--disk-size", "1G")
    for start in (api.create, sandbox.fork, sandbox.resume, lambda: api.restore(snapshot["id"])):
        assert refusal(start) == (429, "quota_exceeded")
    assert [record["status"] for record in api.sandboxes()] == ["stopped"]


@any_runtime
@pytest.mark.parametrize("fields, feature", [
    ({"networkId": "net_1"}, "private networks"),
    ({"expiryNotificationLeadTime": 60_000}, "webhooks"),
    ({"failoverRegions": ["fra1"]}, "failover"),
    ({"networkPolicy": {"allow": {"a.test": [{"forwardURL": "https://b.test"}]}}}, "no network"),
    ({"networkPolicy": {"mode": "allow-all"}}, "no network"),
])
def test_unsupported_features_are_refused_by_name(api, shared_sandbox, fields, feature):
    before = api.sandboxes()
    for method, path in [
        ("POST", "/v3/sandboxes"), ("POST", f"{shared_sandbox.path}/fork"),
        ("PATCH", shared_sandbox.path),
    ]:
        response = api.request(method, path, fields)
        assert response.status == 400 and feature in response.message
    assert api.sandboxes() == before


@any_runtime
def test_a_resume_says_when_the_last_sessions_files_were_thrown_away(api):
    sandbox = api.create(persistent=False)
    sandbox.stop()
    assert sandbox.resume().envelope["filesDiscarded"]
    sandbox.snapshot()
    assert "filesDiscarded" not in sandbox.resume().envelope


@any_runtime
def test_a_variable_that_no_program_could_be_started_with_is_refused_by_name(api):
    longest = "x" * (128 * 1024 - len("BIG=") - 1)
    answer = api.request("POST", "/v3/sandboxes", {"env": {"BIG": longest + "x"}})
    assert answer.status == 400 and 'variable "BIG"' in answer.message
    assert api.create(env={"BIG": longest}).sh("echo ${#BIG}") == f"{len(longest)}\n"
