"""How long snapshots are kept, and how they are related."""

import pytest

from harness import wait_until

pytestmark = pytest.mark.one_runtime

DAY_MS = 24 * 3600 * 1000


def take(sandbox, count, **fields):
    return [sandbox.snapshot(keep_running=True, **fields)["id"] for _ in range(count)]


def statuses(api, ids):
    return [api.snapshot(snapshot_id)["status"] for snapshot_id in ids]


def lifetime(snapshot):
    start = snapshot.get("lastUsedAt", snapshot["createdAt"])
    return snapshot["expiresAt"] - start if "expiresAt" in snapshot else None


def test_expiry_comes_from_the_call_or_the_sandbox_or_is_thirty_days(sandbox):
    assert lifetime(sandbox.snapshot(keep_running=True)) == 30 * DAY_MS
    sandbox.update(snapshotExpiration=2 * DAY_MS)
    assert lifetime(sandbox.snapshot(keep_running=True)) == 2 * DAY_MS
    assert lifetime(sandbox.snapshot(keep_running=True, expiration=DAY_MS)) == DAY_MS
    assert lifetime(sandbox.snapshot(keep_running=True, expiration=0)) is None


def test_using_a_snapshot_puts_off_its_expiry(api, sandbox):
    before = sandbox.snapshot(expiration=DAY_MS)
    api.restore(before["id"])
    after = api.snapshot(before["id"])
    assert after["expiresAt"] > before["expiresAt"] and lifetime(after) == DAY_MS


def test_forks_outlive_their_sibling_and_never_resume_to_a_blank_disk(api, cli, sandbox):
    sandbox.write("file", "shared")
    source = sandbox.snapshot()
    deleted, survivor = sandbox.fork(), sandbox.fork()
    deleted.stop()
    deleted.delete(deleteOrphanSnapshots=True)
    cli("gc")
    assert cli.json("snapshot", "verify", source["id"])["verified"]
    assert survivor.read("file") == b"shared"

    only = survivor.snapshot(expiration=1)
    wait_until(lambda: statuses(api, [only["id"]]) == ["deleted"])
    for response in (
        api.request("GET", survivor.path, query={"resume": True}),
        api.request("POST", f"{survivor.path}/fork"),
    ):
        assert (response.status, response.code) == (410, "snapshot_not_found")
    assert survivor.status() == "stopped"


def test_a_running_sandbox_survives_the_deletion_of_its_snapshot(api, cli, sandbox):
    digest = sandbox.sh("head -c 1000000 /dev/urandom | tee data | md5sum")
    snapshot = sandbox.snapshot()
    sandbox.resume()
    cli("snapshot", "rm", snapshot["id"])
    cli("gc")
    sandbox.stop()
    assert sandbox.resume().sh("md5sum <data") == digest


def test_only_the_last_snapshots_are_kept(api):
    sandbox = api.create(keepLastSnapshots={"count": 2, "expiration": DAY_MS})
    assert sandbox.record["keepLastSnapshots"]["deleteEvicted"] is True
    ids = take(sandbox, 4)
    assert statuses(api, ids) == ["deleted", "deleted", "created", "created"]
    assert lifetime(api.snapshot(ids[-1])) == DAY_MS

    assert "keepLastSnapshots" not in sandbox.update(keepLastSnapshots=None)["sandbox"]
    assert statuses(api, ids[2:] + take(sandbox, 1)) == ["created"] * 3


def test_evicted_snapshots_can_be_left_to_expire(api):
    rule = {"count": 1, "expiration": 0, "deleteEvicted": False}
    sandbox = api.create(keepLastSnapshots=rule, snapshotExpiration=DAY_MS)
    evicted, kept = map(api.snapshot, take(sandbox, 2))
    assert evicted["status"] == "created" and "expiresAt" in evicted
    assert "expiresAt" not in kept


def test_the_tree_walks_to_ancestors_and_to_descendants(api, sandbox):
    root, middle, leaf = take(sandbox, 3)
    [sibling] = take(api.restore(middle), 1)

    def walk(start, **query):
        page = api.get("/v2/sandboxes/snapshots/tree", snapshotId=start, **query)
        return page, [node["snapshot"]["id"] for node in page["snapshots"]]

    page, ids = walk(leaf)
    assert ids == [middle, root] and page["pagination"]["next"] is None
    assert [snapshot["id"] for snapshot in page["anchor"]["siblings"]] == [sibling]
    assert (page["anchor"]["snapshot"]["id"], page["anchor"]["count"]) == (leaf, "2")

    page, ids = walk(leaf, limit=1)
    assert ids + walk(page["pagination"]["next"])[1] == [middle, root]

    page, ids = walk(root, sortOrder="asc")
    youngest = page["snapshots"][1]
    assert ids[0] == middle and len(ids) == 2
    assert {ids[1], youngest["siblings"][0]["id"]} == {leaf, sibling}

    api.delete(f"/v2/sandboxes/snapshots/{middle}")
    assert walk(leaf)[1] == [middle, root]
