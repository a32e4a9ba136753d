"""What a guest has fsynced survives the death of any of Firsthand's processes."""

import contextlib
import os
import signal
from collections import Counter

import pytest
from harness import NO_TAKEOVER, in_background, wait_until
from harness.machines import Footprint
from harness.processes import kill_family, signal_all
from harness.storage import (
    assert_clean, assert_nothing_is_kept, delete_everything, project_dir,
)


def write_durably(sandbox, text):
    sandbox.sh(f"echo {text} | dd of=marker conv=fsync 2>/dev/null; sync .")


def kill(pids):
    signal_all(pids, signal.SIGKILL)


def named(daemon, part):
    return [pid for pid, words in daemon.descendants().items() if part in words.split()[0]]


def kill_everything(daemon):
    kill_family(daemon.pid)
    daemon.kill()


@pytest.mark.parametrize("victims", ["daemon", "everything"])
def test_a_restart_recovers_persistent_sandboxes_and_clears_the_rest(new_daemon, victims):
    daemon = new_daemon(flags=NO_TAKEOVER)
    api = daemon.api
    kept, passing = api.create(), api.create(persistent=False)
    kept.write("older", "in a snapshot")
    acknowledged = kept.snapshot(keep_running=True)
    write_durably(kept, "fsynced")
    write_durably(passing, "not kept")
    footprint = Footprint(daemon)

    kill_everything(daemon) if victims == "everything" else daemon.kill()
    daemon.start()

    assert (kept.status(), passing.status()) == ("stopped", "stopped")
    assert kept.session["stopReason"] == "error"
    assert api.snapshot(kept.record["currentSnapshotId"])["parentId"] == acknowledged["id"]
    assert "currentSnapshotId" not in passing.record
    assert os.listdir(daemon.data_dir / "disks") == []
    assert kept.resume().sh("cat older marker") == "in a snapshotfsynced\n"
    assert_clean(daemon)
    daemon.stop()
    footprint.assert_gone()


def test_a_sandbox_whose_disk_server_dies_is_stopped_with_its_work(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    write_durably(sandbox, "fsynced")
    servers = named(daemon, "firsthand-disk")
    bystander = daemon.api.create()

    kill(servers)

    wait_until(lambda: "currentSnapshotId" in sandbox.refresh().record, "the recovery")
    assert sandbox.resume().sh("cat marker") == "fsynced\n"
    assert bystander.sh("echo served") == "served\n"


@pytest.mark.one_runtime
def test_the_daemon_saves_what_it_can_and_exits_when_its_launcher_dies(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    write_durably(sandbox, "fsynced")

    kill(named(daemon, "firsthand-launcher"))

    assert daemon.process.wait(120) == 1
    daemon.kill()
    assert "the launcher has died" in daemon.log()
    daemon.start()
    assert sandbox.resume().sh("cat marker") == "fsynced\n"


@pytest.mark.runtime("container")
def test_a_filesystem_left_frozen_is_thawed_and_released(new_daemon):
    daemon = new_daemon(pausable=True)
    sandbox = daemon.api.create()
    write_durably(sandbox, "fsynced")
    sandbox.start("sh", "-c", "while :; do echo busy > other; done")
    footprint = Footprint(daemon)
    with daemon.pause("snapshot-before-cut") as pause:
        in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        kill_everything(daemon)

    daemon.start()

    assert sandbox.resume().sh("cat marker") == "fsynced\n"
    daemon.stop()
    footprint.assert_gone()


@pytest.mark.one_runtime
@pytest.mark.parametrize("point", ["snapshot-before-store", "snapshot-before-commit"])
def test_a_crash_in_the_middle_of_a_snapshot_loses_nothing(new_daemon, point):
    daemon = new_daemon(flags=NO_TAKEOVER, pausable=True)
    sandbox = daemon.api.create(persistent=False)
    sandbox.write("unsynced", "written just before")
    with daemon.pause(point) as pause:
        in_background(sandbox.snapshot)
        pause.wait()
        daemon.kill()

    daemon.start()

    assert sandbox.resume().read("unsynced") == b"written just before"
    assert len(daemon.api.snapshots()) == 1
    assert_clean(daemon)
    delete_everything(daemon.api)
    assert_nothing_is_kept(daemon, daemon.api)


def test_sigterm_snapshots_even_what_was_not_synced(new_daemon):
    daemon = new_daemon()
    sandbox = daemon.api.create()
    sandbox.write("unsynced", "still in the page cache")
    footprint = Footprint(daemon)

    daemon.stop()

    footprint.assert_gone()
    daemon.start()
    assert sandbox.refresh().session["stopReason"] == "shutdown"
    assert sandbox.resume().read("unsynced") == b"still in the page cache"


@contextlib.contextmanager
def records_unwritable(daemon, api):
    """The last store write of a snapshot is its record."""
    records = project_dir(daemon, api) / "snapshots"
    records.chmod(0o500)
    try:
        yield
    finally:
        records.chmod(0o700)


@pytest.mark.one_runtime
@pytest.mark.parametrize("then", ["retry", "resume", "restart"])
@pytest.mark.local_backends
def test_a_failed_snapshot_keeps_the_disk(new_daemon, then):
    daemon = new_daemon(local=True)
    api = daemon.api
    sandbox = api.create()
    earlier = sandbox.snapshot(keep_running=True)
    sandbox.write("work", "in no snapshot yet")

    with records_unwritable(daemon, api):
        failure = api.request("POST", f"{sandbox.session_path}/snapshot")
        assert (failure.status, failure.code) == (503, "snapshot_failed")
        assert [snapshot["status"] for snapshot in api.snapshots()] == ["failed", "created"]
        assert sandbox.refresh().record["currentSnapshotId"] == earlier["id"]
        if then == "resume":
            assert sandbox.resume().read("work") == b"in no snapshot yet"

    if then == "restart":
        daemon.restart()
    else:
        sandbox.snapshot()
    restored = api.restore(sandbox.refresh().record["currentSnapshotId"])
    assert restored.read("work") == b"in no snapshot yet"
    assert_clean(daemon)


@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_a_call_that_fails_to_save_an_unsaved_disk_is_in_the_activity_log(new_daemon):
    daemon = new_daemon(local=True)
    api = daemon.api
    sandbox = api.create()
    earlier = sandbox.snapshot(keep_running=True)
    stop, snapshot = f"{sandbox.session_path}/stop", f"{sandbox.session_path}/snapshot"
    with records_unwritable(daemon, api):
        for path in stop, stop, snapshot, f"{sandbox.path}/fork":
            assert api.request("POST", path, {}).code == "snapshot_failed"
        # A resume saves the disk first only if it is to start from another snapshot.
        api.request("PATCH", sandbox.path, {"currentSnapshotId": earlier["id"]}).ok()
        assert api.request("GET", f"{sandbox.path}?resume=true").code == "snapshot_failed"
    entries = api.all_pages("/v1/activity", "activity")
    done = Counter(entry["action"] for entry in entries for _ in range(entry["times"]))
    assert (done["session.stop"], done["snapshot.create"], done["sandbox.fork"]) == (2, 2, 1)
    assert done["sandbox.resume"] == 1


@pytest.mark.one_runtime
def test_checkpoints_cover_persistent_sandboxes_without_stopping_them(new_daemon):
    daemon = new_daemon(flags=["--checkpoint-every", "1s"])
    api = daemon.api
    passing, sandbox = api.create(persistent=False), api.create()
    session = sandbox.session_id
    sandbox.write("work", "checkpointed")
    # The next one to end may have begun before the write; the one after it cannot have.
    seen = len(api.snapshots())
    wait_until(lambda: len(api.snapshots()) >= seen + 2, "two checkpoints")

    checkpoint = api.snapshot(sandbox.refresh().record["currentSnapshotId"])

    assert checkpoint["creationMethod"] == "checkpoint"
    assert (sandbox.session_id, sandbox.record["status"]) == (session, "running")
    assert api.restore(checkpoint["id"], persistent=False).read("work") == b"checkpointed"
    assert api.snapshots(name=passing.name) == []
