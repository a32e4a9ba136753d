"""fsck names what is damaged and whose it is; --rebuild believes only signed records."""

import os
import shutil

import pytest
from harness import NO_TAKEOVER, Daemon, available_runtimes
from harness.events import events
from harness.storage import altered, assert_clean, collect, packs, record_path, sql

pytestmark = pytest.mark.local_backends


@pytest.fixture(scope="module")
def daemon():
    with Daemon(available_runtimes()[0], local=True) as started:
        yield started


@pytest.fixture
def api(daemon):
    project = daemon.new_project()
    yield project
    daemon.operator.delete(f"/operator/projects/{project.project_id}")


def flip_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1:]


def damaged(daemon):
    report = daemon.cli.json("fsck", status=1)
    return {(finding["ownerName"], finding["object"]) for finding in report["findings"]}


@pytest.mark.parametrize("harm", [flip_middle, lambda bytes_: bytes_[:-100], lambda bytes_: b""],
                         ids=["altered", "cut", "empty"])
def test_every_snapshot_that_shares_a_damaged_pack_is_named(daemon, api, harm):
    sandbox = api.create()
    sandbox.sh("head -c 2000000 /dev/urandom > noise")
    parent = sandbox.snapshot(keep_running=True)
    pack = max(packs(daemon, api), key=os.path.getsize)
    child = sandbox.snapshot()
    unrelated = api.create().snapshot()

    with altered(pack, harm(pack.read_bytes())):
        found = damaged(daemon)
        refused = api.request("POST", f"/v2/sandboxes/snapshots/{child['id']}/verify")
        assert parent["id"] in daemon.cli("fsck", status=1).stdout

    assert {(api.project_name, parent["id"]), (api.project_name, child["id"])} <= found
    assert (api.project_name, unrelated["id"]) not in found
    assert refused.code == "snapshot_damaged" and child["id"] in refused.message
    assert "clean" in daemon.cli("fsck").stdout


def test_the_same_bytes_written_again_do_not_reuse_a_damaged_block(daemon, api):
    noise = os.urandom(1 << 20)
    first = api.create()
    first.write("noise", noise)
    first.snapshot()
    pack = max(packs(daemon, api), key=os.path.getsize)
    with altered(pack, flip_middle(pack.read_bytes())):
        second = api.create()
        second.write("noise", noise)
        assert api.restore(second.snapshot()["id"]).read("noise") == noise


def test_a_damaged_image_and_a_missing_record_are_named(daemon, api):
    snapshot = api.create().snapshot()
    image_packs = daemon.data_dir / "store" / "images" / snapshot["baseImage"] / "packs"
    pack = max(image_packs.iterdir(), key=os.path.getsize)
    with altered(pack, flip_middle(pack.read_bytes())):
        assert damaged(daemon) == {("default", snapshot["baseImage"])}

    record_path(daemon, api, snapshot["id"]).unlink()
    assert damaged(daemon) == {(api.project_name, snapshot["id"])}


def test_rebuild_lists_lost_snapshots_again_but_not_deleted_ones(daemon, api):
    sandbox = api.create()
    sandbox.write("note", "first")
    lost = sandbox.snapshot(keep_running=True)
    deleted = sandbox.snapshot(keep_running=True)
    current = sandbox.snapshot()
    api.delete(f"/v2/sandboxes/snapshots/{deleted['id']}")
    sql(daemon, "DELETE FROM snapshots WHERE id IN (?, ?)", lost["id"], deleted["id"])

    assert collect(daemon)["unlistedRecords"] == 1
    assert [note["object"] for note in daemon.cli.json("fsck")["notes"]] == [lost["id"]]
    assert daemon.cli.json("fsck", "--rebuild")["recovered"] == [lost["id"]]

    recovered = api.snapshot(lost["id"])
    assert recovered["creationMethod"] == events(api)[-1]["reason"] == "recovered"
    assert all(recovered[key] == lost[key] for key in ("checksum", "sizeBytes", "storageUrl"))
    assert {snapshot["id"] for snapshot in api.snapshots()} == {lost["id"], current["id"]}
    assert sandbox.refresh().record["currentSnapshotId"] == current["id"]
    assert api.restore(lost["id"]).read("note") == b"first"


def test_a_deleted_record_put_back_in_the_store_stays_deleted(daemon, api):
    snapshot = api.create().snapshot()
    record = record_path(daemon, api, snapshot["id"])
    signed = record.read_bytes()
    api.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")
    record.write_bytes(signed)

    assert daemon.cli.json("fsck", "--rebuild")["recovered"] == []
    assert api.snapshot(snapshot["id"])["status"] == "deleted"
    collect(daemon)
    assert not record.exists()


def test_rebuild_puts_an_altered_row_right(daemon, api):
    snapshot = api.create().snapshot()
    sql(daemon, "UPDATE snapshots SET size_bytes = 1, checksum = 'x' WHERE id = ?", snapshot["id"])
    assert damaged(daemon) == {(api.project_name, snapshot["id"])}
    daemon.cli("fsck", "--rebuild")
    assert api.snapshot(snapshot["id"])["checksum"] == snapshot["checksum"]


def test_another_projects_record_is_a_finding_and_gets_no_row(daemon, api):
    other = daemon.new_project()
    theirs = other.create().snapshot()
    api.create().snapshot()
    shutil.copy(record_path(daemon, other, theirs["id"]), record_path(daemon, api, theirs["id"]))
    record_path(daemon, api, theirs["id"]).chmod(0o644)

    report = daemon.cli.json("fsck", "--rebuild", status=1)

    assert [finding["ownerName"] for finding in report["findings"]] == [api.project_name]
    assert theirs["id"] not in {snapshot["id"] for snapshot in api.snapshots()}
    assert other.snapshot(theirs["id"])["status"] == "created"


@pytest.mark.one_runtime
def test_a_valid_record_inside_a_guests_disk_is_never_found(new_daemon):
    daemon = new_daemon(flags=NO_TAKEOVER, local=True)
    api = daemon.api
    ghost = api.create().snapshot()
    signed = record_path(daemon, api, ghost["id"]).read_bytes()
    api.delete(f"/v2/sandboxes/snapshots/{ghost['id']}")
    sql(daemon, "DELETE FROM snapshots WHERE id = ?", ghost["id"])
    sandbox = api.create()
    sandbox.write(f"store/projects/{api.project_id}/snapshots/{ghost['id']}", signed)
    sandbox.sh("sync")

    daemon.kill()
    daemon.start()
    collect(daemon)

    assert daemon.cli.json("fsck", "--rebuild")["recovered"] == []
    assert [snapshot["sourceSessionId"] for snapshot in api.snapshots()] == [sandbox.session_id]
    assert_clean(daemon)
