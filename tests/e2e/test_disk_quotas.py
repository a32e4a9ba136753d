"""Every byte that a project's disks put on the host counts against a quota."""

import contextlib

import pytest
from harness import Daemon, available_runtimes, in_background, wait_until
from harness.storage import assert_clean, project_dir, stored_bytes

pytestmark = pytest.mark.local_backends

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon():
    with Daemon(available_runtimes()[0], local=True, pausable=True) as started:
        yield started


@pytest.fixture
def limited(daemon):
    """Makes a project with the given quotas."""
    with contextlib.ExitStack() as stack:
        def make(*flags):
            api = daemon.new_project(None, *flags)
            stack.callback(daemon.operator.delete, f"/operator/projects/{api.project_id}")
            return api

        yield make


def usage(api):
    return api.get("/v1/project")["usage"]


def bytes_under(directory):
    total = 0
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512 if path.is_file() else 0
    return total


def write_noise(sandbox, mebibytes):
    return sandbox.run("dd", "if=/dev/urandom", "of=noise", "bs=1M", f"count={mebibytes}",
                       "conv=fsync").exit_code


def test_blocks_stored_ahead_count_and_go_with_their_sandbox(daemon, limited):
    api = limited("--stored", "16M")
    sandbox = api.create()
    assert write_noise(sandbox, 24) == 0

    wait_until(lambda: usage(api)["storedBytes"] == stored_bytes(daemon, api) > 0)
    assert bytes_under(project_dir(daemon, api)) < 5 * MIB

    sandbox.delete()
    assert bytes_under(project_dir(daemon, api)) == usage(api)["storedBytes"] == 0


def test_a_snapshot_is_not_charged_for_a_file_that_was_deleted_before_it(daemon, limited):
    api = limited("--stored", "16M")
    sandbox = api.create()
    assert write_noise(sandbox, 24) == 0
    wait_until(lambda: usage(api)["storedBytes"] > 3 * MIB, "blocks to be stored ahead")
    sandbox.sh("rm noise; echo kept > small")

    sandbox.snapshot(keep_running=True)
    snapshot = sandbox.snapshot()

    assert usage(api)["storedBytes"] == stored_bytes(daemon, api) < MIB
    assert api.restore(snapshot["id"]).read("small") == b"kept\n"
    assert_clean(daemon)


def test_a_snapshot_that_does_not_fit_is_refused_and_leaves_nothing_in_the_store(daemon, limited):
    api = limited("--stored", "4M")
    sandbox = api.create(persistent=False)
    assert write_noise(sandbox, 40) == 0

    refused = api.request("POST", f"{sandbox.session_path}/snapshot", {"keepRunning": True})

    assert (refused.status, refused.code) == (429, "quota_exceeded")
    assert "`storedBytes`" in refused.message and "more than is left" in refused.message
    assert bytes_under(project_dir(daemon, api)) == 0
    sandbox.sh("truncate -s 1M noise")
    digest = sandbox.sh("sha256sum noise")
    assert api.restore(sandbox.snapshot()["id"]).sh("sha256sum noise") == digest


def test_the_commit_checks_the_stored_quota_again(daemon, limited):
    api = limited()
    sandbox = api.create(persistent=False)
    assert write_noise(sandbox, 2) == 0
    with daemon.pause("snapshot-before-commit") as pause:
        taking = in_background(api.request, "POST", f"{sandbox.session_path}/snapshot",
                               {"keepRunning": True})
        pause.wait()
        daemon.cli("project", "set", api.project_name, "--stored", "1M")

    assert taking.result().code == "quota_exceeded"
    assert bytes_under(project_dir(daemon, api)) == 0


def test_sandboxes_share_the_overlay_quota_even_while_a_snapshot_holds_one(daemon, limited):
    api = limited("--overlay", "24M")
    held, *others = [api.create(persistent=False) for _ in range(3)]
    held.start("sh", "-c", "until [ -e /dev/shm/go ]; do usleep 10000; done;"
                           " dd if=/dev/urandom of=noise bs=1M count=20 conv=fsync")
    with daemon.pause("snapshot-before-store") as pause:
        taking = in_background(held.snapshot, keep_running=True)
        pause.wait()
        held.sh("touch /dev/shm/go")
        writers = [in_background(write_noise, sandbox, 20) for sandbox in others]
        assert any([writer.result() for writer in writers])
        assert bytes_under(daemon.data_dir / "disks") < 30 * MIB
    taking.result()


def test_writes_past_the_overlay_quota_are_not_reported_as_the_hosts_fault(daemon, limited):
    api = limited("--overlay", "4M")
    log_start = daemon.log_path.stat().st_size
    sandbox = api.create()
    assert write_noise(sandbox, 8) != 0

    warning = api.request("POST", f"{sandbox.session_path}/stop")

    assert (warning.status, warning.code) == (429, "snapshot_failed")
    assert "`overlayBytes`" in warning.message
    assert "level=error" not in daemon.log(since=log_start)
    metrics = daemon.operator.request("GET", "/metrics").ok().body.decode()
    assert "\nfirsthand_snapshot_failures_total 0\n" in metrics
    sandbox.resume().sh("rm -f noise")
