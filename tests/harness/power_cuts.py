"""Cuts the power to a daemon's disk, while clients work, and checks what it had promised.

The disk is an ext4 image of the test's own. The cut is ext4's shutdown ioctl with no flush of the
journal, which drops everything that was not synced. Needs root.
"""

import contextlib
import ctypes
import fcntl
import http.client
import os
import random
import signal
import struct
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

from .api import Api
from .daemon import Daemon
from .modelled_client import ModelledClient
from .processes import kill_family
from .storage import assert_clean
from .waiting import TIMEOUT_S, in_background, wait_until

CLONE_NEWNS = 0x20000
EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH = 0x8004587D, 2
# Without these, ext4 would hide a missing fsync by writing of its own accord.
MOUNT_OPTIONS = "commit=600,noauto_da_alloc"


def call(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), text=True, timeout=TIMEOUT_S)


class Disk:
    def __init__(self, folder: Path) -> None:
        self.image, self.path = folder / "disk.img", folder / "disk"
        self.path.mkdir()
        call("mkfs.ext4", "-q", "-b", "4096", self.image, "2G")

    def _loop_devices(self) -> list[str]:
        return call("losetup", "--noheadings", "--output=NAME", "--associated", self.image).split()

    def mount(self) -> None:
        call("mount", "-o", f"loop,{MOUNT_OPTIONS}", self.image, self.path)

    def mount_again(self) -> None:
        """A real cut would end the old sandboxes' mounts. Here the next daemon has to, and it knows
        them by its directory's device. Holding the device open keeps its number."""
        [device] = self._loop_devices()
        with open(device, "rb"):
            call("umount", "--lazy", self.path)
            wait_until(lambda: not Path("/sys/fs/ext4", Path(device).name).exists(),
                       "the filesystem to be released")
            call("mount", "-t", "ext4", "-o", MOUNT_OPTIONS, device, self.path)

    def unmount(self) -> None:
        if self.path.is_mount():
            call("umount", "--lazy", self.path)
        wait_until(lambda: not self._loop_devices(), "the disk to be released")

    def shut_down(self) -> None:
        fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # On any other filesystem this ioctl would take the machine's own disk away.
            [device] = self._loop_devices()
            if os.fstat(fd).st_dev != os.stat(device).st_rdev:
                raise RuntimeError(f"{self.path} is not on {device}")
            fcntl.ioctl(fd, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(fd)


def cut_power(daemon: Daemon, disk: Disk) -> None:
    """Returns once the daemon is serving again."""
    unsynced = disk.path / "unsynced"
    unsynced.unlink(missing_ok=True)
    # Stopped first, since a machine without power acknowledges nothing more.
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        unsynced.write_text(marker := str(time.time_ns()))
        disk.shut_down()
    finally:
        kill_family(daemon.pid)
        daemon.kill()
    disk.mount_again()
    assert not unsynced.exists() or unsynced.read_text() != marker, "the cut dropped nothing"
    daemon.start()


def read_everything(api: Api) -> int:
    """Asks for each record of the project, and returns how many there were."""
    paths = ["/v1/project", "/v1/activity"]
    paths += [f"/v2/sandboxes/{sandbox['name']}" for sandbox in api.sandboxes()]
    for snapshot in api.snapshots():
        paths += [f"/v2/sandboxes/snapshots/{snapshot['id']}"]
    for session in api.all_pages("/v2/sandboxes/sessions", "sessions"):
        path = f"/v2/sandboxes/sessions/{session['id']}"
        paths += [path, f"{path}/cmd"]
        listed = api.request("GET", f"{path}/cmd")
        for command in listed.json()["commands"] if listed.status == 200 else []:
            paths += [f"{path}/cmd/{command['id']}", f"{path}/cmd/{command['id']}/logs"]
    for path in paths:
        reply = api.request("GET", path)
        assert reply.status < 500, f"{path}: {reply.body!r}"
    return len(paths)


def keep_collecting(daemon: Daemon, done: threading.Event) -> int:
    removed = 0
    while not done.wait(0.2):
        with contextlib.suppress(OSError, http.client.HTTPException):
            removed += daemon.operator.post("/operator/gc")["packsRemoved"]
    return removed


def work_through_a_cut(
    daemon: Daemon, disk: Disk, api: Api, clients: list[ModelledClient], chance: random.Random
) -> Counter[str]:
    """Beside the clients' random work, one sandbox gets its promises just before the cut."""
    witness, done = api.create(timeout=3_600_000), threading.Event()
    goal = sum(client.steps for client in clients) + chance.randint(3, 5) * len(clients)
    workers = [in_background(client.work, done) for client in clients]
    collector = in_background(keep_collecting, daemon, done)
    try:
        wait_until(lambda: sum(client.steps for client in clients) >= goal
                   or any(worker.done() for worker in workers), "the clients to get on")
        fill = "head -c 700000 /dev/urandom > {0}; sha256sum {0}"
        in_snapshot = witness.sh(fill.format("first"))
        snapshot = witness.snapshot(keep_running=True)["id"]
        synced = witness.sh(fill.format("second") + "; sync second .")
        last = witness.run("echo", "its log is not synced").command["id"]
        time.sleep(chance.uniform(0, 0.05))
        cut_power(daemon, disk)
    finally:
        done.set()
    for worker in workers:
        worker.result()

    for route in f"cmd/{last}", f"cmd/{last}/logs":
        assert api.request("GET", f"{witness.session_path}/{route}").status < 500
    assert_clean(daemon)
    assert witness.resume().sh("sha256sum first second") == in_snapshot + synced
    witness.delete()
    restored = api.restore(snapshot, persistent=False)
    assert restored.sh("sha256sum first") == in_snapshot
    restored.delete()
    api.delete(f"/v2/sandboxes/snapshots/{snapshot}")
    return Counter({"cuts": 1, "packs collected": collector.result()})


def run_cuts(runtime: str, cuts: int, client_count: int, seed: int) -> Counter[str]:
    daemon = Daemon(runtime, local=True)
    disk = Disk(daemon.scratch)
    daemon.data_dir = disk.path / "data"
    daemon.cli.env["FIRSTHAND_DATA_DIR"] = str(daemon.data_dir)
    counts: Counter[str] = Counter()
    try:
        disk.mount()
        daemon.start()
        api, chance = daemon.api, random.Random(seed)
        clients = [ModelledClient(api, f"client{n}", seed) for n in range(client_count)]
        for _ in range(cuts):
            counts += work_through_a_cut(daemon, disk, api, clients, chance)
            counts["records read"] += read_everything(api)
        for check in [in_background(client.check_the_rest) for client in clients]:
            check.result()
        assert_clean(daemon)
        assert " status=500" not in daemon.log()
        return sum((client.counts for client in clients), counts)
    finally:
        print(daemon.log())  # shown only if the test failed
        try:
            if daemon.process:
                daemon.stop()
        finally:
            disk.unmount()
            daemon.close()


def survive_power_cuts(runtime: str, cuts: int, clients: int, seed: int) -> Counter[str]:
    """Returns counts of what was done.

    It runs on a thread with a mount namespace of its own, so that no mount can outlive the test,
    and no other test's container holds on to the disk.
    """
    def run() -> Counter[str]:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        call("mount", "--make-rprivate", "/")
        return run_cuts(runtime, cuts, clients, seed)

    return in_background(run).result()
