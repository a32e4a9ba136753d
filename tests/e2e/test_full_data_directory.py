"""A full data directory delays the guests' writes, and stops a sandbox only if it lasts."""

import contextlib
import os
from pathlib import Path

import pytest
from harness import Daemon, available_runtimes, in_background, wait_until
from harness.storage import fill

pytestmark = [
    pytest.mark.local_backends,
    pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small filesystem needs root"),
]


# In a mount namespace of the daemon's own, these folders share one small filesystem.
SHARE_A_SMALL_DISK = """
mount -t tmpfs -o size=96m tmpfs "$0/small"
for name in disks claims unfinished; do
    cp -a "$0/data/$name" "$0/small"
    mount --bind "$0/small/$name" "$0/data/$name"
done
exec "$@"
"""


@contextlib.contextmanager
def small_host(**options):
    """Yields a daemon, and its small filesystem as we can reach it."""
    with Daemon(available_runtimes()[0], local=True, **options) as daemon:
        daemon.stop()
        (daemon.scratch / "small").mkdir()
        daemon.prefix = ["unshare", "--mount", "sh", "-ec", SHARE_A_SMALL_DISK, str(daemon.scratch)]
        daemon.start()
        yield daemon, Path(f"/proc/{daemon.pid}/root{daemon.scratch}/small")


def test_writes_wait_for_room_and_a_delete_makes_some():
    with small_host() as (daemon, disk):
        writer, flusher, bulky = (daemon.api.create(persistent=False) for _ in range(3))
        bulky.sh("head -c 8000000 /dev/urandom > bulk; sync bulk")
        flusher.sh("echo doomed > doomed; sync")  # or `rm` could wait for an earlier commit
        filler = fill(disk)

        writing = in_background(writer.sh, "head -c 2000000 /dev/urandom > file; sync file")
        wait_until(lambda: "No space left" in daemon.log(), "a write to meet the full disk")
        ready = daemon.anonymous.request("GET", "/ready")
        assert ready.status == 503 and "disk space" in ready.message
        flusher.sh("rm doomed")
        assert not writing.done()

        bulky.delete()
        writing.result()

        filler.unlink()
        assert daemon.anonymous.request("GET", "/ready").status == 200
        assert writer.snapshot()["consistency"] == ("crash" if daemon.runtime == "vm" else "frozen")


def test_a_sandbox_stops_with_an_error_if_no_room_comes_and_keeps_what_it_had_synced():
    with small_host(env={"FIRSTHAND_TEST_FULL_WAIT_MS": "300"}) as (daemon, disk):
        sandbox = daemon.api.create()
        sandbox.sh("echo kept > earlier; sync")
        filler = fill(disk)

        sandbox.start("sh", "-c", "head -c 2000000 /dev/urandom > file; sync file")

        wait_until(lambda: sandbox.status() == "stopped")
        assert sandbox.session["stopReason"] == "error"
        assert "the data directory has been full" in daemon.log()
        filler.unlink()
        assert sandbox.resume().sh("cat earlier; echo more > later; sync later") == "kept\n"
