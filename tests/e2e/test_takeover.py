"""Sandboxes go on without their daemon, and the next one takes them over."""

import contextlib
import hashlib
import os
import signal
import time

import pytest
from harness import Daemon, in_background, wait_until
from harness.commands import await_end, commands_of, kill, logs_of, send_input, text_of
from harness.drives import new_drive, read_file, writing
from harness.machines import Footprint, guest_process, is_running, status_of
from harness.memory import MIB
from harness.processes import descendants_of
from harness.storage import assert_clean, assert_nothing_is_kept, delete_everything, sql

pytestmark = pytest.mark.local_backends


@pytest.fixture(scope="module")
def pausable(runtime):
    with Daemon(runtime, local=True, pausable=True) as daemon:
        yield daemon


def crash(daemon):
    daemon.kill()
    daemon.start()


def disks_grow_past(daemon, size):
    """A guest's writes are all that can be seen of it without a daemon."""
    files = (daemon.data_dir / "disks").glob("*/*")
    return sum(path.stat().st_blocks * 512 for path in files) > size


@contextlib.contextmanager
def away_until_guest_writes(daemon, sandbox):
    """Commands that wait for the file `go` in the block are let go once the daemon is dead."""
    yield
    sandbox.start("sh", "-c", "sleep 1; touch go; sleep 1; "
                  "dd if=/dev/urandom of=sign bs=1M count=8 conv=fsync")
    daemon.kill()
    wait_until(lambda: disks_grow_past(daemon, 8 * MIB), "the guest to write by itself")
    daemon.start()


def after_go(script):
    return "sh", "-c", f"until [ -e go ]; do sleep .1; done; {script}"


def test_commands_keep_their_output_input_and_outcome(new_daemon):
    daemon = new_daemon(local=True)
    sandbox = daemon.api.create(env={"KEPT": "setting"})
    sandbox.update(env={"KEPT": "for the next session"})
    footprint = Footprint(daemon)
    with away_until_guest_writes(daemon, sandbox):
        ended = sandbox.start(*after_go("echo out; echo err >&2; exit 3"))
        talker = sandbox.start(*after_go("seq 300000"))
        reader = sandbox.start("cat", attachStdin=True)
        sleeper = sandbox.start("sleep", "600")
        send_input(sandbox, reader, b"before ").ok()

    assert sandbox.status() == "running"
    assert {ended["id"], talker["id"], reader["id"]} < commands_of(sandbox).keys()
    assert await_end(sandbox, ended)["exitCode"] == 3
    lines = logs_of(sandbox, ended)
    assert (text_of(lines), text_of(lines, "stderr")) == ("out\n", "err\n")
    assert text_of(logs_of(sandbox, talker)).split() == [str(n) for n in range(1, 300001)]
    send_input(sandbox, reader, b"before after", offset=0, close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == "before after"
    kill(sandbox, sleeper, 15)
    assert await_end(sandbox, sleeper)["exitCode"] == 143
    assert sandbox.sh("echo $KEPT") == "setting\n"

    sandbox.write("unsynced", "saved by the next daemon")
    daemon.stop()
    footprint.assert_gone()
    daemon.start()
    assert sandbox.resume().read("unsynced") == b"saved by the next daemon"
    assert_clean(daemon)


def test_bytes_in_flight_arrive_once_through_many_crashes(new_daemon):
    daemon = new_daemon(local=True)
    sandbox = daemon.api.create()
    data = os.urandom(3 * MIB).hex().encode()
    echo = sandbox.start("cat", attachStdin=True)
    piece = len(data) // 12
    for offset in range(0, len(data), piece):
        sending = in_background(send_input, sandbox, echo, data[offset:offset + piece],
                                offset=offset)
        time.sleep(offset / len(data) / 50)  # Each crash is to meet another moment.
        daemon.kill()
        sending.exception()
        daemon.start()
        written = min(send_input(sandbox, echo).ok().json()["bytesWritten"], offset + piece)
        for start in range(written, offset + piece, piece):
            send_input(sandbox, echo, data[start:offset + piece], offset=start).ok()
    send_input(sandbox, echo, close=True).ok()
    echoed = text_of(logs_of(sandbox, echo)).encode()
    assert hashlib.sha256(echoed).digest() == hashlib.sha256(data).digest()


@pytest.mark.one_runtime
@pytest.mark.parametrize("point", ["snapshot-before-cut", "snapshot-before-store",
                                   "snapshot-before-commit", "snapshot-before-settle"])
def test_a_crash_in_a_snapshot_leaves_the_guest_running_and_its_next_snapshot_whole(
        pausable, point):
    daemon, api = pausable, pausable.api
    drive = new_drive(api)
    sandbox = api.create(mounts=writing(drive))
    sandbox.sh("echo first > one; printf first > /data/file")
    with daemon.pause(point) as pause:
        in_background(sandbox.snapshot, keep_running=True)
        pause.wait()
        daemon.kill()
    daemon.start()

    sandbox.sh("echo second > two; printf second >> /data/file")
    assert api.restore(sandbox.snapshot()["id"]).sh("cat one two") == "first\nsecond\n"
    assert read_file(api, drive) == "firstsecond"
    assert_clean(daemon)
    delete_everything(api)
    api.delete(f"/v2/sandboxes/drives/{drive}")
    assert_nothing_is_kept(daemon, api)


def test_a_sessions_timeout_holds_while_no_daemon_is_there(new_daemon):
    daemon = new_daemon(local=True)
    daemon.api.create().delete()  # A VM's first boot would use up the timeout.
    sandbox = daemon.api.create(timeout=4000)
    sandbox.sh("echo fsynced | dd of=marker conv=fsync; sync .")
    guest = guest_process(daemon, sandbox)
    daemon.kill()

    wait_until(lambda: not is_running(guest), "the guest to be ended")

    assert time.time() * 1000 >= sandbox.session["startedAt"] + 4000
    daemon.start()
    wait_until(lambda: sandbox.status() == "stopped")
    assert sandbox.session["stopReason"] == "timeout"
    sandbox.update(timeout=600_000)
    assert sandbox.resume().read("marker") == b"fsynced\n"


@pytest.mark.one_runtime
def test_a_commands_timeout_holds_while_no_daemon_is_there(new_daemon):
    daemon = new_daemon(local=True)
    sandbox = daemon.api.create()
    limited = sandbox.start("sh", "-c", "echo $$ > pid; exec sleep 600", timeout=1000)
    sandbox.start("sh", "-c", "until [ -s pid ] && ! kill -0 $(cat pid); do sleep .1; done;"
                  " dd if=/dev/urandom of=sign bs=1M count=8 conv=fsync")
    daemon.kill()
    wait_until(lambda: disks_grow_past(daemon, 8 * MIB), "the guest to see the command end")
    daemon.start()
    assert await_end(sandbox, limited)["terminatedBy"] == "timeout"


@pytest.mark.runtime("container")
def test_quotas_hold_while_no_daemon_is_there(new_daemon):
    daemon = new_daemon(local=True, env={"FIRSTHAND_TEST_FULL_WAIT_MS": "0"})
    api = daemon.new_project(None, "--overlay", "48M", "--logs", "1M")
    sandbox = api.create(persistent=False)
    guest = guest_process(daemon, sandbox)
    with away_until_guest_writes(daemon, sandbox):
        flood = sandbox.start(*after_go("head -c 50000000 /dev/zero; echo ended > flooded"))
        sandbox.start(*after_go("sleep 1; [ -e flooded ] || echo held > verdict"))
    assert await_end(sandbox, flood)["outputTruncated"]
    assert sandbox.read("verdict") == b"held\n"
    assert api.get("/v1/project")["usage"]["logBytes"] < 1.5 * MIB

    sandbox.start("sh", "-c", "sleep 1; dd if=/dev/urandom of=noise bs=1M count=200 conv=fsync;"
                  " exec sleep 86")
    daemon.kill()
    wait_until(lambda: "sleep 86" in descendants_of(guest).values(), "the writer to give up")
    assert disks_grow_past(daemon, 24 * MIB) and not disks_grow_past(daemon, 64 * MIB)
    daemon.start()


def test_guests_are_halted_after_the_stated_time_and_leave_nothing(new_daemon):
    daemon = new_daemon(local=True, flags=["--unattended-for", "2s"])
    sandbox = daemon.api.create()
    sandbox.sh("echo fsynced | dd of=marker conv=fsync; sync .")
    guest, footprint = guest_process(daemon, sandbox), Footprint(daemon)
    killed_at = time.monotonic()
    daemon.kill()

    wait_until(lambda: not is_running(guest), "the guest to be ended")

    assert time.monotonic() - killed_at >= 2
    daemon.start()
    footprint.assert_gone()
    assert (sandbox.status(), sandbox.session["stopReason"]) == ("stopped", "error")
    assert sandbox.resume().read("marker") == b"fsynced\n"


@pytest.mark.runtime("container")
def test_only_what_both_the_rows_and_the_launcher_name_is_taken_over(new_daemon):
    daemon, neighbour = new_daemon(local=True), new_daemon(local=True)
    theirs = neighbour.api.create()
    both, no_row, no_machine = (daemon.api.create() for _ in range(3))
    unnamed = guest_process(daemon, no_row)
    supervisor = int(status_of(guest_process(daemon, no_machine))["PPid"][0])
    neighbour.kill()
    daemon.kill()
    sql(daemon, "UPDATE sessions SET status = 'stopping' WHERE id = ?", no_row.session_id)
    os.kill(supervisor, signal.SIGKILL)

    daemon.start()

    assert [box.status() for box in (both, no_row, no_machine)] == ["running", "stopped", "stopped"]
    assert not is_running(unnamed) and theirs.session_id not in daemon.log()
    assert both.sh("echo served") == "served\n"
    neighbour.start()
    assert theirs.sh("echo served") == "served\n"


@pytest.mark.runtime("vm")
def test_a_daemon_without_root_takes_over_and_pauses(new_daemon):
    daemon = new_daemon(local=True, as_user=True)
    sandbox = daemon.api.create()
    reader = sandbox.start("cat", attachStdin=True)
    crash(daemon)
    sandbox.pause()
    assert sandbox.resume().session["processesRestored"]
    footprint = Footprint(daemon)
    crash(daemon)
    send_input(sandbox, reader, b"still here", close=True).ok()
    assert text_of(logs_of(sandbox, reader)) == "still here"
    daemon.stop()
    footprint.assert_gone()


@pytest.mark.one_runtime
def test_a_sandbox_is_taken_over_only_once_it_is_ready(pausable):
    api = pausable.api
    ready = api.create(start="sleep 600", ready="true")
    in_background(api.create, name="unready", start="sleep 600", ready="false")
    wait_until(lambda: sql(pausable, "SELECT 1 FROM sessions WHERE sandbox_name = 'unready'"
                                     " AND status = 'running'"))
    crash(pausable)
    assert (ready.status(), api.sandbox("unready").status()) == ("running", "stopped")
    delete_everything(api)
