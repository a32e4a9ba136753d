"""Live forks share a snapshot only while it still holds their source's files."""

import pytest


def source_of(fork):
    return fork.session["sourceSnapshotId"]


@pytest.mark.parametrize("change, look, expected", [
    ("printf new | dd of=file conv=notrunc", "cat file", "new"),
    ("printf new | dd of=file conv=notrunc,fsync", "cat file", "new"),
    ("chmod 600 file", "stat -c %a file", "600\n"),
])
def test_a_live_fork_holds_a_change_made_since_the_last_one(sandbox, change, look, expected):
    sandbox.write("file", "old")
    sandbox.fork(live=True).delete()
    sandbox.sh(change)
    assert sandbox.fork(live=True).sh(look) == expected


def test_live_forks_of_an_unchanged_container_share_a_snapshot(daemon, sandbox):
    first, second = sandbox.fork(live=True), sandbox.fork(live=True)
    assert (source_of(first) == source_of(second)) == (daemon.runtime == "container")


def test_a_snapshot_in_between_does_not_hide_a_change(sandbox):
    sandbox.fork(live=True).delete()
    sandbox.write("file", "new")
    sandbox.snapshot(keep_running=True)
    assert sandbox.fork(live=True).read("file") == b"new"


def test_a_live_fork_works_after_the_last_one_s_snapshot_is_deleted(api, sandbox):
    sandbox.write("file", "kept")
    first = sandbox.fork(live=True)
    first.delete()
    api.delete(f"/v2/sandboxes/snapshots/{source_of(first)}")
    assert sandbox.fork(live=True).read("file") == b"kept"


def test_deleting_a_live_fork_counts_as_a_use_of_its_snapshot(api, sandbox):
    fork = sandbox.fork(live=True)
    before = api.snapshot(source_of(fork))
    fork.delete()
    after = api.snapshot(before["id"])
    moved_by = after["lastUsedAt"] - before["lastUsedAt"]
    assert moved_by > 0 and after["expiresAt"] == before["expiresAt"] + moved_by
