"""Eight clients and a collector work while Firsthand's processes are killed at random."""

import contextlib
import http.client
import os
import random
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import in_background, wait_until
from harness.machines import LEASES, Footprint, read_if_there
from harness.modelled_client import ModelledClient
from harness.processes import children_named, kill_family, signal_all
from harness.storage import assert_clean, assert_nothing_is_kept, delete_everything

CLIENTS, PROJECTS = 8, 3
VICTIMS = {"the daemon": 6, "everything": 3, "the launcher": 1, "a disk server": 5, "any other": 5}


def started_at(pid):
    """Tells a process from a later one with its number. None once it has exited."""
    fields = (read_if_there(Path(f"/proc/{pid}/stat")) or b") Z").rpartition(b")")[2].split()
    return None if fields[0] == b"Z" else fields[19]


class Traces:
    """Everything that the daemon was seen to hold, over all its lives."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.processes, self.loops = {}, {}

    def note(self):
        footprint = Footprint(self.daemon)
        self.owner = footprint.owner
        self.loops |= footprint.loops
        self.processes |= {(pid, start): line for pid, line in footprint.processes.items()
                           if (start := started_at(pid))}

    def left(self):
        cgroups = (os.path.join(parent, name) for parent, names, _ in os.walk("/sys/fs/cgroup")
                   for name in names if name.startswith(f"firsthand-{self.owner}-"))
        return [
            *(line for (pid, start), line in self.processes.items() if started_at(pid) == start),
            *(path for path, seen in self.loops.items() if read_if_there(path) == seen),
            *(path for path in LEASES.glob("*")
              if self.owner.encode() + b"\0" in (read_if_there(path) or b"")),
            *(line for line in Path("/proc/mounts").read_text().splitlines()
              if str(self.daemon.data_dir) in line),
            *cgroups,
        ]


def candidates(daemon, victim):
    everyone = sorted(daemon.descendants())
    launchers = children_named(daemon.pid, "firsthand-launcher")
    if victim == "any other":
        return [pid for pid in everyone if pid not in launchers]
    return launchers if victim == "the launcher" else children_named(daemon.pid, "firsthand-disk")


def kill(daemon, victim, chance):
    """Returns whether there was such a process, once the daemon is serving again."""
    if victim == "everything":
        kill_family(daemon.pid)
    elif victim != "the daemon":
        pids = candidates(daemon, victim)
        if not pids:
            return False
        signal_all([chance.choice(pids)], signal.SIGKILL)
        if victim != "the launcher":
            return True
        assert daemon.process.wait(120) == 1
    daemon.kill()
    daemon.start()
    return True


def keep_collecting(daemon, done):
    totals = Counter()
    while not done.wait(0.5):
        with contextlib.suppress(OSError, http.client.HTTPException):
            reply = daemon.operator.request("POST", "/operator/gc")
            if "the daemon is stopping" not in reply.message:
                result = reply.ok().json()
                totals.update(runs=1, removed=result["packsRemoved"],
                              rewritten=result["packsRewritten"])
    return totals


@pytest.mark.one_runtime
def test_crashes_lose_no_promise_and_leak_nothing(new_daemon, size, seed, figure):
    daemon = new_daemon(local=True)
    projects = [daemon.new_project() for _ in range(PROJECTS)]
    clients = [ModelledClient(projects[n % PROJECTS], f"client{n}", seed) for n in range(CLIENTS)]
    chance, done, kills, traces = random.Random(seed), threading.Event(), Counter(), Traces(daemon)
    workers = [in_background(client.work, done) for client in clients]
    workers.append(in_background(keep_collecting, daemon, done))

    def steps_taken():
        for worker in workers:
            if worker.done():
                worker.result()
        return sum(client.steps for client in clients)

    try:
        while kills.total() < size(200, 16):
            # Paced by the work and not by the clock, so that a slow machine tests as much.
            goal = steps_taken() + chance.randint(CLIENTS // 2, 3 * CLIENTS)
            wait_until(lambda: steps_taken() >= goal, "the clients to get on")
            traces.note()
            time.sleep(chance.uniform(0, 0.05))
            (victim,) = chance.choices(list(VICTIMS), list(VICTIMS.values()))
            kills[victim] += kill(daemon, victim, chance)
    finally:
        done.set()
    *_, collections = [worker.result() for worker in workers]

    assert_clean(daemon)
    for check in [in_background(client.check_the_rest) for client in clients]:
        check.result()
    counts = sum((client.counts for client in clients), Counter())
    figure(f"kills: {dict(kills)}")
    figure(f"clients: {dict(counts)}")
    figure(f"collections, and their packs: {dict(collections)}")
    assert counts["snapshots checked"] == counts["snapshots acknowledged"] > 0
    assert collections["removed"] > 0

    for api in projects:
        delete_everything(api)
    for api in projects:
        assert_nothing_is_kept(daemon, api)
    assert [*daemon.data_dir.glob("disks/*"), *daemon.data_dir.glob("unfinished/*")] == []
    traces.note()
    daemon.stop()
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not traces.left(), timeout=30)
    assert traces.left() == []
    figure(f"seen and gone: {len(traces.processes)} processes")
