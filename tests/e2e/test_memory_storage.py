"""A snapshot's memory is stored, checked, charged and collected as its disk is."""

import base64
import json
import os

import pytest
from harness import Daemon
from harness.guest_state import hold_in_memory, recall
from harness.memory import MIB
from harness.storage import (
    altered, assert_clean, assert_nothing_is_kept, collect, delete_everything, packs, record_path,
    sql, stored_bytes,
)

pytestmark = [pytest.mark.local_backends, pytest.mark.runtime("vm")]


@pytest.fixture(scope="module")
def host(runtime):
    with Daemon(runtime, local=True) as started:
        yield started


@pytest.fixture
def api(host):
    yield host.api
    delete_everything(host.api)
    assert_nothing_is_kept(host, host.api)


def restore(api, snapshot):
    source = {"type": "snapshot", "snapshotId": snapshot["id"]}
    return api.request("POST", "/v3/sandboxes", {"source": source, "persistent": False})


def paused_with_state(host, api):
    """Returns the sandbox, its snapshot, its state, and the largest of its memory's packs."""
    sandbox = api.create()
    held = hold_in_memory(sandbox)
    earlier = packs(host, api)
    snapshot = sandbox.pause()
    return sandbox, snapshot, held, max(packs(host, api) - earlier, key=os.path.getsize)


def assert_named_as_damaged(host, api, snapshot):
    path = f"/v2/sandboxes/snapshots/{snapshot['id']}/verify"
    for refused in restore(api, snapshot), api.request("POST", path):
        assert refused.code == "snapshot_damaged" and snapshot["id"] in refused.message
    findings = host.cli.json("fsck", status=1)["findings"]
    assert snapshot["id"] in {finding["object"] for finding in findings}


def test_altered_or_swapped_packs_of_memory_fail_by_name(host, api):
    sandbox, snapshot, held, pack = paused_with_state(host, api)
    *_, siblings = paused_with_state(host, api)
    *_, foreign = paused_with_state(host, host.new_project())
    flipped = bytearray(pack.read_bytes())
    for at in range(0, len(flipped) - MIB // 8, 4096):  # The index at its end is left whole.
        flipped[at] ^= 1

    for content in bytes(flipped), siblings.read_bytes(), foreign.read_bytes():
        with altered(pack, content):
            assert_named_as_damaged(host, api, snapshot)
    with altered(pack, b""):
        assert api.restore(snapshot["id"], processes=False).sh("echo booted") == "booted\n"
    assert recall(sandbox.resume()) == held
    assert_clean(host)


def test_a_block_that_is_damaged_when_it_is_first_touched_ends_the_guest_and_is_named(host, api):
    sandbox = api.create()
    sandbox.pause()
    hold_in_memory(sandbox.resume(), 24)
    earlier = packs(host, api)
    snapshot = sandbox.pause()
    pack = max(packs(host, api) - earlier, key=os.path.getsize)
    restored = api.restore(snapshot["id"], persistent=False)
    log_start = host.log_path.stat().st_size

    with altered(pack, os.urandom(pack.stat().st_size)):
        read = api.request("POST", f"{restored.session_path}/cmd", {
            "command": "md5sum", "args": ["/dev/shm/held"], "wait": True, "logs": True})
        assert b"/dev/shm/held\\n" not in read.body
        restored.stop()
    assert snapshot["id"] in host.log(since=log_start)


def test_a_record_cannot_be_given_another_snapshots_memory(host, api):
    _, snapshot, *_ = paused_with_state(host, api)
    _, other, *_ = paused_with_state(host, api)
    envelopes = [json.loads(record_path(host, api, each["id"]).read_text())
                 for each in (snapshot, other)]
    ours, theirs = (json.loads(base64.b64decode(each["payload"])) for each in envelopes)
    assert ours["subject"][1] == {"name": f"{snapshot['storageUrl']}#memory",
                                  "digest": dict([snapshot["memoryChecksum"].split(":")])}
    ours["predicate"]["memory"] = theirs["predicate"]["memory"]
    ours["subject"][1]["digest"] = theirs["subject"][1]["digest"]
    spliced = {**envelopes[0], "payload": base64.b64encode(json.dumps(ours).encode()).decode()}

    for envelope in spliced, envelopes[1]:
        sql(host, "UPDATE snapshots SET envelope = ? WHERE id = ?", json.dumps(envelope),
            snapshot["id"])
        refused = restore(api, snapshot)
        assert refused.code == "snapshot_damaged" and snapshot["id"] in refused.message
    assert restore(host.new_project(), other).status == 404


def test_only_changed_pages_are_stored_and_a_snapshot_outlives_its_parents(host, api):
    sandbox = api.create()
    held = hold_in_memory(sandbox, 16)
    parents = [sandbox.pause()]
    sandbox.resume()
    for _ in range(2):
        before = stored_bytes(host, api)
        parents.append(sandbox.snapshot(keep_running=True, processes=True))
        assert 0 < stored_bytes(host, api) - before < 8 * MIB
    assert api.get("/v1/project")["usage"]["storedBytes"] == stored_bytes(host, api) > 16 * MIB

    fork = sandbox.fork(snapshotId=parents[0]["id"], persistent=False)
    last = sandbox.pause()
    for parent in parents:
        api.delete(f"/v2/sandboxes/snapshots/{parent['id']}")
    collect(host)

    assert recall(fork) == held
    fork.delete()
    collect(host)
    sql(host, "DELETE FROM snapshots WHERE id = ?", last["id"])
    assert host.cli.json("fsck", "--rebuild")["recovered"] == [last["id"]]
    assert api.snapshot(last["id"])["memoryChecksum"] == last["memoryChecksum"]
    assert recall(api.restore(last["id"])) == held
    assert_clean(host)


def test_a_running_guest_keeps_the_memory_of_a_deleted_snapshot(host, api):
    sandbox = api.create()
    held = hold_in_memory(sandbox, 16)
    first = sandbox.pause()
    sandbox.resume().snapshot(keep_running=True)  # Its disk no longer lies on the first.
    api.delete(f"/v2/sandboxes/snapshots/{first['id']}")
    collect(host)
    sandbox.pause()
    collect(host)
    assert recall(sandbox.resume()) == held


@pytest.mark.parametrize("flag, field",
                         [("--stored", "storedBytes"), ("--overlay", "overlayBytes")])
def test_memory_that_does_not_fit_a_quota_is_refused_and_the_guest_goes_on(host, api, flag, field):
    sandbox = api.create(persistent=False)
    held = hold_in_memory(sandbox, 32)
    host.cli("project", "set", api.project_name, flag, "16M")
    try:
        refused = api.request("POST", f"{sandbox.session_path}/stop", {"processes": True})
    finally:
        host.cli("project", "set", api.project_name, flag, "10G")

    assert refused.status == 429 and f"`{field}`" in refused.message
    assert stored_bytes(host, api) == 0
    assert (sandbox.status(), recall(sandbox)) == ("running", held)
    sandbox.pause()
    assert recall(sandbox.resume()) == held
