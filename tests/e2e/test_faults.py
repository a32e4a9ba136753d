"""When the host's own writes go wrong, a snapshot is whole or absent. `make soak` tries more."""

import os
import re
import subprocess

import pytest
from harness import available_runtimes, in_background
from harness.fault_sweep import Sweep
from harness.faults import Call, Fault
from harness.storage import delete_everything, packs


@pytest.fixture(scope="module")
def sweep():
    with Sweep(available_runtimes()[0]) as started:
        yield started


@pytest.mark.parametrize("operation", ["live_snapshot", "collection"])
@pytest.mark.parametrize("fault", [Fault.FAIL_ONCE, Fault.DIE], ids=lambda fault: fault.name)
@pytest.mark.local_backends
def test_a_fault_in_any_sync_loses_nothing(sweep, operation, fault):
    sweep.run(getattr(sweep, operation), fault, Call.SYNC)


@pytest.mark.local_backends
def test_a_write_lost_in_the_flush_is_not_acknowledged(sweep):
    sweep.outcomes.clear()
    sweep.run(sweep.live_snapshot, Fault.FAIL_ONCE, Call.WRITE, step=1_000_000)
    assert sweep.outcomes == {"failed": 1}


@pytest.mark.local_backends
def test_a_disk_that_fills_during_a_stop_loses_nothing(sweep):
    sweep.run(sweep.stopping_snapshot, Fault.FULL_FROM_NOW, Call.ANY, step=19)


@pytest.mark.parametrize("operation", ["stopping_snapshot", "collection"])
@pytest.mark.local_backends
def test_short_and_interrupted_writes_store_exact_bytes(sweep, operation):
    sweep.run(getattr(sweep, operation), Fault.STUTTER, Call.WRITE, step=1_000_000)


@pytest.mark.local_backends
def test_a_failed_sync_in_the_store_or_the_database_fails_the_snapshot(sweep):
    sandbox = sweep.api.create()
    sandbox.snapshot(keep_running=True)
    outcomes = []
    for number in range(1, 6):
        sandbox.sh(f"echo {number} > file; sync")
        sweep.api.get("/v1/activity")  # or the log's own commit could meet the fault
        with sweep.daemon.pause("snapshot-before-store") as pause:
            taking = in_background(sweep.api.request, "POST", f"{sandbox.session_path}/snapshot",
                                   {"keepRunning": True})
            pause.wait()
            with sweep.faults.at(number, Fault.FAIL_ONCE, Call.SYNC):
                pause.release()
                outcomes.append(taking.result().code)
    # The pack and its directory, the record and its directory, and the row.
    assert outcomes == ["snapshot_failed"] * 5
    delete_everything(sweep.api)


def traced(pids, path, action):
    """The syncs, renames and sends of those processes during `action`, by when they began."""
    tracer = subprocess.Popen(
        ["strace", "-f", "-y", "-s", "64", "-o", path, *(f"-p{pid}" for pid in pids),
         "-e", "trace=fsync,fdatasync,renameat,renameat2,sendto,sendmsg,writev"],
        stderr=subprocess.PIPE, text=True)
    try:
        waiting = set(pids)
        while waiting:
            line = tracer.stderr.readline()
            assert "attached" in line, line
            waiting.discard(int(re.search(r"Process (\d+)", line)[1]))
        action()
    finally:
        tracer.terminate()
        tracer.communicate()
    return path.read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="the daemon lets only root trace it")
@pytest.mark.one_runtime
@pytest.mark.local_backends
def test_packs_then_the_record_then_the_row_are_synced_before_the_reply(new_daemon, tmp_path):
    daemon = new_daemon(local=True)
    sandbox = daemon.api.create()
    sandbox.write("file", os.urandom(100_000))
    servers = [pid for pid, line in daemon.descendants().items() if "firsthand-disk" in line]

    trace = traced([daemon.pid, *servers], tmp_path / "trace",
                   lambda: sandbox.snapshot(keep_running=True))

    (pack,) = packs(daemon, daemon.api)
    (snapshot,) = daemon.api.snapshots()
    steps = [
        r"fsync\(\d+<\S*/packs/\.draft", rf"renameat2?\(.*\"{pack.name}\"",
        r"fsync\(\d+<\S*/packs>",
        r"fsync\(\d+<\S*/snapshots/\.draft", rf"renameat2?\(.*\"{snapshot['id']}\"",
        r"fsync\(\d+<\S*/snapshots>", r"f(data)?sync\(\d+<\S*/records\.db-wal>", r"HTTP/1\.1 200",
    ]
    rest = trace
    for step in steps:
        found = re.search(step, rest)
        assert found, f"{step} is missing or out of order in:\n{trace}"
        rest = rest[found.end():]


@pytest.mark.runtime("vm")
@pytest.mark.local_backends
def test_a_pause_that_cannot_put_a_pack_or_its_record_in_place_loses_nothing(runtime):
    with Sweep(runtime) as sweep:
        assert sweep.run(sweep.pause, Fault.FAIL_ONCE, Call.RENAME) >= 3
