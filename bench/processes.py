"""Snapshots that hold a VM's processes: their cost, a warm resume, and forks that share memory."""

import time
from collections.abc import Callable
from itertools import pairwise

from harness import Api, Daemon, Sandbox, in_background, wait_until
from harness.commands import kill, path_of
from harness.storage import stored_bytes
from harness.visits import route_of, visit

from .rig import SETTLE_S, Rig, quiesce, timed, total_pss
from .rows import US

SHAPE = {"vcpus": 1, "memory": 1024}
PORT = 8000
FORKS = 20
EDITS = 5
IDLE_S = 15
# Each line says that a write has reached the disk, so either kind of snapshot can hold one up.
WRITER = """
import os, time
file = os.open("ticks", os.O_WRONLY | os.O_CREAT)
while True:
    os.pwrite(file, b"tick", 0), os.fdatasync(file), print(flush=True), time.sleep(0.002)
"""


def ask(sandbox: Sandbox) -> None:
    visit(route_of(sandbox, PORT), "/").ok()


def longest_stall(sandbox: Sandbox, action: Callable[[], object]) -> float:
    """The longest wait between two of a writer's lines, as its tenant hears them."""
    writer = sandbox.start("python3", "-S", "-c", WRITER)
    heard: list[float] = []

    def listen() -> None:
        with sandbox.client.stream("GET", f"{path_of(sandbox, writer)}/logs") as lines:
            heard.extend(time.perf_counter() for _ in lines)

    listening = in_background(listen)
    wait_until(lambda: len(heard) > 20)
    action()  # The writer's own start is no small edit.
    time.sleep(SETTLE_S)
    first = len(heard) - 1
    action()
    ended = time.perf_counter()
    wait_until(lambda: heard[-1] > ended)
    stall = max(later - earlier for earlier, later in pairwise(heard[first:]))
    kill(sandbox, writer, 9)
    listening.result()
    return stall


def snapshot_edits(rig: Rig, daemon: Daemon, api: Api, sandbox: Sandbox) -> None:
    for subject, processes in {US: True, "disk alone": False}.items():
        def snapshot(processes: bool = processes) -> None:
            sandbox.snapshot(keep_running=True, processes=processes)

        for _ in range(EDITS):
            time.sleep(SETTLE_S)
            sandbox.sh("date >> edited")
            before = stored_bytes(daemon, api)
            rig.record("processes-snapshot", timed(snapshot), subject)
            if processes:
                rig.record("processes-stored", stored_bytes(daemon, api) - before)
    for subject, processes in {"disk alone": False, US: True}.items():
        rig.record("processes-stall", longest_stall(sandbox, lambda: snapshot(processes)), subject)


def start_and_ask(api: Api, snapshot: str, processes: bool) -> Sandbox:
    sandbox = api.restore(snapshot, resources=SHAPE, processes=processes, persistent=False,
                          ports=[PORT], start=f"exec python3 -m http.server {PORT}",
                          ready=f"grep -q ':{PORT:04X} ' /proc/net/tcp /proc/net/tcp6")
    ask(sandbox)
    return sandbox


def measure(rig: Rig) -> None:
    daemon, api = rig.shared
    blank = api.create(resources=SHAPE)
    image = blank.snapshot()["id"]
    blank.delete()
    quiesce()
    empty = total_pss(daemon)
    source = start_and_ask(api, image, False)
    time.sleep(IDLE_S)
    rig.record("fork-memory", total_pss(daemon) - empty, "their source")
    warm = source.pause()["id"]
    source.delete()

    for _round in rig.each_round("processes"):
        for subject, processes in {"boot": False, US: True}.items():
            time.sleep(SETTLE_S)
            began = time.perf_counter()
            sandbox = start_and_ask(api, warm, processes)
            rig.record("warm-resume", time.perf_counter() - began, subject)
            if processes:
                snapshot_edits(rig, daemon, api, sandbox)
            sandbox.delete()

    quiesce()
    empty = total_pss(daemon)
    forks = [start_and_ask(api, warm, True)]
    time.sleep(IDLE_S)
    with_first = total_pss(daemon)
    forks += [start_and_ask(api, warm, True) for _ in range(FORKS)]
    time.sleep(IDLE_S)
    rig.record("fork-memory", (total_pss(daemon) - with_first) / FORKS)
    rig.record("first-fork-memory", with_first - empty)
    for fork in forks:
        fork.delete()
