"""How quickly commands, forks and VMs start."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from harness import SMALL, Daemon, Sandbox, wait_until
from harness.e2b import Rest, killed_afterwards

from .peers import Runc
from .rig import NODE_AND_PYTHON, Rig, first_command, quiesce, timed, total_pss
from .rows import US

EXECS = 50
FIRST_RUNS = 5
RESTORES = 30
FORKS = 100
FORKS_AT_ONCE = 4
IDLE_VMS = 8


def measure_exec(rig: Rig) -> None:
    sandbox = rig.shared[1].create()
    name = f"bench-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        if rig.has_peers:
            runc = Runc(rig.scratch, rig.rootfs, "sleep", "3600")
            runc("run", "--detach", name)
            stack.callback(runc, "delete", "--force", name)
        quiesce()
        for _ in rig.each_round("exec"):
            for _ in range(EXECS):
                rig.record("exec", timed(sandbox.run, "true"))
            for _ in range(EXECS if rig.has_peers else 0):
                rig.record("exec", timed(runc, "exec", name, "true"), "runc exec")
    sandbox.delete()
    measure_e2b_exec(rig)


def measure_e2b_exec(rig: Rig) -> None:
    """The two APIs take turns on one sandbox, with the same program."""
    if not rig.wants("exec-e2b"):
        return
    api = rig.shared[1]
    with killed_afterwards(Rest(api)) as box:
        sandbox = api.sandbox(box.id)
        for _ in rig.each_round("exec-e2b"):
            for _ in range(EXECS):
                rig.record("exec-e2b", timed(box.run, "", config={"cmd": "true", "args": []}))
                rig.record("exec-e2b", timed(sandbox.run, "true"), "by Vercel's")


def measure_first_run(rig: Rig) -> None:
    api = rig.shared[1]
    earlier = api.create()
    earlier.sh(NODE_AND_PYTHON)
    earlier.delete()
    time.sleep(1)
    for _ in rig.each_round("first run"):
        for _ in range(FIRST_RUNS):
            sandbox = api.create()
            quiesce()
            rig.record("first-run", timed(sandbox.sh, NODE_AND_PYTHON))
            rig.record("first-run", timed(sandbox.sh, NODE_AND_PYTHON), "the second")
            sandbox.delete()


def count_containers(daemon: Daemon) -> int:
    """Those whose agent is running. Asking the kernel for children takes next to no CPU time."""
    def children(pid: object) -> list[str]:
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return []

    return sum(bool(children(supervisor)) for launcher in children(daemon.pid)
               for supervisor in children(launcher))


def time_starts(rig: Rig, row: str, count: int, at_once: int,
                start: Callable[[], Sandbox]) -> None:
    """Each sandbox runs a command. The time ends when the spares have been made again."""
    daemon = rig.shared[0]
    runc = Runc(rig.scratch, rig.rootfs, "true") if rig.has_peers else None

    def start_one(_: int) -> Sandbox:
        sandbox = start()
        if sandbox.run("test", "-s", "mark").exit_code != 0:
            raise RuntimeError("a new sandbox lacks its source's file")
        return sandbox

    with ThreadPoolExecutor(at_once) as pool:
        for _ in rig.each_round(row, heavy=True):
            if runc:
                quiesce()
                names = (f"bench-{os.getpid()}-{number}" for number in range(count))
                began = time.perf_counter()
                list(pool.map(runc, ["run"] * count, names))
                rig.record(row, time.perf_counter() - began, "runc run")
            quiesce()
            wanted, began = count_containers(daemon) + count, time.perf_counter()
            started = list(pool.map(start_one, range(count)))
            if rig.runtime == "container":
                wait_until(lambda: count_containers(daemon) >= wanted, "new spares")
            rig.record(row, time.perf_counter() - began)
            list(pool.map(Sandbox.delete, started))


def measure_forks(rig: Rig) -> None:
    api = rig.shared[1]
    source = api.create(resources=SMALL)
    source.sh("date > mark")
    if rig.wants("restores") and rig.runtime == "container":
        snapshot = source.snapshot(keep_running=True)["id"]
        time_starts(rig, "restores", RESTORES, 1, lambda: api.restore(snapshot, resources=SMALL))
    if rig.wants("forks"):
        time_starts(rig, "forks", FORKS, FORKS_AT_ONCE, lambda: source.fork(live=True))
    source.delete()


def measure_boot(rig: Rig) -> None:
    with (rig.daemon(debian=False) as (daemon, resuming),
          rig.daemon(["--cold-boots"], debian=False) as (_, booting)):
        resuming.create().delete()  # saves the VM
        for _round in rig.each_round("boot"):
            for subject, api in {US: resuming, "cold": booting}.items():
                seconds, sandbox = first_command(api.create)
                rig.record("resume", seconds, subject)
                sandbox.delete()
        before = total_pss(daemon)
        for _vm in range(IDLE_VMS):
            first_command(lambda: resuming.create(persistent=False))
        time.sleep(5)
        rig.record("vm-memory", (total_pss(daemon) - before) / IDLE_VMS)
