"""Calls that meet in the middle of one another, forced by holding the daemon at a pause point."""

import concurrent.futures

import pytest

from harness import Daemon, in_background, wait_until


@pytest.fixture(scope="module")
def host(runtime):
    with Daemon(runtime, pausable=True) as daemon:
        yield daemon


def disk_servers(host):
    return [words for words in host.descendants().values() if "firsthand-disk" in words]


def overlap(*calls):
    """Gives calls the time to reach the daemon. They may wait there, or be answered at once."""
    concurrent.futures.wait(calls, timeout=0.3)


def test_a_delete_during_a_resume_leaves_nothing(host):
    api = host.api
    sandbox = api.create()
    sandbox.stop()
    with host.pause("resume-before-commit") as pause:
        resume = in_background(api.request, "GET", sandbox.path, query={"resume": True})
        pause.wait()
        assert disk_servers(host)
        delete = in_background(sandbox.delete)
        overlap(delete)
    delete.result()

    assert api.request("GET", sandbox.path).status == 404
    assert resume.result().status in (200, 404)
    assert api.request("GET", sandbox.path).status == 404
    assert not [s for s in api.sessions() if s["status"] in ("pending", "running")]
    wait_until(lambda: not disk_servers(host), "the disk server to end")
    wait_until(lambda: not any((host.data_dir / "disks").iterdir()), "the overlay to go")


@pytest.mark.parametrize("point", ["snapshot-before-store", "snapshot-before-commit"])
def test_calls_during_a_snapshot_wait_or_are_told_to(host, point):
    api = host.api
    sandbox = api.create()
    sandbox.write("file", "whole")
    with host.pause(point) as pause:
        first = in_background(sandbox.snapshot)
        pause.wait()
        assert api.snapshots(name=sandbox.name) == []
        command, stop, second = (
            in_background(api.request, "POST", f"{sandbox.session_path}/{verb}", body)
            for verb, body in (("cmd", {"command": "true"}), ("stop", {}), ("snapshot", {}))
        )
        overlap(command, stop, second)

    busy, too_late = (422, "sandbox_snapshotting"), (410, "sandbox_stopped")
    for call in (command, second):
        assert (call.result().status, call.result().code) in (busy, too_late)
    assert (stop.result().status, stop.result().code) in (busy, (200, ""))
    assert [first.result()] == api.snapshots(name=sandbox.name)
    assert sandbox.status() == "stopped"
    assert sandbox.resume().read("file") == b"whole"
    sandbox.delete()


@pytest.mark.one_runtime
def test_a_resume_during_a_stop_waits_for_its_snapshot(host):
    sandbox = host.api.create()
    sandbox.write("file", "latest")
    with host.pause("snapshot-before-commit") as pause:
        stop = in_background(host.api.post, f"{sandbox.session_path}/stop")
        pause.wait()
        resume = in_background(sandbox.resume)
        overlap(resume)
        assert not resume.done()
    assert resume.result().session["sourceSnapshotId"] == stop.result()["snapshot"]["id"]
    assert sandbox.read("file") == b"latest"
    sandbox.delete()


@pytest.mark.one_runtime
def test_a_sandbox_works_on_while_its_live_snapshot_is_stored(host):
    sandbox = host.api.create()
    sandbox.write("file", "before")
    with host.pause("snapshot-before-store") as pause:
        snapshot = in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        sandbox.sh("printf during >file; sync")
    restored = host.api.restore(snapshot.result()["id"])
    assert (restored.read("file"), sandbox.read("file")) == (b"before", b"during")
    restored.delete()
    sandbox.delete()
