"""What a sandbox wrote is there after a snapshot, a restore, a fork or a resume."""

import contextlib
from pathlib import Path

from harness import ApiError, wait_until

AWKWARD_TREE = (Path(__file__).parent / "guest_scripts/awkward_tree.py").read_text()


def awkward_tree(sandbox, verb):
    result = sandbox.run("python3", "-S", "-c", AWKWARD_TREE, verb, sudo=True)
    assert result.exit_code == 0, result.stderr
    return result.stdout.splitlines()


def test_an_awkward_tree_survives_a_restore_a_fork_and_five_resumes(api, debian):
    source = api.create(image=debian)
    written = awkward_tree(source, "make")
    snapshot = source.snapshot(keep_running=True)
    for fact in ("'fifo', 'p", "'../nowhere'", "user.note", "'-rwsr-xr-x', 1234", "(1073741824, "):
        assert any(fact in line for line in written)

    restored = api.restore(snapshot["id"])
    assert awkward_tree(restored, "list") == written
    assert awkward_tree(source.fork(), "list") == written
    for _ in range(5):
        restored.stop()
        restored.resume()
    assert awkward_tree(restored, "list") == written


def test_data_that_was_never_synced_is_in_the_snapshot(api, sandbox):
    digest = sandbox.sh("head -c 8388608 /dev/urandom | tee /tmp/data | md5sum")
    snapshot = sandbox.snapshot()
    assert snapshot["sizeBytes"] >= 8 << 20
    assert api.restore(snapshot["id"]).sh("md5sum </tmp/data") == digest


def append_then_time_out(sandbox, line):
    """The session has to be short, so on a busy machine this takes more than one try."""
    for timeout in (1500, 4000, 15000, 60000):
        sandbox.update(timeout=timeout)
        with contextlib.suppress(ApiError, AssertionError):
            sandbox.resume().sh(f"grep -qx {line} log || echo {line} >>log")
            break
        sandbox.stop()
    wait_until(lambda: sandbox.status() == "stopped")
    assert sandbox.session["stopReason"] == "timeout"
    sandbox.update(timeout=600_000)


def test_a_timeout_keeps_the_same_files_as_a_stop(sandbox):
    for cycle in range(1, 6):
        if cycle in (2, 4):
            append_then_time_out(sandbox, cycle)
        else:
            sandbox.resume().sh(f"echo {cycle} >>log")
            assert sandbox.stop()["session"]["stopReason"] == "requested"
    assert sandbox.resume().read("log") == b"1\n2\n3\n4\n5\n"


def test_a_live_snapshot_leaves_processes_running_and_later_writes_out(api, sandbox):
    sleeper = sandbox.start("sleep", "600")
    sandbox.write("file", "before")
    snapshot = sandbox.snapshot(keep_running=True)
    sandbox.write("file", "after")

    assert api.get(f"{sandbox.session_path}/cmd/{sleeper['id']}")["command"]["exitCode"] is None
    assert api.restore(snapshot["id"]).read("file") == b"before"
    assert sandbox.read("file") == b"after"


def test_a_fork_takes_the_last_snapshot_and_a_live_fork_the_present(sandbox):
    sandbox.write("file", "snapshotted")
    snapshot = sandbox.snapshot(keep_running=True)
    sandbox.write("file", "live")
    plain, live = sandbox.fork(), sandbox.fork(live=True)
    assert plain.session["sourceSnapshotId"] == snapshot["id"]
    assert (plain.read("file"), live.read("file")) == (b"snapshotted", b"live")

    live.write("file", "changed in the fork")
    assert sandbox.read("file") == b"live"


def test_a_snapshot_outlives_its_parent(api, sandbox):
    digest = sandbox.sh("head -c 4194304 /dev/urandom | tee data | md5sum")
    parent = sandbox.snapshot(keep_running=True)
    sandbox.write("edit", "small")
    child = sandbox.snapshot()
    assert child["parentId"] == parent["id"]

    api.delete(f"/v2/sandboxes/snapshots/{parent['id']}")
    assert api.snapshot(child["id"])["sizeBytes"] == child["sizeBytes"] >= 4 << 20
    assert sandbox.resume().sh("md5sum <data") == digest
