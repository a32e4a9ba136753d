"""Eight clients and a collector work while Firsthand's processes are killed at random."""

import contextlib
import http.client
import random
import signal
import threading
import time
from collections import Counter

import pytest
from harness import in_background, wait_until
from harness.modelled_client import ModelledClient
from harness.processes import children_named, signal_all
from harness.storage import assert_clean, assert_nothing_is_kept, delete_everything
from harness.traces import Traces, processes_of

CLIENTS, PROJECTS = 8, 3
VICTIMS = {"the daemon": 6, "everything": 3, "the launcher": 1, "a disk server": 5, "any other": 5}


def candidates(daemon, victim):
    everyone = dict(sorted(processes_of(daemon).items()))
    launchers = children_named(daemon.pid, "firsthand-launcher")
    if victim == "any other":
        return [pid for pid in everyone if pid not in launchers]
    if victim == "a disk server":
        return [pid for pid, line in everyone.items() if line.startswith("firsthand-disk")]
    return launchers


def kill(daemon, victim, chance):
    """Returns whether there was such a process, once the daemon is serving again."""
    if victim == "everything":
        # They are stopped first, so that none of them gets the chance to tidy up after another.
        signal_all([daemon.pid], signal.SIGSTOP)
        everyone = list(processes_of(daemon))
        signal_all(everyone, signal.SIGSTOP)
        signal_all(everyone, signal.SIGKILL)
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
@pytest.mark.parametrize("unattended", ["10m", "0"])
def test_crashes_lose_no_promise_and_leak_nothing(new_daemon, unattended, size, seed, figure):
    daemon = new_daemon(local=True, flags=["--unattended-for", unattended])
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
    traces.assert_gone()
    figure(f"seen and gone: {len(traces.processes)} processes")
