"""Collection frees what nothing needs, and never anything else."""

import os
from pathlib import Path

import pytest
from harness import Daemon, available_runtimes, in_background, wait_until
from harness.storage import (
    altered, assert_clean, collect, fill, on_small_disk, packs, record_path, sql, stored_bytes,
)

pytestmark = pytest.mark.local_backends

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon():
    with Daemon(available_runtimes()[0], local=True, pausable=True) as started:
        yield started


@pytest.fixture
def api(daemon):
    project = daemon.new_project()
    yield project
    daemon.operator.delete(f"/operator/projects/{project.project_id}")


def write_noise(sandbox, name, mebibytes):
    """Returns the file's hash."""
    sandbox.sh(f"head -c {mebibytes * MIB} /dev/urandom > {name}")
    return digest(sandbox, name)


def digest(sandbox, name):
    return sandbox.sh(f"sha256sum {name}")


def delete(api, snapshot):
    api.delete(f"/v2/sandboxes/snapshots/{snapshot['id']}")


def test_a_deleted_snapshot_is_freed_and_its_sibling_is_not(daemon, api):
    doomed_source, kept_source = api.create(), api.create()
    write_noise(doomed_source, "noise", 8)
    expected = write_noise(kept_source, "noise", 1)
    doomed, kept = doomed_source.snapshot(), kept_source.snapshot()
    delete(api, doomed)

    assert daemon.cli.json("gc")["freedBytes"] > 8 * MIB

    assert stored_bytes(daemon, api) < 2 * MIB
    assert api.get("/v1/project")["usage"]["storedBytes"] == stored_bytes(daemon, api)
    assert digest(api.restore(kept["id"]), "noise") == expected
    assert_clean(daemon)


def test_a_mostly_dead_pack_is_rewritten_under_a_running_reader(daemon, api):
    sandbox = api.create()
    write_noise(sandbox, "large", 12)
    expected = write_noise(sandbox, "small", 1)
    first = sandbox.snapshot(keep_running=True)
    sandbox.sh("for i in $(seq 0 11); do"
               " dd if=/dev/zero of=large bs=1M seek=$i count=1 conv=notrunc; done")
    second = sandbox.snapshot()
    reader = api.restore(second["id"])
    delete(api, first)

    assert collect(daemon)["packsRewritten"] >= 1

    assert stored_bytes(daemon, api) < 3 * MIB
    assert digest(reader, "small") == expected
    assert api.snapshot(second["id"])["checksum"] == second["checksum"]
    assert_clean(daemon)


def test_a_running_sandbox_keeps_its_deleted_parent(daemon, api):
    source = api.create()
    expected = write_noise(source, "noise", 4)
    parent = source.snapshot()
    running = api.restore(parent["id"])
    delete(api, parent)

    collect(daemon)

    assert digest(running, "noise") == expected
    running.delete()
    collect(daemon)
    assert packs(daemon, api) == set()


def test_a_snapshot_held_before_its_commit_survives_a_collection(daemon, api):
    sandbox = api.create()
    expected = write_noise(sandbox, "noise", 4)
    with daemon.pause("snapshot-before-commit") as pause:
        taking = in_background(sandbox.snapshot)
        pause.wait()
        collect(daemon)
        assert daemon.cli.json("fsck", "--rebuild")["recovered"] == []

    assert digest(api.restore(taking.result()["id"]), "noise") == expected
    assert_clean(daemon)


def test_a_snapshot_whose_claim_on_its_packs_lapsed_fails_instead_of_dangling(daemon, api):
    sandbox = api.create()
    write_noise(sandbox, "noise", 4)
    with daemon.pause("snapshot-before-commit") as pause:
        taking = in_background(
            api.request, "POST", f"{sandbox.session_path}/snapshot", {"keepRunning": True}
        )
        pause.wait()
        # What another host does to this one's sessions once its lease has run out.
        sql(daemon, "UPDATE disks SET open_tag = '' WHERE session_id = ?", sandbox.session_id)
        collect(daemon)

    assert taking.result().code == "snapshot_failed"
    assert [snapshot["status"] for snapshot in api.snapshots()] == ["failed"]
    assert_clean(daemon)


def test_a_snapshot_made_between_mark_and_sweep_keeps_what_it_inherits(daemon, api):
    source = api.create()
    expected = write_noise(source, "noise", 4)
    parent = source.snapshot()
    with daemon.pause("collect-before-sweep") as pause:
        collecting = in_background(collect, daemon)
        pause.wait()
        fork = api.restore(parent["id"])
        added = write_noise(fork, "more", 1)
        child = fork.snapshot()
        delete(api, parent)
    collecting.result()
    collect(daemon)

    restored = api.restore(child["id"])
    assert (digest(restored, "noise"), digest(restored, "more")) == (expected, added)
    assert_clean(daemon)


def test_a_project_deleted_during_a_collection_does_not_fail_it(daemon):
    doomed = daemon.new_project()
    doomed.create().snapshot()
    with daemon.pause("collect-before-sweep") as pause:
        collecting = in_background(collect, daemon)
        pause.wait()
        daemon.operator.delete(f"/operator/projects/{doomed.project_id}")
    collecting.result()
    assert packs(daemon, doomed) == set()


@pytest.mark.parametrize("broken", ["tree", "record", "listing"])
def test_an_error_while_marking_removes_nothing(daemon, api, broken):
    kept = api.create().snapshot()
    needed = packs(daemon, api)
    delete(api, api.create().snapshot())
    before = packs(daemon, api)
    assert before > needed

    def attempt():
        assert "nothing was removed" in daemon.cli("gc", status=1).stderr

    if broken == "tree":
        with altered(max(needed, key=os.path.getsize), b"cut"):
            attempt()
    elif broken == "record":
        change = "UPDATE snapshots SET envelope = ? WHERE id = ?"
        sql(daemon, change, "{}", kept["id"])
        attempt()
        sql(daemon, change, record_path(daemon, api, kept["id"]).read_text(), kept["id"])
    else:
        unreadable = record_path(daemon, api, kept["id"]).parent
        unreadable.chmod(0)
        attempt()
        unreadable.chmod(0o700)

    assert packs(daemon, api) == before
    collect(daemon)
    assert packs(daemon, api) == needed


def test_a_removed_image_goes_only_when_its_last_snapshot_does(daemon, api):
    daemon.import_busybox("passing")
    sandbox = api.create(image="passing")
    snapshot = sandbox.snapshot()
    image_dir = daemon.data_dir / "store" / "images" / snapshot["baseImage"]
    sandbox.delete()
    daemon.cli("image", "rm", "passing")

    assert collect(daemon)["imagesRemoved"] == 0
    api.restore(snapshot["id"]).delete()
    delete(api, snapshot)
    assert collect(daemon)["imagesRemoved"] == 1
    assert [path for path in image_dir.rglob("*") if path.is_file()] == []


@pytest.mark.one_runtime
def test_collection_also_runs_by_itself(new_daemon):
    daemon = new_daemon(local=True, flags=["--collect-every", "1s"])
    snapshot = daemon.api.create().snapshot()
    assert packs(daemon, daemon.api)
    delete(daemon.api, snapshot)
    wait_until(lambda: not packs(daemon, daemon.api), "the packs to be collected")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small filesystem needs root")
@pytest.mark.one_runtime
def test_a_full_store_fails_snapshots_cleanly_and_can_be_emptied(new_daemon, tmp_path):
    daemon = new_daemon(local=True, prefix=on_small_disk(tmp_path, "24m"),
                        flags=["--store", str(tmp_path)])
    api = daemon.api
    source = api.create()
    old_digest = write_noise(source, "old", 1)
    old = source.snapshot()
    bulky_source = api.create()
    write_noise(bulky_source, "bulk", 8)
    bulky = bulky_source.snapshot()
    sandbox = api.create()
    fill(Path(f"/proc/{daemon.pid}/root{tmp_path}"))
    new_digest = write_noise(sandbox, "new", 4)

    refused = api.request("POST", f"{sandbox.session_path}/snapshot")
    assert refused.code == "snapshot_failed" and "full" in refused.message
    assert digest(api.restore(old["id"], persistent=False), "old") == old_digest

    delete(api, bulky)
    assert collect(daemon)["freedBytes"] > 8 * MIB
    assert digest(api.restore(sandbox.snapshot()["id"], persistent=False), "new") == new_digest
    assert_clean(daemon)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small filesystem needs root")
def test_a_full_disk_that_also_holds_the_database_can_be_emptied():
    daemon = Daemon(available_runtimes()[0], local=True)
    disk = daemon.scratch / "disk"
    disk.mkdir()
    daemon.prefix = on_small_disk(disk, "64m")
    daemon.flags += ["--store", str(disk), "--database", str(disk / "records.db")]
    with daemon:
        sandbox = daemon.api.create()
        write_noise(sandbox, "bulk", 8)
        snapshot = sandbox.snapshot()
        fill(Path(f"/proc/{daemon.pid}/root{disk}"))

        for number in range(50):
            sandbox.update(tags={"written": str(number)})
        delete(daemon.api, snapshot)
        assert collect(daemon)["freedBytes"] > 8 * MIB
