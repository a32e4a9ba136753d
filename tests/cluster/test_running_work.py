"""Takeovers and snapshots of processes, on PostgreSQL and S3."""

import shutil

import pytest

from harness import wait_until
from harness.commands import logs_of, send_input, text_of
from harness.guest_state import hold_in_memory, recall
from harness.machines import Footprint, guest_process, is_running, status_of
from harness.processes import descendants_of


def test_a_sandbox_that_was_paused_on_one_host_goes_on_on_another(cluster):
    first, second = cluster.add_host(runtime="vm"), cluster.add_host(runtime="vm")
    sandbox = first.api.create()
    held = hold_in_memory(sandbox)
    reader = sandbox.start("cat", attachStdin=True)
    earlier = sandbox.snapshot(keep_running=True, processes=True)
    sandbox.pause()
    first.api.delete(f"/v2/sandboxes/snapshots/{earlier['id']}")
    first.cli("node", "drain", "--wait")
    second.cli("gc")

    assert cluster.host_of(sandbox.resume()) is second
    second.kill()
    second.start()

    assert recall(sandbox) == held
    send_input(sandbox, reader, b"heard", close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == "heard"
    assert recall(sandbox.fork(processes=True)) == held
    second.cli("fsck")


@pytest.mark.parametrize("comes_in_time", [True, False])
def test_a_read_from_s3_waits_for_the_next_daemon(cluster, comes_in_time):
    host = cluster.add_host("--unattended-for", "1h" if comes_in_time else "4s")
    source = host.api.create()
    digest = source.sh("head -c 20000000 /dev/urandom | tee noise | md5sum")
    snapshot = source.snapshot()
    host.stop()
    shutil.rmtree(host.data_dir / "cache")
    sandbox = host.start().api.restore(snapshot["id"])
    guest, footprint = guest_process(host, sandbox), Footprint(host)
    reader = sandbox.start("sh", "-c", "sleep 1; md5sum < noise")
    host.kill()

    wait_until(lambda: any(status_of(pid)["State"][0] == "D" for pid in descendants_of(guest)
                           if is_running(pid)), "a read to wait")

    if comes_in_time:
        host.start()
        assert text_of(logs_of(sandbox, reader)) == digest
    else:
        footprint.assert_gone()


def test_a_lease_halts_guests_before_their_unattended_time_is_up(cluster):
    host = cluster.add_host("--lease", "4s", "--unattended-for", "1h")
    sandbox = host.api.create()
    sandbox.sh("echo fsynced | dd of=marker conv=fsync; sync .")
    guest = guest_process(host, sandbox)
    host.kill()
    wait_until(lambda: not is_running(guest), "the guest to be halted")
    host.start()
    assert sandbox.resume().read("marker") == b"fsynced\n"
