"""The daemon ends a disk server that hangs or ignores its budget. Each test waits out a limit."""

import os
import time

from harness import Daemon, available_runtimes, in_background, wait_until
from harness.faults import Call, Fault, Faults

MIB = 1 << 20


def faulty_daemon(env=None):
    daemon = Daemon(available_runtimes()[0], local=True, pausable=True, env=env)
    return daemon, Faults(daemon)


def test_a_delete_answers_while_the_disk_server_hangs_in_a_write():
    daemon, faults = faulty_daemon()
    with daemon:
        sandbox = daemon.api.create()
        with faults.at(1, Fault.HANG, Call.WRITE):
            sandbox.start("sh", "-c", "echo text > file; sync file")
            wait_until(lambda: faults.fired)
            in_background(sandbox.delete).result(60)
            assert faults.victim not in daemon.descendants()


def test_a_store_that_stalls_for_a_while_still_succeeds():
    daemon, faults = faulty_daemon()
    with daemon:
        sandbox = daemon.api.create()
        with daemon.pause("snapshot-before-store") as pause:
            taking = in_background(sandbox.snapshot)
            pause.wait()
            with faults.at(1, Fault.HANG, Call.RENAME):
                pause.release()
                wait_until(lambda: faults.fired)
                time.sleep(6)  # past the limits for a stopped server and an abandoned one
        assert taking.result()["status"] == "created"


def test_a_store_that_never_ends_fails_its_snapshot_and_loses_nothing():
    daemon, faults = faulty_daemon({"FIRSTHAND_TEST_DISK_TIMEOUT_MS": "5000"})
    with daemon:
        sandbox = daemon.api.create()
        sandbox.sh("echo kept > file; sync")
        with daemon.pause("snapshot-before-store") as pause:
            taking = in_background(daemon.api.request, "POST", f"{sandbox.session_path}/snapshot")
            pause.wait()
            with faults.at(1, Fault.HANG, Call.RENAME):
                pause.release()
                assert taking.result(60).code == "snapshot_failed"

        assert "did not answer in time" in daemon.log()
        assert not list((daemon.data_dir / "store").rglob(".draft*"))
        assert sandbox.resume().read("file") == b"kept\n"


def test_overlays_count_while_pending_and_a_server_that_grows_past_the_quota_is_killed():
    with Daemon(available_runtimes()[0], local=True, pausable=True) as daemon:
        api = daemon.new_project(None, "--overlay", "8M")
        sandbox = api.create()
        sandbox.stop()
        with daemon.pause("resume-before-commit") as pause:
            resuming = in_background(sandbox.resume)
            pause.wait()
            # The test writes where a server that ignored its budget would.
            (folder,) = (daemon.data_dir / "disks").iterdir()
            (folder / "excess").write_bytes(os.urandom(4 * MIB))
            wait_until(lambda: api.get("/v1/project")["usage"]["overlayBytes"] >= 4 * MIB)
        resuming.result()

        with (folder / "excess").open("ab") as excess:
            for _ in range(30):
                if sandbox.status() == "running":
                    excess.write(os.urandom(8 * MIB))
                    time.sleep(1)

        assert sandbox.status() != "running"
        assert "went on writing past its project's overlay quota" in daemon.log()
