"""Writing, snapshotting and restoring a tree of real files, beside the archivers."""

import time
from pathlib import Path

from harness import Sandbox

from .peers import ARCHIVERS, Archiver
from .podman import BASE
from .rig import (ROOMY, WRITE_TREE, Rig, bytes_beneath, first_command, quiesce, read_every_file,
                  shell, time_restore, time_small_snapshot, timed, total_pss)

QUIET_S = 10
# A VM first has to find itself idle, and then reports its free pages a part at a time.
IDLE_S = {"container": 6, "vm": 60}
SMALL_REPEATS = 7
BURST = 20

RESTORE_ROWS = ["restore", "restore-burst", "restore-and-read"]
AT_ONCE_ROWS = ["snapshot", "write-and-snapshot", "stored", *RESTORE_ROWS]
QUIET_ROWS = ["snapshot-quiet", "snapshot-edit"]


def snapshot_at_once(rig: Rig, sandbox: Sandbox) -> str:
    store = rig.shared[0].data_dir / "store" / "projects"
    before = bytes_beneath(store)
    writing = timed(sandbox.sh, WRITE_TREE, sudo=True)
    start = time.perf_counter()
    snapshot = sandbox.snapshot(keep_running=True)["id"]
    seconds = time.perf_counter() - start
    rig.record("snapshot", seconds)
    rig.record("write-and-snapshot", writing + seconds)
    rig.record("stored", bytes_beneath(store) - before)
    return str(snapshot)


def snapshot_unprepared(rig: Rig) -> None:
    """A sandbox that is not persistent stores nothing until its snapshot is asked for."""
    sandbox = rig.shared[1].create(resources=ROOMY, persistent=False)
    sandbox.sh(read_every_file("/usr"), sudo=True)
    quiesce()
    sandbox.sh(WRITE_TREE, sudo=True)
    rig.record("snapshot-unprepared", timed(sandbox.snapshot, keep_running=True))
    sandbox.delete()


def restore_back_to_back(rig: Rig, snapshot: str) -> None:
    """With no pause between them, the spare containers are soon used up."""
    sandboxes = []
    for _ in range(BURST):
        start = time.perf_counter()
        sandboxes.append(rig.shared[1].restore(snapshot))
        sandboxes[-1].sh("true")
        rig.record("restore-burst", time.perf_counter() - start)
    for sandbox in sandboxes:
        sandbox.delete()


def snapshot_when_quiet(rig: Rig, sandbox: Sandbox) -> None:
    sandbox.sh(f"{WRITE_TREE}-quiet; mkdir -p /tree", sudo=True)
    time.sleep(QUIET_S)
    rig.record("snapshot-quiet", timed(sandbox.snapshot, keep_running=True))
    quiesce()
    for _ in range(SMALL_REPEATS):
        rig.record("snapshot-edit", time_small_snapshot(sandbox))


def copy_and_idle(rig: Rig, sandbox: Sandbox) -> int:
    """Returns the memory of the daemon and all its processes."""
    rig.record("copy", timed(sandbox.sh, f"{WRITE_TREE}-copy; sync -f /", sudo=True))
    time.sleep(IDLE_S[rig.runtime])
    return total_pss(rig.shared[0])


def restore(rig: Rig, snapshot: str, size: int) -> None:
    _, api = rig.shared
    for _ in range(SMALL_REPEATS if rig.wants("restore") else 0):
        rig.record("restore", time_restore(api, snapshot))
    if rig.wants("restore-burst") and rig.runtime == "container":
        restore_back_to_back(rig, snapshot)
    if not rig.wants("restore-and-read"):
        return
    starting, sandbox = first_command(lambda: api.restore(snapshot, resources=ROOMY))
    start = time.perf_counter()
    if int(sandbox.sh(read_every_file("/tree"), sudo=True)) != size:
        raise RuntimeError("the restored tree differs in size from the one that was written")
    rig.record("restore-and-read", starting + time.perf_counter() - start)
    sandbox.delete()


def ours(rig: Rig) -> None:
    daemon, api = rig.shared
    sandbox = api.create(resources=ROOMY)
    size = int(sandbox.sh(read_every_file("/usr"), sudo=True))  # the host has it cached too
    quiesce()
    snapshot = snapshot_at_once(rig, sandbox) if rig.wants(*AT_ONCE_ROWS) else None
    quiesce()
    if rig.wants(*QUIET_ROWS):
        snapshot_when_quiet(rig, sandbox)
    with_it = copy_and_idle(rig, sandbox) if rig.wants("copy", "idle-memory") else 0
    sandbox.delete()
    quiesce()
    rig.record("idle-memory", with_it - total_pss(daemon))
    if snapshot:
        restore(rig, snapshot, size)
    if rig.wants("snapshot-unprepared") and rig.runtime == "container":
        snapshot_unprepared(rig)


def archive(rig: Rig, tool: Archiver, place: Path, writing: float) -> None:
    tool.run(tool.prepare, place)
    seconds = tool.run(tool.save, place)
    rig.record("snapshot", seconds, tool.name)
    rig.record("snapshot-unprepared", seconds, tool.name)
    rig.record("snapshot-quiet", seconds, tool.name)
    rig.record("write-and-snapshot", writing + seconds, tool.name)
    rig.record("stored", bytes_beneath(place / tool.name), tool.name)
    if tool.restore and rig.wants(*RESTORE_ROWS):
        target = place / f"{tool.name}-restored"
        target.mkdir()
        seconds = tool.run(tool.restore, place, target)
        rig.record("restore", seconds, tool.name)
        rig.record("restore-burst", seconds, tool.name)
        rig.record("restore-and-read", seconds + timed(shell, read_every_file(target)), tool.name)


def archive_an_edit(rig: Rig, place: Path) -> None:
    for tool in ARCHIVERS:
        if tool.incremental:
            shell("date >> tree/edited", place)
            rig.record("snapshot-edit", tool.run(tool.save, place), tool.name)


def commit_and_run(rig: Rig) -> None:
    """`commit` does not sync its layer, and `run` reads it from the host's page cache."""
    podman = rig.podman
    container = podman.start(BASE)
    podman.sh(container, read_every_file("/usr"))
    quiesce()
    writing = timed(podman.sh, container, WRITE_TREE)
    start = time.perf_counter()
    image = podman.commit(container)
    seconds = time.perf_counter() - start
    for row in "snapshot", "snapshot-unprepared", "snapshot-quiet":
        rig.record(row, seconds, "podman")
    rig.record("write-and-snapshot", writing + seconds, "podman")
    edited = podman.run(image, "date >> /tree/edited")
    quiesce()
    rig.record("snapshot-edit", timed(podman.commit, edited), "podman")
    for _ in range(SMALL_REPEATS):
        seconds = timed(podman.run, image, "true")
        rig.record("restore", seconds, "podman")
        rig.record("restore-burst", seconds, "podman")
    rig.record("restore-and-read", timed(podman.run, image, read_every_file("/tree")), "podman")
    podman.remove_all()


def peers(rig: Rig, number: int) -> None:
    """Their files stay until the end: ext4 is slow to make inodes where it has just freed some."""
    tree, place = rig.rootfs / "usr", rig.scratch / f"peers{number}"
    place.mkdir()
    quiesce()
    writing = timed(shell, f"cp -a {tree} tree", place)
    rig.record("copy", writing + timed(shell, "sync -f tree", place), "native")
    if not rig.wants(*AT_ONCE_ROWS, *QUIET_ROWS, "snapshot-unprepared"):
        return
    if number == 0:
        shell(f"mke2fs -q -t ext4 -d {tree} disk.img 2G >/dev/null", rig.scratch)
    for tool in ARCHIVERS:
        if number == 0 or tool.every_round:
            archive(rig, tool, place, writing)
    commit_and_run(rig)
    if rig.wants("snapshot-edit"):
        archive_an_edit(rig, rig.scratch / "peers0")


def measure(rig: Rig) -> None:
    for number in rig.each_round("tree", heavy=True):
        if rig.has_peers:
            peers(rig, number)
        ours(rig)
