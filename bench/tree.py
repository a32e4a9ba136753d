"""Writing, snapshotting and restoring a tree of real files, beside the archivers."""

import time
from pathlib import Path

from harness import Sandbox

from .peers import ARCHIVERS, Archiver
from .rig import (BREATH_S, ROOMY, WRITE_TREE, Rig, bytes_beneath, first_command, quiesce,
                  read_every_file, shell, time_restore, time_small_snapshot, timed, total_pss)

QUIET_S = 10
IDLE_S = 6
SMALL_REPEATS = 7

RESTORE_ROWS = ["restore", "restore-and-read"]
AT_ONCE_ROWS = ["snapshot", "write-and-snapshot", "stored", *RESTORE_ROWS]
QUIET_ROWS = ["snapshot-quiet", "snapshot-edit"]


def warm_sandbox(rig: Rig) -> tuple[Sandbox, int]:
    """One that has read the tree once, as the host has; and the size of that read."""
    sandbox = rig.shared[1].create(resources=ROOMY)
    size = int(sandbox.sh(read_every_file("/usr"), sudo=True))
    quiesce()
    return sandbox, size


def snapshot_at_once(rig: Rig) -> None:
    store = rig.shared[0].data_dir / "store" / "projects"
    sandbox, size = warm_sandbox(rig)
    before = bytes_beneath(store)
    writing = timed(sandbox.sh, WRITE_TREE, sudo=True)
    start = time.perf_counter()
    snapshot = sandbox.snapshot(keep_running=True)["id"]
    seconds = time.perf_counter() - start
    rig.record("snapshot", seconds)
    rig.record("write-and-snapshot", writing + seconds)
    rig.record("stored", bytes_beneath(store) - before)
    sandbox.delete()
    quiesce()
    restore(rig, snapshot, size)


def restore(rig: Rig, snapshot: str, size: int) -> None:
    _, api = rig.shared
    for _ in range(SMALL_REPEATS if rig.wants("restore") else 0):
        rig.record("restore", time_restore(api, snapshot))
    if not rig.wants("restore-and-read"):
        return
    starting, sandbox = first_command(lambda: api.restore(snapshot, resources=ROOMY))
    start = time.perf_counter()
    if int(sandbox.sh(read_every_file("/tree"), sudo=True)) != size:
        raise RuntimeError("the restored tree differs in size from the one that was written")
    rig.record("restore-and-read", starting + time.perf_counter() - start)
    sandbox.delete()


def snapshot_when_quiet(rig: Rig) -> None:
    sandbox, _ = warm_sandbox(rig)
    sandbox.sh(WRITE_TREE, sudo=True)
    time.sleep(QUIET_S)
    rig.record("snapshot-quiet", timed(sandbox.snapshot, keep_running=True))
    quiesce()
    for _ in range(SMALL_REPEATS):
        rig.record("snapshot-edit", time_small_snapshot(sandbox))
    sandbox.delete()


def copy_and_idle(rig: Rig) -> None:
    daemon, _ = rig.shared
    sandbox, _ = warm_sandbox(rig)
    rig.record("copy", timed(sandbox.sh, f"{WRITE_TREE}; sync -f /tree", sudo=True))
    time.sleep(IDLE_S)
    with_it = total_pss(daemon)
    sandbox.delete()
    time.sleep(BREATH_S)
    rig.record("idle-memory", with_it - total_pss(daemon))


def archive(rig: Rig, tool: Archiver, place: Path, writing: float) -> None:
    tool.run(tool.prepare, place)
    seconds = tool.run(tool.save, place)
    rig.record("snapshot", seconds, tool.name)
    rig.record("snapshot-quiet", seconds, tool.name)
    rig.record("write-and-snapshot", writing + seconds, tool.name)
    rig.record("stored", bytes_beneath(place / tool.name), tool.name)
    if tool.incremental and rig.wants("snapshot-edit"):
        shell("date >> tree/edited", place)
        rig.record("snapshot-edit", tool.run(tool.save, place), tool.name)
    if tool.restore and rig.wants(*RESTORE_ROWS):
        target = place / f"{tool.name}-restored"
        target.mkdir()
        seconds = tool.run(tool.restore, place, target)
        rig.record("restore", seconds, tool.name)
        rig.record("restore-and-read", seconds + timed(shell, read_every_file(target)), tool.name)


def peers(rig: Rig, place: Path) -> None:
    place.mkdir()
    tree = rig.rootfs / "usr"
    quiesce()
    writing = timed(shell, f"cp -a {tree} tree", place)
    rig.record("copy", writing + timed(shell, "sync -f tree", place), "native")
    if rig.wants(*AT_ONCE_ROWS, *QUIET_ROWS):
        if not (rig.scratch / "disk.img").exists():
            shell(f"mke2fs -q -t ext4 -d {tree} disk.img 2G", rig.scratch)
        for tool in ARCHIVERS:
            archive(rig, tool, place, writing)


def measure(rig: Rig) -> None:
    for number in rig.each_round("tree", heavy=True):
        # Their files stay until the end: ext4 is slow to make inodes where it has just freed some.
        if rig.has_peers:
            peers(rig, rig.scratch / f"peers{number}")
        if rig.wants(*AT_ONCE_ROWS):
            snapshot_at_once(rig)
        if rig.wants(*QUIET_ROWS):
            snapshot_when_quiet(rig)
        if rig.wants("copy", "idle-memory"):
            copy_and_idle(rig)
