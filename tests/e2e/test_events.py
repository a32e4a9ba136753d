"""Every change in a sandbox's life is one event, which its project can read and follow."""

import contextlib
import time

import pytest

from harness import SMALL, ApiError, in_background, tar_gz, wait_until
from harness.builds import build_body
from harness.drives import filled_drive
from harness.events import events, following, outline
from harness.storage import collect, sql

pytestmark = pytest.mark.one_runtime


def issue(daemon, api, **fields):
    return daemon.operator.post(f"/operator/projects/{api.project_id}/tokens", fields)


def test_a_follower_sees_a_whole_life_in_order_and_only_its_own_projects(new_project):
    api, neighbour = new_project(), new_project()
    began = time.time() * 1000
    with following(api) as follower:
        sandbox = api.create(name="app")
        first = sandbox.session_id
        neighbour.create(name="app")
        sandbox.update(tags={"a": "b"})
        api.post(f"{sandbox.session_path}/network-policy", {"mode": "deny-all"})
        manual = sandbox.snapshot()["id"]
        automatic = sandbox.resume().stop()["snapshot"]["id"]
        second = sandbox.session_id
        for _ in range(2):
            api.delete(f"/v2/sandboxes/snapshots/{manual}")
        sandbox.delete()
        seen = follower.take(13)

    assert [(event["type"], event.get("sessionId"), event.get("snapshotId"), event.get("reason"))
            for event in seen] == [
        ("sandbox.created", None, None, None),
        ("session.running", first, None, None),
        ("sandbox.updated", None, None, None),
        ("sandbox.updated", None, None, None),
        ("session.stopping", first, None, "snapshot"),
        ("snapshot.created", first, manual, "manual"),
        ("session.stopped", first, None, "snapshot"),
        ("session.running", second, None, None),
        ("session.stopping", second, None, "requested"),
        ("snapshot.created", second, automatic, "automatic"),
        ("session.stopped", second, None, "requested"),
        ("snapshot.deleted", first, manual, None),
        ("sandbox.deleted", None, None, None)]
    assert [event["id"] for event in seen] == list(range(1, 14)) and follower.starts_after == 0
    assert all(event["sandbox"] == "app" and began - 1000 < event["at"] < time.time() * 1000 + 1000
               for event in seen)
    assert events(api) == events(api, after=0) == seen and events(api, after=11) == seen[11:]
    assert [event["id"] for event in events(neighbour)] == [1, 2]


def test_a_follow_starts_from_now_or_goes_on_after_an_id(new_project):
    api = new_project()
    busy, quiet = api.create(name="busy"), api.create(name="quiet")
    with following(api) as fresh, following(api, sandbox="quiet", after=3) as filtered:
        for _ in range(300):  # more than two batches
            busy.update(tags={})
        quiet.update(tags={})
        assert (fresh.starts_after, filtered.starts_after) == (4, 3)
        assert [event["id"] for event in fresh.take(301)] == list(range(5, 306))
        assert [event["id"] for event in filtered.take(2)] == [4, 305]
    assert [event["id"] for event in events(api)] == list(range(1, 306))
    assert [event["id"] for event in events(api, sandbox="busy")] == [1, 2, *range(5, 305)]
    assert events(api, after=305) == events(api, sandbox="absent") == []

    for name, value in (("after", 306), ("after", -1), ("after", 2**63), ("after", "x"),
                        ("follow", "yes"), ("sandbox", "a b"), ("sandbox", "a" * 129)):
        refused = api.request("GET", "/v1/events", query={name: value})
        assert refused.status == 400 and name in refused.message


def test_failures_timeouts_and_evictions_are_events_too(new_project):
    api = new_project()
    with pytest.raises(ApiError):
        api.create(name="unborn", source={"type": "tarball", "url": "http://127.0.0.1:1/"})
    assert outline(events(api)) == ["sandbox.created", "session.failed error", "sandbox.deleted"]

    with following(api) as follower:
        sandbox = api.create(timeout=1000, keepLastSnapshots={"count": 1})
        assert outline(follower.take(5))[2:] == [
            "session.stopping timeout", "snapshot.created automatic", "session.stopped timeout"]
        evicted = sandbox.refresh().record["currentSnapshotId"]
        sandbox.update(timeout=600_000)
        sandbox.resume().stop()
        assert [event["snapshotId"] for event in follower.take(6)
                if event["type"] == "snapshot.deleted"] == [evicted]


def test_an_expired_snapshot_is_reported_once_whoever_deletes_it(daemon, api, sandbox):
    deleted, swept = (sandbox.snapshot(keep_running=True, expiration=1)["id"] for _ in range(2))
    wait_until(lambda: api.snapshot(swept)["status"] == "deleted")
    api.delete(f"/v2/sandboxes/snapshots/{deleted}")
    collect(daemon)
    assert sorted(event["snapshotId"] for event in events(api, sandbox=sandbox.name)
                  if event["type"] == "snapshot.deleted") == sorted([deleted, swept])


def test_the_sandboxes_of_single_requests_and_unlisted_snapshots_make_no_events(new_project):
    api = new_project()
    api.request("POST", "/v1/images/build", data=build_body("FROM default\nRUN true\n")).ok()
    assert api.get("/v1/images")["images"]
    api.request("POST", "/v1/runs", {"command": "true", "resources": SMALL}).ok()
    api.delete("/v1/image", name="built")
    api.delete("/v1/images/cache")
    assert events(api) == []

    imported = api.request("POST", "/v2/sandboxes/snapshots/import", data=tar_gz({"file": ""}))
    (event,) = events(api)
    assert event["snapshotId"] == imported.ok().json()["snapshot"]["id"]
    api.delete(f"/v1/drives/{filled_drive(api, 'content')}")
    assert [each for each in events(api) if "snapshotId" in each] == [event]


def test_a_follow_ends_with_its_token_and_a_scoped_token_is_refused(daemon):
    api, doomed = daemon.new_project(), daemon.new_project()
    revoked, brief = issue(daemon, api, readOnly=True), issue(daemon, api, expiresIn=1500)
    clients = [api.with_token(brief["token"]), api.with_token(revoked["token"]), doomed]
    with contextlib.ExitStack() as stack:
        *ending, lasting = [stack.enter_context(following(client)) for client in (*clients, api)]
        daemon.operator.delete(f"/operator/tokens/{revoked['id']}")
        daemon.operator.delete(f"/operator/projects/{doomed.project_id}")
        assert [in_background(follower.rest).result(60) for follower in ending] == [[], [], []]
        sandbox = api.create(tags={"team": "blue"})
        assert outline(lasting.take(1)) == ["sandbox.created"]

    scoped = [issue(daemon, api, sandbox=sandbox.name), issue(daemon, api, tag="team:blue")]
    for client in (*clients, *(api.with_token(each["token"]) for each in scoped)):
        assert client.request("GET", "/v1/events").status == 403
    sandbox.delete()


def test_followers_are_limited_and_one_that_has_left_frees_its_place(new_project):
    api, neighbour = new_project(), new_project()

    def try_to_follow(client):
        with client.stream("GET", "/v1/events", query={"follow": True}) as response:
            return response.status

    with contextlib.ExitStack() as stack:
        for _ in range(99):
            stack.enter_context(following(api))
        with following(api):
            assert (try_to_follow(api), try_to_follow(neighbour)) == (429, 200)
            assert events(api) == []
        wait_until(lambda: try_to_follow(api) == 200, "the follower's place to be freed")


def test_a_crash_loses_and_invents_nothing_and_a_reload_cuts_a_follower(new_daemon):
    host = new_daemon(pausable=True)
    api, sandbox = host.api, host.api.create()
    sandbox.sh("echo work > file; sync")
    with host.pause("snapshot-before-commit") as pause, following(api, after=0) as follower:
        in_background(sandbox.stop)
        pause.wait()
        before = follower.take(3)
        assert events(api) == before
        host.kill()
    host.start()

    with following(api, after=before[-1]["id"]) as follower:
        after = follower.take(2)
        assert outline(before + after) == [
            "sandbox.created", "session.running", "session.stopping requested",
            "session.stopped error", "snapshot.created automatic"]
        assert [each["id"] for each in api.snapshots()] == [after[-1]["snapshotId"]]
        host.reload()
    assert "the reload cuts" not in host.log()
    assert events(api) == before + after


@pytest.mark.local_backends
def test_a_change_and_its_event_commit_together_and_go_with_their_project(daemon):
    api = daemon.new_project()
    sandbox = api.create(tags={"state": "old"})
    sql(daemon, f"CREATE TRIGGER refuse_events BEFORE INSERT ON events WHEN NEW.project_id ="
                f" '{api.project_id}' BEGIN SELECT RAISE(ABORT, 'refused by a test'); END")
    try:
        assert api.request("PATCH", sandbox.path, {"tags": {"state": "new"}}).status >= 400
    finally:
        sql(daemon, "DROP TRIGGER refuse_events")
    assert sandbox.refresh().record["tags"] == {"state": "old"}
    sandbox.update(tags={"state": "new"})
    assert [event["id"] for event in events(api)] == [1, 2, 3]

    daemon.operator.delete(f"/operator/projects/{api.project_id}")
    assert sql(daemon, "SELECT id FROM events WHERE project_id = ?", api.project_id) == []
